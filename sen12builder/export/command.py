"""`export`: chooses what to write, runs it on Dask, and lists the result."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.export.stac import root_catalog
from sen12builder.export.worker import PLACE, TRIPLET_FOLDERS, Export, Receipt, SiteTask, export_site, triplet_name
from sen12builder.recipe import Recipe
from sen12builder.samples.frames import load_frames
from sen12builder.samples.sampler import Pick, Sampler
from sen12builder.samples.selection import Selection
from sen12builder.samples.sites import choose_sites
from sen12builder.sites.site import SPLITS
from sen12builder.storage.location import Location, contents, explained, locate, sweep
from sen12builder.store.dataset import Dataset
from sen12builder.store.manifest import read_manifest
from sen12builder.support.progress import Progress
from sen12builder.support.wording import counted, unknown

if TYPE_CHECKING:
    from distributed import Client

LAYOUTS = ("series", "triplets")
MARKER = "export.json"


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
    from sen12builder.cluster.mapping import for_each_site

    if layout not in LAYOUTS:
        raise InputError(unknown("layout", layout, LAYOUTS))
    if patch is not None and layout != "triplets":
        raise InputError("--patch is for --layout triplets. A series keeps its sites whole.")
    source, target = Dataset(dataset), locate(out)
    chosen, period = _chosen(source, sites, split), _period(source.recipe, start, end)
    picks: Mapping[str, Sequence[Pick] | None] = dict.fromkeys(np.array(source.site_ids)[chosen].tolist())
    if layout == "triplets":
        picks, patch = _pick_triplets(source, chosen, period, patch)
    job = Export(source.location, target, source.recipe.bands, period, patch)
    rows = source.index.sites.select(["site", "digest", *PLACE]).to_pylist()
    due = {row["site"]: Receipt.of(row, row["digest"]) for row in rows}
    with explained(target):
        claim(job)
        before = job.exported()
        if strays := [site for site, old in before.items() if site not in due or old.place != due[site].place]:
            raise InputError(f"{target} holds an export of another dataset, with its own {strays[0]}. Change --out.")
        todo = {site: SiteTask(site, own) for site, own in picks.items() if before.get(site) != due[site]}
        for_each_site(export_site, job, todo, "Exporting", client, scheduler, Progress(quiet=quiet))
        exported = [site for site in due if site in todo or (site in before and before[site].digest)]
        if layout == "series":
            target.write("catalog.json", root_catalog(exported))
        else:
            every = (
                picks
                if len(exported) == len(picks)
                else _pick_triplets(source, np.isin(source.site_ids, exported), period, patch)[0]
            )
            _write_lists(source, target, every)
    return (
        f"{target}: {counted(len(todo), 'site')} exported"
        + f", {len(picks) - len(todo):,} done before" * (len(picks) > len(todo))
        + "."
    )


def claim(job: Export) -> None:
    """Begin or continue an export. A folder with anything else is refused."""
    recipe = read_manifest(job.dataset).recipe.model_dump(mode="json", exclude={"masker"})
    wanted = json.dumps({"recipe": recipe, "triplet_px": job.patch, "period": list(map(str, job.period))}).encode()
    names = contents(job.out)
    if names and MARKER not in names:
        raise InputError(f"{job.out} holds something else. Give a new or empty --out.")
    if not job.out.write(MARKER, wanted, replace=False) and job.out.read(MARKER) != wanted:
        raise InputError(
            f"{job.out} holds an export of another dataset, or with another layout or dates. Change --out."
        )
    sweep(job.out)


def _chosen(source: Dataset, sites: Sequence[str], split: str) -> Array:
    chosen = choose_sites(source.index.sites, split)
    if not (named := source.resolve_all(sites)):
        return chosen
    if strays := set(named).difference(np.array(source.site_ids)[chosen].tolist()):
        raise InputError(f"The site {min(strays)} is not in the split {split!r}. Leave out --split or that --site.")
    return np.isin(source.site_ids, named)


def _period(recipe: Recipe, start: Any, end: Any) -> tuple[float, float]:
    if start is None and end is None:
        return 0, np.inf
    first, stop = Recipe.checked({"start": start or "2000-01-01", "end": end or "2100-12-31"}).period
    first, stop = max(first, recipe.period[0]), min(stop, recipe.period[1])
    if stop <= first:
        raise InputError(f"The dataset runs from {recipe.start} to {recipe.end}. Give dates in that span.")
    return first.timestamp(), stop.timestamp()


def _pick_triplets(
    source: Dataset, chosen: Array, period: tuple[float, float], patch: int | None
) -> tuple[dict[str, list[Pick]], int]:
    sampler = Sampler(
        list(load_frames(source.index, chosen)),
        Selection.checked({"task": "monotemporal", "patch": patch}),
        varies=False,
    )
    picks = defaultdict(list)
    for pick in map(sampler.pick, range(len(sampler))):
        if pick.target and all(period[0] <= step.time < period[1] for step in (pick.target, *pick.inputs)):
            picks[source.site_ids[pick.target.site]].append(pick)
    if not picks:
        raise InputError("No triplet lies within those dates. Widen --start and --end.")
    return picks, sampler.patch


def _write_lists(source: Dataset, target: Location, picks: Mapping[str, Sequence[Pick] | None]) -> None:
    """GLF-CR reads commas and DSen2-CR tabs. Both number the splits from 1, and have no place for `none`."""
    split_of = dict(zip(source.site_ids, source.index.sites["split"].to_pylist(), strict=True))
    rows = [
        (str(SPLITS.index(split_of[site]) + 1), *TRIPLET_FOLDERS, triplet_name(site, pick))
        for site, own in picks.items()
        if split_of[site] in SPLITS
        for pick in own or ()
    ]
    for name, separator in (("data.csv", ","), ("datasetfilelist.csv", "\t")):
        target.write(name, "".join(f"{separator.join(row)}\n" for row in rows).encode())
