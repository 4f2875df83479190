"""`fill`: one cloud-free COG for each connected area of a dataset and each day."""

import functools
import json
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from sen12builder.cluster.connecting import connected
from sen12builder.cluster.mapping import for_each_site
from sen12builder.errors import InputError
from sen12builder.fill.areas import PIXEL_METRES_RANGE, Area, epsg_of, find_areas
from sen12builder.fill.days import DaysLike, wanted_days
from sen12builder.fill.filler import Filler, MethodLike
from sen12builder.fill.worker import (
    PARTS,
    RECEIPTS,
    FillJob,
    ImageTask,
    TileTask,
    file_names,
    fill_tile,
    has_receipt,
    join_tiles,
)
from sen12builder.samples.batches import checked_bands
from sen12builder.samples.exclusions import ALWAYS, ExcludeLike, Exclusions, as_entries, exclusions, spans_of
from sen12builder.samples.extras import static_layers
from sen12builder.samples.scaling import resolve_scaling
from sen12builder.samples.sites import choose_sites
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, contents, explained, in_threads
from sen12builder.storage.scratch import sweep
from sen12builder.store.dataset import Dataset
from sen12builder.store.keys import fingerprint
from sen12builder.store.summary import frame_columns
from sen12builder.store.tables import SITE_COLUMNS, site_of
from sen12builder.support.progress import Progress
from sen12builder.support.runtime import one_blas_thread
from sen12builder.support.version import __version__
from sen12builder.support.wording import counted

if TYPE_CHECKING:
    from distributed import Client

MARKER = "fill.json"
# An area whose own dates end this long before a day, or begin this long after, gets no image of it.
MAX_BEYOND = timedelta(days=30)


@dataclass(frozen=True)
class Images:
    """What `fill` did. `files` are the images that were asked for, of which it had to write `written`.

    `beyond` names those that were left out, because their day lies far outside their own area's dates.
    """

    out: str
    files: list[str]
    written: int
    beyond: list[str]

    def __str__(self) -> str:
        counts = f"{counted(self.written, 'image')} written"
        if len(self.files) > self.written:
            counts += f", {len(self.files) - self.written:,} done before"
        lines = [f"{self.out}: {counts}."]
        if self.beyond:
            left_out = f"{counted(len(self.beyond), 'image')}, such as {self.beyond[0]}"
            lines.append(f"Left out, because the day lies far outside the area's own dates: {left_out}.")
        return "\n".join(lines)


def fill(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    date: DaysLike | None = None,
    method: MethodLike = "auto",
    *,
    every: str | int | None = None,
    start: str | date | None = None,
    end: str | date | None = None,
    sites: str | Sequence[str] = (),
    exclude: ExcludeLike = (),
    bands: str | Sequence[str] | None = None,
    crs: str | int | None = None,
    pixel_metres: float | None = None,
    period_days: float | None = None,
    client: "Client | None" = None,
    scheduler: str | None = None,
    quiet: bool = False,
    **model_options: Any,
) -> Images:
    """Write `AREA_DAY.tif` and `AREA_DAY_filled.tif` for one `date` or several, or `every` so many days.

    `method` is the name of one that needs no training, or a callable or torch module as `evaluate` takes it. Give
    a model the `task`, `inputs`, `patch`, `scaling`, `bands` and `layers` that it was trained with, and a `device`.
    `sites` limits the work to the areas that hold them. No method sees the sites or dates in `exclude`.
    Images that are there, and up to date, are skipped.
    """
    source = Dataset(dataset)
    if not source.recipe.is_dated:
        raise InputError(f"{source.location} has no dates, so there is no day to fill. Give a dataset of series.")
    chosen_bands = source.recipe.bands if bands is None else checked_bands(bands, source.recipe)
    numbers = [source.recipe.bands.index(band) for band in chosen_bands]
    scaling_of = functools.partial(resolve_scaling, sites=source.index.sites, bands=numbers)
    filler = Filler.of(method, period_days, model_options, scaling_of)
    static_layers(source, filler.layers, choose_sites(source.index.sites, "all"))

    epsg = None if crs is None else epsg_of(crs)
    excluded = exclusions(source, as_entries(exclude))
    areas = _areas(source, sites, excluded, epsg, pixel_metres)
    spans = _spans(source, areas)
    firsts, lasts = zip(*spans, strict=True)
    days = wanted_days(date, every, start, end, min(firsts), max(lasts))

    job = FillJob(source.location, locate(out), filler, chosen_bands, numbers, excluded)
    settings = {"method": filler.name, "period_days": period_days, "bands": chosen_bands, "epsg": epsg}
    settings["pixel_metres"] = None if pixel_metres is None else float(pixel_metres)
    with explained(job.out):
        _claim(job.out, settings)
        plan = _Plan(job, source, settings)
        for area, (first, last) in zip(areas, spans, strict=True):
            plan.add(area, days, first - MAX_BEYOND, last + MAX_BEYOND)
        if plan.images:
            # Each process would load a model of its own onto the one device.
            cluster = connected(client, scheduler, one_process=filler.needs_accelerator)
            with cluster as client, one_blas_thread():
                run = functools.partial(for_each_site, client=client, scheduler=None, progress=Progress(quiet=quiet))
                run(fill_tile, job, plan.tiles, verb="Filling", noun="tile")
                run(join_tiles, job, plan.images, verb="Writing", noun="image")
        # Another run may be filling other areas or days, or have been stopped.
        if not job.out.keys(PARTS):
            job.out.remove_folder(PARTS)
    return Images(str(job.out), plan.files, len(plan.images), plan.beyond)


