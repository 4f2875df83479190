"""What one site would hold and cost, from its search and a few file headers, without a pixel."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np

from sen12builder.bands import POLARISATIONS
from sen12builder.catalog.scene import Overpass
from sen12builder.errors import SourceLostError
from sen12builder.grid import Grid
from sen12builder.read.frames import Reader
from sen12builder.read.regrid import window_for
from sen12builder.read.tiles import TiledRaster
from sen12builder.sources.stac import estimates, pairing
from sen12builder.sources.stac.history import History
from sen12builder.sources.stac.neighbours import SiteSearch
from sen12builder.sources.stac.search import find_prospect
from sen12builder.sources.stac.source import StacSource
from sen12builder.support import runtime
from sen12builder.support.quota import Quota

# Cloud compresses better than ground, so one date is not enough.
DATES_TO_WEIGH = 5


@dataclass(frozen=True)
class Forecast:
    """`gaps_days` has NaN for a date without radar. `empty` says why there would be no site."""

    left_out: Counter[str]
    dates: float = 0
    passes: float = 0
    gaps_days: list[float] = field(default_factory=list)
    optical_bytes: float = 0
    radar_bytes: float = 0
    empty: str | None = None

    def __str__(self) -> str:
        return "searched"


async def forecast_site(source: StacSource, search: SiteSearch, history: History, quota: Quota) -> Forecast:
    """Search as a build would, and count the frames that it would add."""
    recipe = source.recipe
    grid = search.site.grid
    providers = source.providers(quota)
    prospect = await find_prospect(source, search, providers, history)
    found = prospect.open
    plan = pairing.choose(found, recipe, {})
    left_out = Counter(entry.reason.value for entry in found.left_out)
    if not plan.has_both_sensors:
        return Forecast(left_out, empty=pairing.why_empty(found, recipe))

    def not_held(overpasses: Sequence[Overpass]) -> list[Overpass]:
        return [overpass for overpass in overpasses if overpass not in prospect.held]

    new_dates = not_held(plan.optical)
    new_passes = not_held(plan.radar)
    new_found = len(not_held(found.optical)), len(not_held(found.radar))
    dates, passes = estimates.frames_to_expect(recipe, (len(new_dates), len(new_passes)), new_found)

    # The files' own tile lists say nothing of twins or of raw GRD, which geometry has to estimate.
    weighed_dates = () if source.reads_l1c_twins else new_dates
    weighed_passes = new_passes if recipe.radar == "rtc" else ()
    reader = Reader(providers)
    date_bytes, pass_bytes = await runtime.together(
        [
            _mean_bytes(reader, weighed_dates, {band: estimates.grid_read(band, grid) for band in recipe.bands}),
            _mean_bytes(reader, weighed_passes, dict.fromkeys(POLARISATIONS, grid)),
        ]
    )
    return Forecast(
        left_out,
        dates,
        passes,
        gaps_days=[_gap_days(date, plan.partners.get(date)) for date in new_dates],
        optical_bytes=dates * (date_bytes or estimates.optical_bytes(source, [grid])),
        radar_bytes=passes * (pass_bytes or estimates.radar_bytes(source, [grid])),
    )


def _gap_days(date: Overpass, partner: Overpass | None) -> float:
    return abs(partner.time - date.time) / timedelta(days=1) if partner else math.nan


async def _mean_bytes(reader: Reader, overpasses: Sequence[Overpass], grids: Mapping[str, Grid]) -> float | None:
    """The bytes of a frame with a grid for each band, from the tile lists of a few. None where the files have none."""
    if not overpasses:
        return None
    spread = sorted({len(overpasses) * step // DATES_TO_WEIGH for step in range(DATES_TO_WEIGH)})
    weights = await runtime.together(
        _file_bytes(reader, overpasses[number], band, grid) for number in spread for band, grid in grids.items()
    )
    totals = np.reshape(weights, (len(spread), len(grids))).sum(1)
    known = totals[np.isfinite(totals)]
    return float(known.mean()) if len(known) else None


async def _file_bytes(reader: Reader, overpass: Overpass, band: str, grid: Grid) -> float:
    with suppress(SourceLostError):
        raster = await reader.open(overpass.first, band)
        if isinstance(raster, TiledRaster) and raster.header.grid:
            window = window_for(raster.header.grid, grid)
            return (raster.bytes_for(*window) if window else 0) + reader.header_bytes(overpass.first)
    return math.nan
