"""What a build will download and store, worked out from geometry and the revisits of a few sites."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TypeAlias

from sen12builder.bands import BAND_METRES, CONTEXT_BANDS, L2A_BANDS, PIXEL_METRES, POLARISATIONS
from sen12builder.catalog.profile import Product
from sen12builder.grid import Grid
from sen12builder.masks.context import CONTEXT_FACTOR, context_margin
from sen12builder.recipe import Recipe
from sen12builder.sites.mgrs import tile_at
from sen12builder.sources.stac import pairing
from sen12builder.sources.stac.candidates import Candidates
from sen12builder.sources.stac.neighbours import SiteSearch
from sen12builder.sources.stac.source import StacSource
from sen12builder.store.layers import LAYERS, Layer
from sen12builder.store.state import Days
from sen12builder.support.wording import amount, counted

# Compressed bytes for a pixel of real imagery in a provider's file.
SOURCE_BYTES = {"l2a": 1.45, "l1c": 1.45, "rtc": 3.3, "grd": 1.3}
ANNOTATION_BYTES = 4.7e6
# A window often adds a clear date to its cloudy one.
STEPS_PER_WINDOW = 1.3
OPTICAL_REVISIT_DAYS = 4
RADAR_REVISIT_DAYS = 5
# Radar files start anywhere, so their tiles are counted at these offsets, in sides.
RADAR_OFFSETS = (0.125, 0.375, 0.625, 0.875)
MAX_SITES_TO_MEASURE = 2000

FramesADay: TypeAlias = tuple[float, float]
"""A site's optical dates, and its radar passes."""


@dataclass(frozen=True)
class Estimate:
    """Bytes to download, and bytes on disk."""

    sites: int
    download: float
    stored: float
    start: date
    end: date

    def __str__(self) -> str:
        if not self.stored:
            return f"{counted(self.sites, 'site')} to look at again, {self.start} to {self.end}."
        sizes = f"about {amount(self.download)} to download and {amount(self.stored)} on disk"
        job = f"{counted(self.sites, 'site')} to build or extend, {self.start} to {self.end}"
        return f"{job}: {sizes}."


