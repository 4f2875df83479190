"""`export`: chooses what to write, runs it on Dask, and lists the result."""

import itertools
import os
from collections.abc import Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Unpack

import numpy as np

from sen12builder.bands import Array
from sen12builder.cluster.mapping import for_each_site
from sen12builder.errors import InputError
from sen12builder.export import stac
from sen12builder.export.job import WHOLE_PERIOD, ExportJob, ExportTask, Receipt
from sen12builder.export.series import remove_stale_series, wanted_frames
from sen12builder.export.triplets import pick_triplets, remove_stale_triplets, write_split_lists
from sen12builder.export.worker import export_site
from sen12builder.recipe import EARLIEST_DAY, LATEST_DAY, Recipe
from sen12builder.samples.dates import DateFilter
from sen12builder.samples.selection import LimitKeywords, Selection
from sen12builder.samples.sites import choose_sites
from sen12builder.sites.site import PLACE_KEYS
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import explained
from sen12builder.store.dataset import Dataset
from sen12builder.store.unbuilt import Kind, read_note
from sen12builder.support.progress import Progress
from sen12builder.support.wording import counted, unknown

if TYPE_CHECKING:
    from distributed import Client

LAYOUTS = ("series", "triplets")
SERIES_LIMITS = ("start", "end", "months", "platforms", "exclude", "max_snow", "max_sensor_shift")


def export(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    layout: str = "series",
    sites: Sequence[str] = (),
    split: str = "all",
    patch: int | None = None,
    client: "Client | None" = None,
    scheduler: str | None = None,
    quiet: bool = False,
    **limits: Unpack[LimitKeywords],
) -> str:
    """Write GeoTIFFs of the chosen `sites`, `split` and `limits`. Sites that are there, and unchanged, are skipped.

    `series` keeps each date whole. `triplets` writes radar, cloudy and clear patches with split lists.
    The limits are those of `Sen12Dataset`; a series takes those that judge one date by itself.
    Files that the dataset no longer stands behind are removed. Returns a line that says what was done.
    """
    if layout not in LAYOUTS:
        raise InputError(unknown("layout", layout, LAYOUTS))
    selection = _selection(layout, patch, limits)
    source = Dataset(dataset)
    chosen = _chosen(source, sites, split, selection)
    period = _period(source.recipe, selection.start, selection.end)
    wanted = set(itertools.compress(source.site_ids, chosen))
    picks = None
    if layout == "triplets":
        picks, patch = pick_triplets(source, chosen, selection)
        wanted = set(picks)

    other_limits = selection.model_dump(mode="json", exclude_defaults=True, exclude={"task", "patch", "start", "end"})
    frames = wanted_frames(source, chosen, selection) if other_limits and picks is None else {}
    if frames and not any(frames[site]["time"] for site in wanted):
        raise InputError(
            f"No date of those sites meets the limits on {', '.join(map('`{}`'.format, limits))}. Loosen them."
        )
    job = ExportJob(source.location, locate(out), source.recipe.bands, period, patch, other_limits)
    rows = source.index.sites.select(["site", "digest", *PLACE_KEYS]).to_pylist()
    due = {row["site"]: Receipt.of(row, row["digest"]) for row in rows}
    with explained(job.out):
        job.claim()
        before = _without_removed_sites(job, source, due)
        # The sites of earlier runs are kept up to date too, because the lists name them all.
        earlier = (before.keys() & due.keys()) - wanted
        wanted |= earlier
        if picks is not None and earlier:
            picks, _ = pick_triplets(
                source, np.isin(source.site_ids, list(wanted)), selection.model_copy(update={"patch": patch})
            )
        outdated = sorted(site for site in wanted if before.get(site) != due[site])

        if picks is None:
            if frames and earlier:
                frames |= wanted_frames(source, np.isin(source.site_ids, list(earlier)), selection)
            tasks = [ExportTask(site, frames=frames.get(site)) for site in outdated]
        else:
            tasks = [ExportTask(site, picks.get(site, []), due[site].digest) for site in outdated]
            remove_stale_triplets(job.out, {site: picks.get(site, []) for site in outdated if site in before})
        progress = Progress(quiet=quiet)
        for_each_site(export_site, job, tasks, client=client, scheduler=scheduler, progress=progress, verb="Exporting")
        if picks is None:
            finished = {site for site, receipt in before.items() if receipt.digest}
            job.out.write(stac.CATALOG, stac.root_catalog(sorted(wanted | finished)))
        else:
            write_split_lists(source, job.out, picks)
    counts = f"{counted(len(tasks), 'site')} exported"
    if len(wanted) > len(tasks):
        counts += f", {len(wanted) - len(tasks):,} done before"
    return f"{job.out}: {counts}."