class _Plan:
    """What is still to be done, area by area."""

    def __init__(self, job: FillJob, source: Dataset, settings: dict[str, Any]) -> None:
        self._out = job.out
        self._excluded = job.excluded
        self._present = set(job.out.names(""))
        self._receipts = set(job.out.names(RECEIPTS))
        self._digests = dict(zip(source.site_ids, source.index.sites["digest"].to_pylist(), strict=True))
        self._made_by = [__version__, job.filler.key or uuid.uuid4().hex, settings]
        self.tiles: list[TileTask] = []
        self.images: list[ImageTask] = []
        self.files: list[str] = []
        self.beyond: list[str] = []

    def add(self, area: Area, days: Sequence[date], first: date, last: date) -> None:
        sources = [(self._digests[site.id], spans_of(site.id, self._excluded)) for site in area.sites]
        key = fingerprint(json.dumps([*self._made_by, sources], default=str).encode())
        self.beyond += [f"{area.name}_{day}" for day in days if not first <= day <= last]
        images = [
            ImageTask(f"{area.name}_{day}", key, day, area.grid, area.tiles) for day in days if first <= day <= last
        ]
        self.files += [f"{self._out}/{file_names(image.id)[0]}" for image in images]
        are_done = in_threads(self._out, self._is_done, images)
        due = [image for image, is_done in zip(images, are_done, strict=True) if not is_done]
        self.images += due
        for tile in area.tiles if due else ():
            digests = {site: self._digests[site] for site in tile.sites}
            self.tiles.append(TileTask(tile, key, digests, [image.day for image in due]))

    def _is_done(self, image: ImageTask) -> bool:
        is_there = image.id in self._receipts and self._present.issuperset(file_names(image.id))
        return is_there and has_receipt(self._out, image)


def _areas(
    source: Dataset, named: str | Sequence[str], excluded: Exclusions, epsg: int | None, pixel_metres: float | None
) -> list[Area]:
    least, most = PIXEL_METRES_RANGE
    if pixel_metres is not None and not least <= pixel_metres <= most:
        raise InputError(f"`pixel_metres` is in metres under every `crs`. Give from {least} to {most:,}.")
    sites = [site_of(row) for row in source.index.sites.select(SITE_COLUMNS).to_pylist()]
    wanted = set(source.resolve_all(named) or source.site_ids)
    sites = [site for site in sites if ALWAYS not in excluded.get(site.id, ())]
    if wanted.isdisjoint(site.id for site in sites):
        raise InputError("There is no site to fill. Build some, or leave fewer out with `exclude`.")
    return find_areas(sites, wanted, epsg, pixel_metres)


def _spans(source: Dataset, areas: Sequence[Area]) -> list[tuple[date, date]]:
    """The first and the last date of each."""
    days = frame_columns(source, ["time"])["time"].astype("M8[D]")
    counts = source.index.sites["dates"].to_numpy()
    stops = np.cumsum(counts)
    firsts = dict(zip(source.site_ids, days[stops - counts].tolist(), strict=True))
    lasts = dict(zip(source.site_ids, days[stops - 1].tolist(), strict=True))
    return [(min(firsts[site.id] for site in area.sites), max(lasts[site.id] for site in area.sites)) for area in areas]


def _claim(out: Location, settings: dict[str, Any]) -> None:
    """Begin or continue. Images that were made in another way are never overwritten."""
    names = contents(out)
    if names and MARKER not in names:
        raise InputError(f"{out} holds something else. Give a new or empty `out`.")
    data = json.dumps(settings).encode()
    if not out.write(MARKER, data, replace=False) and out.read(MARKER) != data:
        if any(name.endswith(".tif") for name in names):
            raise InputError(f"{out} holds images of another method, bands or grid, as {MARKER} says. Change `out`.")
        out.write(MARKER, data)
    sweep(out)