def quick_estimate(
    source: StacSource, groups: Sequence[Sequence[SiteSearch]], days: Mapping[str, int], revisits: FramesADay | None
) -> Estimate:
    """For these `revisits`, or else the usual ones, in the `days` that each site lacks. `plan` searches every site."""
    recipe = source.recipe
    dates_a_day, passes_a_day = revisits or _usual_frames_a_day(recipe)

    def download_a_day(group: Sequence[SiteSearch]) -> float:
        grids = [search.site.grid for search in group]
        return dates_a_day * optical_bytes(source, grids) + passes_a_day * radar_bytes(source, grids)

    days_by_size = Counter[int]()
    for search in itertools.chain.from_iterable(groups):
        days_by_size[search.site.grid.width] += days[search.id]
    stored = sum(
        total * stored_bytes(recipe.bands, size, dates_a_day, passes_a_day) for size, total in days_by_size.items()
    )

    sites = sum(map(len, groups))
    measured = groups[:: sites // MAX_SITES_TO_MEASURE + 1]
    bytes_a_site_and_day = sum(map(download_a_day, measured)) / sum(map(len, measured))
    return Estimate(sites, bytes_a_site_and_day * days_by_size.total(), stored, recipe.start, recipe.end)


def revisits_among(found: Sequence[Candidates], recipe: Recipe) -> FramesADay | None:
    """The mean of some sites that were searched for the recipe's whole period, or None if all are empty."""
    plans = [(candidates, pairing.choose(candidates, recipe, {})) for candidates in found]
    counts = [
        frames_to_expect(recipe, (len(plan.optical), len(plan.radar)), (len(candidates.optical), len(candidates.radar)))
        for candidates, plan in plans
        if plan.has_both_sensors
    ]
    if not counts:
        return None
    dates, passes = (sum(column) / len(counts) / len(Days.asked_by(recipe)) for column in zip(*counts, strict=True))
    return dates, passes


def frames_to_expect(recipe: Recipe, planned: tuple[int, int], found: tuple[int, int]) -> tuple[float, float]:
    """The dates and passes that are `planned`, with the clear dates that windows will add from those `found`."""
    dates, passes = planned
    if not recipe.window_days or not dates:
        return dates, passes
    dates_found, passes_found = found
    with_clear_dates = min(STEPS_PER_WINDOW, dates_found / dates)
    return dates * with_clear_dates, min(passes * with_clear_dates, passes_found)


def stored_bytes(bands: Sequence[str], size: int, dates: float, passes: float) -> float:
    """The size on disk of a site that is `size` pixels wide."""
    frames = {"time": dates, "s1_time": passes, None: 1}
    # A coarse band repeats its pixels, and so takes less room.
    band_share = sum(1 / BAND_METRES[band] for band in bands) / sum(1 / BAND_METRES[band] for band in L2A_BANDS)
    shares = {"s2": band_share, "context": set(CONTEXT_BANDS) <= set(bands)}
    return sum(
        frames[layer.axis] * _side_px(layer, size) ** 2 * layer.bytes_per_pixel * shares.get(layer.name, 1)
        for layer in LAYERS.values()
    )


def grid_read(band: str, grid: Grid) -> Grid:
    """What is fetched of a band for a site: with its surroundings, if the masker needs those."""
    return grid.padded(context_margin(grid.width)) if band in CONTEXT_BANDS else grid


def optical_bytes(source: StacSource, grids: Sequence[Grid]) -> float:
    """One date of neighbouring sites, which fetch a tile once."""
    total = _product_bytes(source, source.recipe.product, source.recipe.bands, grids)
    if source.reads_l1c_twins:
        total += _product_bytes(source, "l1c", source.masker.bands, grids)
    return total


def radar_bytes(source: StacSource, grids: Sequence[Grid]) -> float:
    """One pass over neighbouring sites."""
    product = source.recipe.radar
    tile_px = _tile_px(source, product)
    side = tile_px * PIXEL_METRES
    tiles = sum(_count_tiles(grids, side, offset * side) for offset in RADAR_OFFSETS) / len(RADAR_OFFSETS)
    pixels = len(POLARISATIONS) * tiles * tile_px**2
    return pixels * SOURCE_BYTES[product] + (ANNOTATION_BYTES if product == "grd" else 0)


def _usual_frames_a_day(recipe: Recipe) -> FramesADay:
    dates = 1 / OPTICAL_REVISIT_DAYS
    passes = 1 / RADAR_REVISIT_DAYS
    if recipe.window_days:
        dates = min(dates, STEPS_PER_WINDOW / recipe.window_days)
        passes = min(passes, dates)
    return dates, passes


def _side_px(layer: Layer, size: int) -> int:
    if layer.on_site_grid:
        return size
    margin = context_margin(size)
    return (size + 2 * margin) // CONTEXT_FACTOR if margin else 0


def _product_bytes(source: StacSource, product: Product, bands: Sequence[str], grids: Sequence[Grid]) -> float:
    tile_px = _tile_px(source, product)
    # Bands that are alike in these two ways meet the same tiles, which are counted once.
    alike = defaultdict(list)
    for band in bands:
        alike[BAND_METRES[band], band in CONTEXT_BANDS].append(band)
    tiles = 0
    for (metres, _), own in alike.items():
        tiles += len(own) * _count_tiles([grid_read(own[0], grid) for grid in grids], tile_px * metres)
    return tiles * tile_px**2 * SOURCE_BYTES[product]


def _tile_px(source: StacSource, product: Product) -> int:
    profile = source.profiles[product]
    return profile.collection(profile.names(product)[0]).tile_px


def _count_tiles(grids: Sequence[Grid], side_metres: float, offset_metres: float = 0) -> int:
    return len({tile for grid in grids for tile in _tiles_under(grid, side_metres, offset_metres)})


def _tiles_under(grid: Grid, side_metres: float, offset_metres: float) -> Iterator[tuple[int, int]]:
    """The row and column of each source tile that a grid meets."""

    def numbers(near_edge: float, far_edge: float) -> range:
        first = int((near_edge + offset_metres) // side_metres)
        last = int((far_edge - 1 + offset_metres) // side_metres)
        return range(first, last + 1)

    left, bottom, right, top = grid.bounds
    x, y = tile_at(grid.epsg, (left + right) / 2, (bottom + top) / 2).origin
    return itertools.product(numbers(y - top, y - bottom), numbers(left - x, right - x))
