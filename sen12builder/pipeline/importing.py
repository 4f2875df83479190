"""`import`, which is `import_dataset` in Python: a local copy of a published dataset becomes one of ours."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from sen12builder.bands import L1C_BANDS
from sen12builder.cluster.connecting import connected
from sen12builder.cluster.mapping import map_sites
from sen12builder.cluster.tasks import Failure
from sen12builder.errors import InputError
from sen12builder.masks.detector import stored_masker
from sen12builder.masks.masker import Masker, MaskerLike
from sen12builder.pipeline.import_site import ImportJob, import_site, new_files
from sen12builder.pipeline.summary import Summary
from sen12builder.pipeline.tidying import tidy
from sen12builder.recipe import UNDATED_PERIOD, Recipe
from sen12builder.sites.site import NO_SPLIT
from sen12builder.sites.splits import fit_blocks
from sen12builder.sources.benchmarks import named_benchmark
from sen12builder.sources.benchmarks.benchmark import Benchmark, SourceSite
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, explained, in_threads
from sen12builder.storage.scratch import sweep
from sen12builder.store import gaps
from sen12builder.store.index import SiteIndex
from sen12builder.store.layers import AXES
from sen12builder.store.manifest import Manifest, find_manifest, require_settled_masks, update_manifest
from sen12builder.store.reader import SiteReader
from sen12builder.store.sample_lists import store_list
from sen12builder.support.progress import Progress
from sen12builder.support.settings import expanded
from sen12builder.support.wording import call, counted

if TYPE_CHECKING:
    from distributed import Client

PATCH_PX = 256


def import_dataset(
    benchmark: str,
    copy: str | os.PathLike[str],
    out: str | os.PathLike[str] = "dataset",
    *,
    masker: MaskerLike | None = None,
    client: "Client | None" = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Summary:
    """Turn a local `copy` of `sen12ms-cr-ts`, `sen12ms-cr` or `allclear` into a dataset at `out`.

    The copy may be partial, and is only read. Run it again to go on after a stop, or to take in more files.
    Bad input raises `InputError`. A site that fails raises nothing: look at the summary's `ok`.
    """
    chosen = named_benchmark(benchmark)
    chosen.require_packages()
    root = expanded(copy).absolute()
    if not root.is_dir():
        raise InputError(f"{copy} is no folder. Give the one that the archives were unpacked into.")
    location = locate(out)
    stored = find_manifest(location)
    masks = _masker(masker, stored, chosen, location)
    progress = Progress(quiet=quiet)

    found = chosen.find_sites(root)
    sample_lists = dict(chosen.sample_lists(root))
    with explained(location):
        built = _stored_splits(location) if stored else {}
        sites = [_with_settled_split(site, built) for site in found if site.id in built or _can_begin(chosen, site)]
        if not sites:
            raise InputError(
                f"{copy} holds no whole patch of {chosen.name}, whose optical files are named like {chosen.example}. "
                "Unpack the archives, or give another folder."
            )
        _tell_what_was_found(found, sites, progress)
        job = ImportJob(chosen, location, _begin(location, chosen, sites, masks, stored), masks)
        for name, listed in sample_lists.items():
            store_list(location, name, listed)
        is_due = in_threads(location, lambda site: site.id not in built or _has_changed(location, site), sites)
        todo = list(itertools.compress(sites, is_due))
        summary = Summary(str(location), skipped=len(sites) - len(todo))
        if todo:
            with connected(client, scheduler) as client:
                _import_sites(job, todo, client, progress, summary)
        _, figures = tidy(location)
    summary.gaps = {key: figures[key] for key in gaps.LABELS} | {"failed": summary.failed}
    return summary


def _masker(given: MaskerLike | None, stored: Manifest | None, benchmark: Benchmark, location: Location) -> Masker:
    """The one that was given or that the dataset has, if the import can go on with it."""
    if stored and stored.recipe.benchmark != benchmark.name:
        raise InputError(f"{location} holds another dataset than {benchmark.name}. Give a new or empty `out`.")
    masker = Masker.of(given or stored_masker(stored.recipe.masker if stored else Recipe().masker), L1C_BANDS)
    if masker.detector is None:
        raise InputError(f"The masker scl needs L2A, and {benchmark.name} is L1C. Choose another `masker`.")
    if stored:
        require_settled_masks(stored, location)
        if stored.mask_version != masker.version:
            raise InputError(
                f"{location} has masks of version {stored.mask_version!r}, not {masker.version!r}. "
                f"Change them first with: {call('remask', location, masker=masker.name)}"
            )
    return masker


def _stored_splits(location: Location) -> dict[str, str]:
    return {row["site"]: row["split"] for row in SiteIndex(location).sites.select(["site", "split"]).to_pylist()}


def _with_settled_split(site: SourceSite, stored_splits: Mapping[str, str]) -> SourceSite:
    """A stored split stays, because a model may have been trained on it, and a list may have been deleted since."""
    split = stored_splits.get(site.id, NO_SPLIT)
    return site if split == NO_SPLIT else replace(site, split=split)


def _can_begin(benchmark: Benchmark, site: SourceSite) -> bool:
    """Radar may come later. Without dates, both optical images have to be there."""
    return len({file.name for file in site.files["time"]}) >= (1 if benchmark.is_dated else 2)


def _tell_what_was_found(found: Sequence[SourceSite], sites: Sequence[SourceSite], progress: Progress) -> None:
    files = sum(len(own) for site in sites for own in site.files.values())
    progress.note(f"Found {counted(len(sites), 'site')} in {counted(files, 'file')}.")
    if waiting := {site.id for site in found} - {site.id for site in sites}:
        progress.note(
            f"Left for later, for lack of optical files: {counted(len(waiting), 'site')}, such as {min(waiting)}."
        )
    if unlisted := [site.id for site in sites if site.split == NO_SPLIT]:
        progress.note(f"No official split lists {counted(len(unlisted), 'site')}, such as {unlisted[0]}.")


def _begin(
    location: Location, benchmark: Benchmark, sites: Sequence[SourceSite], masker: Masker, stored: Manifest | None
) -> Manifest:
    """Create the dataset, or widen its period to that of the files."""
    days = _first_and_last_day(sites) if benchmark.is_dated else list(UNDATED_PERIOD)
    if stored is None:
        sources = {"benchmark": benchmark.name} | ({} if benchmark.is_dated else {"dates": "unknown"})
        pixels = {"size": PATCH_PX, "every": "all", "product": "l1c", "radar": "grd", "backscatter": "sigma0"}
        recipe = Recipe.checked({"start": days[0], "end": days[-1], "masker": masker.name, "sources": sources} | pixels)
        Manifest(recipe, fit_blocks([], recipe), masker.version, (benchmark.credit,)).save(location, replace=False)
    sweep(location)
    return update_manifest(location, lambda current: current.covering(days))


def _first_and_last_day(sites: Sequence[SourceSite]) -> list[date]:
    """Neither, if only radar is left of the copy."""
    times = [file.time for site in sites for file in site.files["time"]]
    if not times:
        return []
    return [datetime.fromtimestamp(time, UTC).date() for time in (min(times), max(times))]


def _has_changed(location: Location, source: SourceSite) -> bool:
    """Whether the copy has more of a site than is stored, or a list now gives it its first split."""
    stored = SiteReader.open(location, source.id)
    return source.split != stored.site.split or any(new_files(source, stored, axis) for axis in AXES)


def _import_sites(
    job: ImportJob, sites: Sequence[SourceSite], client: "Client", progress: Progress, summary: Summary
) -> None:
    groups = [[site] for site in sites]
    with map_sites(import_site, job, groups, client=client, progress=progress, verb="Importing") as results:
        for site, result in results:
            if isinstance(result, Failure):
                summary.failed[site.id] = result.reason
                if result.fatal:
                    summary.stopped = result.reason
                    return
                continue
            summary.frames_lost += result.frames_lost
            summary.built += result.status == "built"
            summary.updated += result.status == "updated"
            summary.skipped += result.status == "unchanged"
