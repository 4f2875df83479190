"""`add`: gives every site a layer beside its series. No image data is rewritten."""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from sen12builder.catalog.profile import DEFAULT_CATALOG, Profile, load_profile
from sen12builder.cluster.connecting import connected
from sen12builder.cluster.mapping import map_sites
from sen12builder.cluster.tasks import Failure
from sen12builder.errors import ChangedError, InputError, Sen12Error
from sen12builder.net.addresses import is_local, public
from sen12builder.pipeline.tidying import remark_on_copies, tidy
from sen12builder.sites.files import SUFFIXES, RegionsFile
from sen12builder.sites.site import Site
from sen12builder.sources.layers.catalog import catalog_layer
from sen12builder.sources.layers.source import LayerSource, LayerTask, local_content_key
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, explained
from sen12builder.store.added import AddedLayer, has_layer, layer_name, stored_name
from sen12builder.store.additions import is_users
from sen12builder.store.index import SiteIndex
from sen12builder.store.manifest import Manifest, read_manifest, require_settled_masks, update_manifest
from sen12builder.store.reader import SiteReader
from sen12builder.store.tables import SITE_COLUMNS, site_of, site_row
from sen12builder.store.variables import VIEW_ANGLES
from sen12builder.store.writer import writing
from sen12builder.support import runtime
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota
from sen12builder.support.settings import expanded
from sen12builder.support.wording import counted, first_reasons, tally, unknown

if TYPE_CHECKING:
    from distributed import Client

Outcome: TypeAlias = Literal["added", "added in part", "blank", "removed"]
RESAMPLINGS = ("nearest", "bilinear")
SITES_LISTED = 5
# A build may change the same site in the meantime.
ATTEMPTS = 3


@dataclass
class Added:
    """What `add` did. Sites that are `in_part` lack a piece which their source should have had.

    `holds` says in words what was stored, and `blank` counts the sites on which all of it is no data.
    """

    layer: str
    added: int = 0
    blank: int = 0
    holds: str = ""
    done_before: int = 0
    in_part: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    remark: str = ""

    @property
    def ok(self) -> bool:
        """Whether no site failed."""
        return not self.failed

    def __str__(self) -> str:
        counts = f"added to {counted(self.added, 'site')}"
        if others := tally({"done before": self.done_before, "failed": len(self.failed)}):
            counts += f", {others}"
        lines = [f"The layer {self.layer}: {counts}.{self.remark}"]
        if self.added and self.holds:
            lines.append(f"It holds {self.holds}.")
        if self.blank:
            lines.append(
                f"It is all no data on {counted(self.blank, 'site')}. If it should not be, check where it lies."
            )
        if self.in_part:
            lacking = f"{counted(len(self.in_part), 'site')}, such as {self.in_part[0]}"
            lines.append(f"The catalog lacks a part of it for {lacking}. That is no data, and each run tries again.")
        lines += first_reasons(self.failed, SITES_LISTED)
        return "\n".join(lines)


