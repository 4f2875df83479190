"""The two steps of `fill` on a worker: fill a tile on all its days, and join an area's tiles of one day.

Between them, tiles lie in the output's folder `.parts`, so neither memory nor a stopped run depends on the area.
"""

import asyncio
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date

import imagecodecs
import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE
from sen12builder.errors import ChangedError, DamagedError
from sen12builder.export.cog import write_cog
from sen12builder.fill.areas import SiteTile
from sen12builder.fill.filler import GAP_PLANES, UNKNOWN, Filled, Filler, time_on
from sen12builder.fill.mosaicking import Mosaic, fading
from sen12builder.fill.stored import stored_series
from sen12builder.grid import Grid
from sen12builder.samples.exclusions import Exclusions
from sen12builder.storage.location import Location, explained, in_threads
from sen12builder.storage.scratch import workspace
from sen12builder.store.layers import Layer
from sen12builder.store.reader import SiteReader
from sen12builder.store.shards import CHECKSUM_BYTES, checksum, is_intact
from sen12builder.support import runtime
from sen12builder.support.quota import Quota

PARTS = ".parts"
RECEIPTS = ".done"
BLOCK_PX = 1024
GDAL_CACHE_BYTES = 64 << 20
_PIXELS = Layer(name="s2", axis=None, dtype="uint16", scale=1 / REFLECTANCE_SCALE)
_GAPS = Layer(name="gaps", axis=None, dtype="uint16", no_data=UNKNOWN, categorical=True)


@dataclass(frozen=True)
class FillJob:
    """What all tasks share. `band_numbers` are those of `bands` among the stored ones."""

    dataset: Location
    out: Location
    filler: Filler
    bands: Sequence[str]
    band_numbers: Sequence[int]
    excluded: Exclusions


@dataclass(frozen=True)
class TileTask:
    """A tile on some days. `key` stands for all that its area's images depend on, and `digests` for its sites."""

    source: SiteTile
    key: str
    digests: Mapping[str, str]
    days: Sequence[date]

    @property
    def id(self) -> str:
        """The tile's."""
        return self.source.id


@dataclass(frozen=True)
class ImageTask:
    """An area on one day. `id` is the stem of its files."""

    id: str
    key: str
    day: date
    grid: Grid
    tiles: Sequence[SiteTile]


def file_names(stem: str) -> tuple[str, str]:
    """Those of an image, and of its second layer."""
    return f"{stem}.tif", f"{stem}_filled.tif"


async def fill_tile(job: FillJob, task: TileTask, _: Quota) -> None:
    """Day by day, so that a run can be stopped between them."""
    with explained(job.out):
        steps = _filling(job, task)
        while await runtime.compute(next, steps, False):
            pass


async def join_tiles(job: FillJob, task: ImageTask, _: Quota) -> None:
    """Write both files, and then the receipt that says what they were made from."""
    with explained(job.out):
        try:
            await runtime.compute(_join, job, task)
        except FileNotFoundError:
            # Another run has taken the tiles, and may have made this very image of them.
            if not await asyncio.to_thread(has_receipt, job.out, task):
                raise ChangedError(f"Another run is filling the same area in {job.out}. Let it finish.") from None


def has_receipt(out: Location, task: ImageTask) -> bool:
    """Whether the image was last made from the same sites, in the same way."""
    try:
        return out.read(f"{RECEIPTS}/{task.id}").decode() == task.key
    except FileNotFoundError:
        return False


def _part_key(key: str, tile: SiteTile, day: date) -> str:
    return f"{PARTS}/{tile.id}/{key}/{day}"


def _filling(job: FillJob, task: TileTask) -> Iterator[bool]:
    folder = f"{PARTS}/{task.id}"
    for outdated in set(job.out.names(folder)) - {task.key}:
        job.out.remove_folder(f"{folder}/{outdated}")
    done = set(job.out.names(f"{folder}/{task.key}"))
    days = [day for day in task.days if str(day) not in done]
    if not days:
        return
    sites = [SiteReader.open(job.dataset, site) for site in task.source.sites]
    if any(site.record.digest != task.digests[site.site.id] for site in sites):
        raise ChangedError("A site was changed while its area was being filled.")
    with sites[0].telling_changes_from_damage():
        series = stored_series(sites, task.source.tile.padded, job.band_numbers, job.filler.layers, job.excluded)
        for day in days:
            planes = np.concatenate(job.filler.fill(series, time_on(series, day)))
            data = bytes(imagecodecs.blosc_encode(planes, 1, compressor="lz4", shuffle="shuffle", numthreads=1))
            job.out.write(_part_key(task.key, task.source, day), data + checksum(data))
            yield True


def _read_part(job: FillJob, task: ImageTask, tile: SiteTile) -> Filled:
    key = _part_key(task.key, tile, task.day)
    data = job.out.read(key)
    if not is_intact(data):
        job.out.remove(key)
        raise DamagedError(f"{job.out}/{key} was damaged, and will be made anew.")
    planes = np.frombuffer(imagecodecs.blosc_decode(data[:-CHECKSUM_BYTES], numthreads=1), np.uint16)
    planes = planes.reshape(-1, *tile.tile.padded.shape)
    return Filled(planes[: -len(GAP_PLANES)], planes[-len(GAP_PLANES) :])


def _blocks(job: FillJob, task: ImageTask) -> Iterator[tuple[Grid, Filled]]:
    """The parts of the image that any tile reaches."""
    grid = task.grid
    if [tile.tile.padded for tile in task.tiles] == [grid]:
        yield grid, _read_part(job, task, task.tiles[0])
        return
    tiles_of_block: dict[tuple[int, int], list[SiteTile]] = {}
    for tile in task.tiles:
        if part := grid.part_under(tile.tile.padded):
            spans = (range(span.start // BLOCK_PX, (span.stop - 1) // BLOCK_PX + 1) for span in grid.slices_of(part))
            for row, column in itertools.product(*spans):
                tiles_of_block.setdefault((row * BLOCK_PX, column * BLOCK_PX), []).append(tile)
    for (top, left), tiles in sorted(tiles_of_block.items()):
        block = grid.window(top, left, min(BLOCK_PX, grid.height - top), min(BLOCK_PX, grid.width - left))
        mosaic = Mosaic(block, len(job.bands))
        for tile in tiles:
            mosaic.add(_read_part(job, task, tile), fading(tile.tile), tile.tile.padded)
        yield block, mosaic.result()


def _join(job: FillJob, task: ImageTask) -> None:
    import rasterio.windows

    names = file_names(task.id)
    tags = {"DAY": str(task.day), "METHOD": job.filler.name}
    with workspace(job.out) as folder, rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES):
        with ExitStack() as stack:
            writers = [
                stack.enter_context(write_cog(folder / name, layer, bands, task.grid, tags))
                for name, layer, bands in zip(names, (_PIXELS, _GAPS), (job.bands, GAP_PLANES), strict=True)
            ]
            for block, filled in _blocks(job, task):
                window = rasterio.windows.Window.from_slices(*task.grid.slices_of(block))
                for writer, planes in zip(writers, filled, strict=True):
                    writer.write(planes, window=window)
        if not has_receipt(job.out, task):
            job.out.remove(f"{RECEIPTS}/{task.id}")
        for name in names:
            job.out.take_in(folder / name, name)
    job.out.write(f"{RECEIPTS}/{task.id}", task.key.encode())
    in_threads(job.out, job.out.remove, [_part_key(task.key, tile, task.day) for tile in task.tiles])