def _without_removed_sites(job: ExportJob, source: Dataset, due: Mapping[str, Receipt]) -> dict[str, Receipt]:
    """The receipts of earlier runs, after dropping the files of sites that were taken out of the dataset."""
    receipts = job.receipts()
    unserved = {site: old.place for site, old in receipts.items() if site not in due or old.place != due[site].place}

    def is_noted(site: str, *kinds: Kind) -> bool:
        notes = (read_note(source.location, kind, site) for kind in kinds)
        return any(note and Receipt.of(note.site.to_json(), "").place == unserved[site] for note in notes)

    # A site that is damaged or missing from this copy will be back, and its files may be all that is left of it.
    absent = {site.id for site in source.index.absent}
    gone = [site for site in unserved if site not in absent and not is_noted(site, "damaged", "failed")]
    if strays := [site for site in gone if not is_noted(site, "removed")]:
        raise InputError(f"{job.out} holds an export of another dataset, with its own {strays[0]}. Change `out`.")
    if job.patch:
        remove_stale_triplets(job.out, {site: [] for site in gone})
    for site in gone:
        if not job.patch:
            remove_stale_series(job.out, site)
        job.remove_receipt(site)
        del receipts[site]
    return receipts


def _selection(layout: str, patch: int | None, limits: LimitKeywords) -> Selection:
    asked = {**limits, "patch": patch}
    if stray := set(limits) - set(LimitKeywords.__annotations__):
        raise InputError(unknown("limit", min(stray), LimitKeywords.__annotations__))
    for name, value in asked.items():
        if layout == "series" and value is not None and name not in SERIES_LIMITS:
            raise InputError(f"`{name}` is for `layout='triplets'`. A series keeps its dates whole, and pairs none.")
    return Selection.checked({**asked, "task": "monotemporal"})


def _chosen(source: Dataset, sites: Sequence[str], split: str, selection: Selection) -> Array:
    """Which rows of the site index are exported."""
    in_split = choose_sites(source.index.sites, split)
    passing = choose_sites(source.index.sites, split, max_sensor_shift=selection.max_sensor_shift)
    passing[DateFilter(source, selection).excluded_sites] = False
    named = source.resolve_all(sites)
    if not named:
        return passing
    if strays := set(named).difference(itertools.compress(source.site_ids, in_split)):
        raise InputError(f"The site {min(strays)} is not in the split {split!r}. Leave out `split` or that site.")
    return np.asarray(np.isin(source.site_ids, named) & passing)


def _period(recipe: Recipe, start: date | None, end: date | None) -> tuple[float, float]:
    """The days that were asked for, in POSIX seconds."""
    if start is None and end is None:
        return WHOLE_PERIOD
    asked = Recipe.checked({"start": start or EARLIEST_DAY, "end": end or LATEST_DAY})
    if asked.end < recipe.start or asked.start > recipe.end:
        raise InputError(f"The dataset runs from {recipe.start} to {recipe.end}. Give dates in that span.")
    first, stop = asked.period
    return first.timestamp(), stop.timestamp()