def add(
    dataset: str | os.PathLike[str],
    layer: str,
    source: str | os.PathLike[str] | None = None,
    *,
    column: str | None = None,
    source_layer: str | None = None,
    background: str | float | None = None,
    resampling: Literal["nearest", "bilinear"] | None = None,
    credit: str = "",
    replace: bool = False,
    catalog: str | os.PathLike[str] = DEFAULT_CATALOG,
    requester_pays: bool = False,
    client: "Client | None" = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Added:
    """Store a `layer` on each site's grid: one of the catalog's, or your own `source`.

    The catalog has `dem`, `land-cover` and `view-angles`. A `source` is a raster, local or at a URL, or a file of
    shapes whose values are in `column`. It resumes where it was stopped. With `replace`, a layer of the same name
    from another source gives way. A site that fails raises nothing: look at the result's `ok`.
    """
    location = locate(dataset)
    settings = {"column": column, "source_layer": source_layer, "background": background, "resampling": resampling}
    origin = _file_origin(source, settings)
    adding = Adding(
        location, [load_profile(os.fspath(catalog))], Progress(quiet=quiet), client, scheduler, requester_pays
    )
    with explained(location):
        added = adding.add(layer_name(layer), origin, credit=credit, may_replace=replace)
        tidy(location)
        added.remark = remark_on_copies(location, "Pictures without this layer") if added.added else ""
    return added


def _file_origin(source: str | os.PathLike[str] | None, settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """A file with the settings that apply to its kind, after refusing those that do not."""
    given = [name for name, value in settings.items() if value is not None]
    if source is None:
        if given:
            raise InputError(f"`{given[0]}` is for a file of your own. Give that as `source`.")
        return None
    address = os.fspath(source)
    address = str(expanded(address).resolve()) if is_local(address) else address
    if settings["resampling"] not in (None, *RESAMPLINGS):
        raise InputError(unknown("resampling", settings["resampling"], RESAMPLINGS))
    own = ["column", "source_layer", "background"] if _has_shapes(address) else ["resampling"]
    if strays := [name for name in given if name not in own]:
        kind = "shapes" if _has_shapes(address) else "a raster"
        raise InputError(f"`{strays[0]}` has no effect on {kind}, such as {public(address)}. Leave it out.")
    if _has_shapes(address) and not is_local(address):
        raise InputError(f"Shapes are read from this machine. Download {public(address)} first.")
    return {"file": address} | {name: None if settings[name] is None else str(settings[name]) for name in own}


def _has_shapes(address: str) -> bool:
    return PurePosixPath(public(address)).suffix.lower() in SUFFIXES


@dataclass(frozen=True)
class Adding:
    """Adds layers to one dataset."""

    location: Location
    profiles: Sequence[Profile]
    progress: Progress
    client: "Client | None"
    scheduler: str | None
    requester_pays: bool

    def complete(self, names: Sequence[str], is_own: Callable[[Site], bool]) -> Iterator[Added]:
        """Give the sites that are our own the layers that were named, and all that the dataset has."""
        held = [added.name for added in read_manifest(self.location).layers]
        for name in dict.fromkeys([*held, *map(stored_name, names)]):
            try:
                added = self.add(name, None, is_own=is_own)
            except Sen12Error as error:
                added = Added(
                    name, failed=dict.fromkeys((site.id for site in self._lacking(name, is_own)[0]), str(error))
                )
            if added.added or added.failed:
                yield added

    def add(
        self,
        name: str,
        origin: Mapping[str, Any] | None,
        *,
        credit: str = "",
        may_replace: bool = False,
        is_own: Callable[[Site], bool] = lambda _: True,
    ) -> Added:
        """Without an `origin`, a layer comes from where it came before, or else from the catalog."""
        manifest = read_manifest(self.location)
        require_settled_masks(manifest, self.location)
        earlier = {added.name: added for added in manifest.layers}.get(name)
        if origin is None and earlier and not may_replace:
            sites, done = self._lacking(name, is_own)
            if not sites:
                return Added(name, done_before=done)
            origin = earlier.origin if "file" in earlier.origin else None
        credit = credit or (earlier.credit if earlier and "file" in earlier.origin else "")

        source = self._source(name, origin, credit)
        blank = source if isinstance(source, AddedLayer) else source.added
        if earlier and earlier.key != blank.key and not may_replace:
            raise InputError(
                f"The name {name} is taken by a layer from another source, or its file has changed. "
                "Give another `layer`, or `replace=True` to make it anew on every site."
            )
        sites, done = self._lacking(blank, is_own)
        for site in sites[:1]:
            _require_free(self.location, site.id, name)
        parts: Mapping[str, Any] = {}
        if isinstance(source, AddedLayer):
            source, parts = self._read_shapes(replace(blank, classes=_text_classes(earlier)), sites)
        manifest = update_manifest(self.location, lambda current: current.with_layer(source.added))
        tasks = [LayerTask(site.id, parts.get(site.id, ())) for site in sites]
        result = Added(name, done_before=done, holds=source.added.contents)
        self._run(_AddJob(self.location, manifest, source), tasks, result)
        if result.failed and not (earlier or result.added or self._lacking(name, is_own)[1]):
            # Or every later build would try it again, and fail.
            update_manifest(self.location, lambda current: current.without_layer(name))
        return result

    def _source(self, name: str, origin: Mapping[str, Any] | None, credit: str) -> LayerSource | AddedLayer:
        """For shapes, only what is known of the layer before they are read."""
        if origin is None:
            return catalog_layer(name, self.profiles, requester_pays=self.requester_pays)
        if name == VIEW_ANGLES:
            raise InputError(f"The name {name} is taken by sen12builder itself. Give the layer another.")
        if _has_shapes(origin["file"]):
            return AddedLayer(name, {**origin, "content": local_content_key(Path(origin["file"]))}, credit=credit)
        from sen12builder.sources.layers.raster import RasterLayer

        return RasterLayer.open(name, origin["file"], origin["resampling"], credit)

    def _read_shapes(self, blank: AddedLayer, sites: Sequence[Site]) -> tuple[LayerSource, Mapping[str, Any]]:
        from sen12builder.sources.layers.shapes import read_shapes

        origin = blank.origin
        columns = [] if origin["column"] is None else [origin["column"]]
        file = RegionsFile(Path(origin["file"]), None, self.progress.note, columns)
        source, parts = read_shapes(file.each_feature(origin["source_layer"]), blank, sites)
        if sites and not parts:
            self.progress.note(
                f"No shape of {origin['file']} lies on {counted(len(sites), 'site')} that lack the layer."
            )
        return source, parts

    def _lacking(self, layer: str | AddedLayer, is_own: Callable[[Site], bool]) -> tuple[list[Site], int]:
        """The sites that do not have all of a layer, and how many do."""
        held = {added.name: added for added in read_manifest(self.location).layers}
        added = held.get(layer) if isinstance(layer, str) else layer
        rows = SiteIndex(self.location).sites.select([*SITE_COLUMNS, "layers"]).to_pylist()
        lacking = [site_of(row) for row in rows if not (added and has_layer(row["layers"], added, whole=True))]
        return list(filter(is_own, lacking)), len(rows) - len(lacking)

    def _run(self, job: "_AddJob", tasks: Sequence[LayerTask], result: Added) -> None:
        if not tasks:
            return
        groups = [[task] for task in tasks]
        at_once = min(profile.connections for profile in self.profiles)
        with (
            connected(self.client, self.scheduler, sites_per_core=2) as client,
            map_sites(
                _add_to_site,
                job,
                groups,
                client=client,
                progress=self.progress,
                verb="Adding",
                max_at_once=at_once,
                line_for_each=False,
            ) as outcomes,
        ):
            for task, outcome in outcomes:
                if isinstance(outcome, Failure):
                    result.failed[task.id] = outcome.reason
                    if outcome.fatal or (not result.added and len(result.failed) == SITES_LISTED and outcome.outage):
                        break
                elif outcome != "removed":
                    result.added += 1
                    result.in_part += [task.id] if outcome == "added in part" else []
                    result.blank += outcome == "blank"


def _text_classes(earlier: AddedLayer | None) -> tuple[Any, ...]:
    """Those whose codes were given by us, and so are kept when the file is replaced."""
    return earlier.classes if earlier and earlier.no_data == 0 and "column" in earlier.origin else ()


@dataclass(frozen=True)
class _AddJob:
    location: Location
    manifest: Manifest
    source: LayerSource


async def _add_to_site(job: _AddJob, task: LayerTask, quota: Quota) -> Outcome:
    with explained(job.location):
        for _ in range(ATTEMPTS - 1):
            with suppress(ChangedError):
                return await _add_once(job, task, quota)
        return await _add_once(job, task, quota)


async def _add_once(job: _AddJob, task: LayerTask, quota: Quota) -> Outcome:
    stored = await asyncio.to_thread(SiteReader.find, job.location, task.id)
    if stored is None:
        return "removed"
    await asyncio.to_thread(_require_free, job.location, task.id, job.source.added.name)
    with ExitStack() as stack:
        opening = writing(job.location, stored.site, job.manifest.recipe, stored)
        writer = await runtime.uninterrupted(stack.enter_context, opening)
        is_whole = await job.source.fill(writer, task, quota)
        record = await runtime.compute(writer.finish_with_stored_frames, job.manifest.state_of(site_row(stored.record)))
        await runtime.uninterrupted(writer.publish, record)
    if not is_whole:
        return "added in part"
    return "blank" if writer.blank_layers else "added"


def _require_free(location: Location, site: str, name: str) -> None:
    if is_users(location, site, name):
        raise InputError(
            f"The name {name} is taken by a variable of your own in the site {site}. Give another `layer`."
        )
