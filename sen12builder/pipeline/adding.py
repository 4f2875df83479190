"""Finds the sites that lack a layer, and gives it to them. Both `add` and `build` do."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from sen12builder.catalog.profile import Profile
from sen12builder.cluster.connecting import connected
from sen12builder.cluster.mapping import map_sites
from sen12builder.cluster.tasks import Failure
from sen12builder.errors import InputError, Sen12Error
from sen12builder.net.addresses import public
from sen12builder.pipeline.add_site import AddJob, Outcome, add_to_site, require_free
from sen12builder.sites.files import SUFFIXES, RegionsFile
from sen12builder.sites.site import Site
from sen12builder.sources.layers.catalog import catalog_layer, is_in_catalog
from sen12builder.sources.layers.source import LayerSource, LayerTask, local_content_key
from sen12builder.storage.location import Location
from sen12builder.store.added import AddedLayer, has_layer, stored_name
from sen12builder.store.index import SiteIndex
from sen12builder.store.manifest import read_manifest, require_settled_masks, update_manifest
from sen12builder.store.tables import SITE_COLUMNS, site_of
from sen12builder.store.variables import VIEW_ANGLES
from sen12builder.support.progress import Progress
from sen12builder.support.wording import call, counted, first_reasons, tally

if TYPE_CHECKING:
    from distributed import Client

SITES_LISTED = 5
# If this many sites meet an outage before any has worked, the source is down.
OUTAGES_TO_STOP = 5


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
    not_tried: int = 0
    remark: str = ""

    @property
    def ok(self) -> bool:
        """Whether no site failed."""
        return not self.failed

    def count(self, site: str, outcome: Outcome | Failure) -> None:
        """Take in what became of one site."""
        if isinstance(outcome, Failure):
            self.failed[site] = outcome.reason
            return
        if outcome != "removed":
            self.added += 1
        if outcome == "added in part":
            self.in_part.append(site)
        if outcome == "blank":
            self.blank += 1

    def __str__(self) -> str:
        counts = f"added to {counted(self.added, 'site')}"
        if others := tally({"done before": self.done_before, "failed": len(self.failed), "not tried": self.not_tried}):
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
            if added.added or added.failed or (added.remark and name in map(stored_name, names)):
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
                return Added(name, done_before=done, remark=self._remark_on_namesake(earlier))
            origin = earlier.origin if "file" in earlier.origin else None
        elif origin is None and earlier and "file" in earlier.origin and not is_in_catalog(name, self.profiles):
            origin = earlier.origin
        if not credit and earlier and origin and origin["file"] == earlier.origin.get("file"):
            credit = earlier.credit

        source = self._source(name, origin, credit)
        blank = source if isinstance(source, AddedLayer) else source.added
        if earlier and earlier.key != blank.key and not may_replace:
            raise InputError(
                f"The name {name} is taken by a layer from another source, or its file has changed. "
                "Give another `layer`, or `replace=True` to make it anew on every site."
            )
        sites, done = self._lacking(blank, is_own)
        if may_replace and not sites:
            # A file's key samples its bytes, so it may have changed all the same.
            sites, done = self._lacking(None, is_own)
        if sites:
            require_free(self.location, sites[0].id, name)
        parts: Mapping[str, Any] = {}
        if isinstance(source, AddedLayer):
            source, parts = self._read_shapes(replace(blank, classes=_text_classes(earlier)), sites)
        manifest = update_manifest(self.location, lambda current: current.with_layer(source.added))
        tasks = [LayerTask(site.id, parts.get(site.id, ())) for site in sites]
        result = Added(name, done_before=done, holds=source.added.contents)
        self._run(AddJob(self.location, manifest, source), tasks, result)
        if result.failed and not (earlier or result.added or self._lacking(name, is_own)[1]):
            # Or every later build would try it again, and fail.
            update_manifest(self.location, lambda current: current.without_layer(name))
        return result

    def _remark_on_namesake(self, earlier: AddedLayer) -> str:
        """A user who asks for the catalog's layer must not take their own for it."""
        if "file" not in earlier.origin or not is_in_catalog(earlier.name, self.profiles):
            return ""
        replacing = call("add", self.location, layer=earlier.name, replace=True)
        return f" It is from {earlier.origin['file']}. For the catalog's instead, run: {replacing}"

    def _source(self, name: str, origin: Mapping[str, Any] | None, credit: str) -> LayerSource | AddedLayer:
        """For shapes, only what is known of the layer before they are read."""
        if origin is None:
            return catalog_layer(name, self.profiles, requester_pays=self.requester_pays)
        if name == VIEW_ANGLES:
            raise InputError(f"The name {name} is taken by sen12builder itself. Give the layer another.")
        if has_shapes(origin["file"]):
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

    def _lacking(self, layer: str | AddedLayer | None, is_own: Callable[[Site], bool]) -> tuple[list[Site], int]:
        """The sites that do not have all of a layer, and how many do. Without a layer, all sites lack it."""
        held = {added.name: added for added in read_manifest(self.location).layers}
        added = held.get(layer) if isinstance(layer, str) else layer
        rows = SiteIndex(self.location).sites.select([*SITE_COLUMNS, "layers"]).to_pylist()
        lacking = [site_of(row) for row in rows if not (added and has_layer(row["layers"], added, whole=True))]
        return list(filter(is_own, lacking)), len(rows) - len(lacking)

    def _run(self, job: AddJob, tasks: Sequence[LayerTask], result: Added) -> None:
        if not tasks:
            return
        groups = [[task] for task in tasks]
        at_once = min(profile.connections for profile in self.profiles)
        with (
            connected(self.client, self.scheduler, sites_per_core=2) as client,
            map_sites(
                add_to_site,
                job,
                groups,
                client=client,
                progress=self.progress,
                verb="Adding",
                max_at_once=at_once,
                line_for_each=False,
            ) as outcomes,
        ):
            for finished, (task, outcome) in enumerate(outcomes, 1):
                result.count(task.id, outcome)
                if isinstance(outcome, Failure) and _is_hopeless(outcome, result):
                    result.not_tried = len(tasks) - finished
                    break


def _is_hopeless(failure: Failure, result: Added) -> bool:
    is_down = failure.outage and not result.added and len(result.failed) >= OUTAGES_TO_STOP
    return failure.fatal or is_down


def _text_classes(earlier: AddedLayer | None) -> tuple[Any, ...]:
    """Those whose codes were given by us, and so are kept when the file is replaced."""
    return earlier.classes if earlier and earlier.no_data == 0 and "column" in earlier.origin else ()


def has_shapes(address: str) -> bool:
    """Whether a user's file is in one of the formats of regions, and so no raster."""
    return PurePosixPath(public(address)).suffix.lower() in SUFFIXES
