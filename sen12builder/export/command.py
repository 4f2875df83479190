"""`export`: chooses what to write, runs it on Dask, and lists the result."""

import itertools
import os
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from sen12builder.bands import Array
from sen12builder.cluster.mapping import for_each_site
from sen12builder.errors import InputError
from sen12builder.export import stac
from sen12builder.export.job import PLACE, WHOLE_PERIOD, ExportJob, ExportTask, Receipt
from sen12builder.export.triplets import pick_triplets, write_split_lists
from sen12builder.export.worker import export_site
from sen12builder.recipe import EARLIEST_DAY, LATEST_DAY, Recipe
from sen12builder.samples.sites import choose_sites
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import explained
from sen12builder.store.dataset import Dataset
from sen12builder.support.progress import Progress
from sen12builder.support.wording import counted, unknown

if TYPE_CHECKING:
    from distributed import Client

LAYOUTS = ("series", "triplets")


def export(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    layout: str = "series",
    sites: Sequence[str] = (),
    split: str = "all",
    start: str | date | None = None,
    end: str | date | None = None,
    patch: int | None = None,
    client: "Client | None" = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> str:
    """Write GeoTIFFs of the chosen `sites`, `split` and days. Sites that are there already are skipped.

    `series` keeps each date whole. `triplets` writes radar, cloudy and clear patches with split lists.
    Returns a line that says what was done.
    """
    if layout not in LAYOUTS:
        raise InputError(unknown("layout", layout, LAYOUTS))
    if patch is not None and layout != "triplets":
        raise InputError("`patch` is for `layout='triplets'`. A series keeps its sites whole.")
    source = Dataset(dataset)
    chosen = _chosen(source, sites, split)
    period = _period(source.recipe, start, end)
    if layout == "triplets":
        picks, patch = pick_triplets(source, chosen, period, patch)
        tasks = [ExportTask(site, own) for site, own in picks.items()]
    else:
        tasks = [ExportTask(site) for site in itertools.compress(source.site_ids, chosen)]

    job = ExportJob(source.location, locate(out), source.recipe.bands, period, patch)
    rows = source.index.sites.select(["site", "digest", *PLACE]).to_pylist()
    due = {row["site"]: Receipt.of(row, row["digest"]) for row in rows}
    with explained(job.out):
        job.claim()
        before = job.receipts()
        if strays := [site for site, old in before.items() if site not in due or old.place != due[site].place]:
            raise InputError(f"{job.out} holds an export of another dataset, with its own {strays[0]}. Change `out`.")
        todo = [task for task in tasks if before.get(task.id) != due[task.id]]
        progress = Progress(quiet=quiet)
        for_each_site(export_site, job, todo, client=client, scheduler=scheduler, progress=progress, verb="Exporting")

        # The lists also name the sites that earlier runs chose.
        exported = {task.id for task in todo} | {site for site, old in before.items() if old.digest}
        if layout == "series":
            job.out.write(stac.CATALOG, stac.root_catalog(sorted(exported)))
        else:
            if exported != picks.keys():
                picks, _ = pick_triplets(source, np.isin(source.site_ids, list(exported)), period, patch)
            write_split_lists(source, job.out, picks)
    counts = f"{counted(len(todo), 'site')} exported"
    if len(tasks) > len(todo):
        counts += f", {len(tasks) - len(todo):,} done before"
    return f"{job.out}: {counts}."


def _chosen(source: Dataset, sites: Sequence[str], split: str) -> Array:
    """Which rows of the site index are exported."""
    in_split = choose_sites(source.index.sites, split)
    named = source.resolve_all(sites)
    if not named:
        return in_split
    if strays := set(named).difference(itertools.compress(source.site_ids, in_split)):
        raise InputError(f"The site {min(strays)} is not in the split {split!r}. Leave out `split` or that site.")
    return np.isin(source.site_ids, named)


def _period(recipe: Recipe, start: str | date | None, end: str | date | None) -> tuple[float, float]:
    """The days that were asked for, within the dataset's, in POSIX seconds."""
    if start is None and end is None:
        return WHOLE_PERIOD
    asked = Recipe.checked({"start": start or EARLIEST_DAY, "end": end or LATEST_DAY})
    first = max(asked.period[0], recipe.period[0])
    stop = min(asked.period[1], recipe.period[1])
    if stop <= first:
        raise InputError(f"The dataset runs from {recipe.start} to {recipe.end}. Give dates in that span.")
    return first.timestamp(), stop.timestamp()
