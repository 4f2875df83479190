"""What a build will download and store, worked out from geometry before anything is searched."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from sen12builder.bands import BAND_METRES, CONTEXT_BANDS, PIXEL_METRES
from sen12builder.grid import Grid
from sen12builder.masks.context import context_margin
from sen12builder.pipeline.job import Job, Task
from sen12builder.sites.mgrs import tile_at
from sen12builder.support.wording import amount, counted

# Compressed bytes for a pixel of real imagery: in a provider's file, and for all layers of a stored frame.
SOURCE_BYTES = {"l2a": 1.45, "l1c": 1.45, "rtc": 3.3, "grd": 1.3}
STORED_OPTICAL_BYTES, STORED_RADAR_BYTES, STORED_CONTEXT_BYTES = 11.5, 3.4, 150_000
ANNOTATION_BYTES = 4.7e6
# A window often adds a clear date to its cloudy one.
STEPS_PER_WINDOW = 1.3
OPTICAL_REVISIT_DAYS, RADAR_REVISIT_DAYS = 4, 5
MAX_SITES_TO_MEASURE = 2000


@dataclass(frozen=True)
class Estimate:
    """Bytes to download, and bytes on disk."""

    sites: int
    download: float
    stored: float
    start: date
    end: date

    def __str__(self) -> str:
        sizes = f"about {amount(self.download)} to download and {amount(self.stored)} on disk"
        return f"{counted(self.sites, 'site')} to build, {self.start} to {self.end}. At the usual revisits: {sizes}."


def quick_estimate(job: Job, groups: Sequence[Sequence[Task]]) -> Estimate:
    """For the usual number of acquisitions. `plan` counts the real ones."""
    recipe = job.recipe
    days = (recipe.end - recipe.start).days + 1
    optical, radar = days / OPTICAL_REVISIT_DAYS, days / RADAR_REVISIT_DAYS
    if recipe.window_days:
        optical = min(optical, days / recipe.window_days * STEPS_PER_WINDOW)
        radar = min(radar, optical)
    count = sum(map(len, groups))
    measured = groups[:: count // MAX_SITES_TO_MEASURE + 1]
    download = sum(
        optical * optical_bytes(job, grids) + radar * radar_bytes(job, grids)
        for grids in ([task.site.grid for task in group] for group in measured)
    )
    stored = sum(stored_bytes(task.site.grid, optical, radar) for group in groups for task in group)
    return Estimate(count, download * count / max(sum(map(len, measured)), 1), stored, recipe.start, recipe.end)


def stored_bytes(grid: Grid, optical_dates: float, radar_dates: float) -> float:
    """A site's size on disk."""
    optical = grid.width**2 * STORED_OPTICAL_BYTES + STORED_CONTEXT_BYTES * bool(context_margin(grid.width))
    return optical_dates * optical + radar_dates * grid.width**2 * STORED_RADAR_BYTES


def optical_bytes(job: Job, grids: Sequence[Grid]) -> float:
    """One date of neighbouring sites, which fetch a tile once."""
    product = job.recipe.product
    layers = [(product, band) for band in job.recipe.bands]
    layers += [("l1c", band) for band in job.masker.bands if job.masker.needs_l1c and product != "l1c"]
    total = 0.0
    for (level, metres, wide), bands in Counter((p, BAND_METRES[b], b in CONTEXT_BANDS) for p, b in layers).items():
        tile_px = _tile_px(job, level)
        read = (grid.padded(context_margin(grid.width)) if wide else grid for grid in grids)
        tiles = {tile for grid in read for tile in _source_tiles(grid, tile_px * metres)}
        total += bands * len(tiles) * tile_px**2 * SOURCE_BYTES[level]
    return total


def radar_bytes(job: Job, grids: Sequence[Grid]) -> float:
    """One pass over neighbouring sites. Radar files start anywhere, so this is the mean over offsets."""
    tile_px, offsets = _tile_px(job, job.recipe.radar), (0.125, 0.375, 0.625, 0.875)
    side = tile_px * PIXEL_METRES
    tiles = sum(
        len({tile for grid in grids for tile in _source_tiles(grid, side, offset * side)}) for offset in offsets
    )
    annotation = ANNOTATION_BYTES * (job.recipe.radar == "grd")
    return annotation + 2 * tiles / len(offsets) * tile_px**2 * SOURCE_BYTES[job.recipe.radar]


def _tile_px(job: Job, product: str) -> int:
    profile = next(profile for name, profile in job.sources.items() if name == product)
    return profile.collection(getattr(profile, product)[0]).tile_px


def _source_tiles(grid: Grid, side_metres: float, offset: float = 0) -> Iterator[tuple[int, int]]:
    left, bottom, right, top = grid.bounds
    x, y = tile_at(grid.epsg, (left + right) / 2, (bottom + top) / 2).origin
    for row in range(int((y - top + offset) // side_metres), int((y - bottom - 1 + offset) // side_metres) + 1):
        for column in range(int((left - x + offset) // side_metres), int((right - 1 - x + offset) // side_metres) + 1):
            yield row, column
