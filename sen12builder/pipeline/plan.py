"""`plan`, which is `survey` in Python: what a build would hold and cost, without reading a pixel."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np

from sen12builder.bands import L1C_BANDS
from sen12builder.cluster.connecting import connected
from sen12builder.cluster.mapping import map_sites
from sen12builder.cluster.tasks import Failure
from sen12builder.errors import Sen12Error
from sen12builder.pipeline.options import BuildKeywords, PathLike, read_arguments
from sen12builder.pipeline.request import resolve
from sen12builder.sites.regions import RegionsLike
from sen12builder.sites.site import Site
from sen12builder.sources.stac.estimates import optical_bytes, radar_bytes, stored_bytes
from sen12builder.sources.stac.forecast import Forecast, forecast_site
from sen12builder.sources.stac.history import History
from sen12builder.sources.stac.neighbours import SiteSearch, neighbourhoods
from sen12builder.sources.stac.search import try_catalogs
from sen12builder.sources.stac.source import StacSource
from sen12builder.storage.location import Location
from sen12builder.store.manifest import Manifest
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota
from sen12builder.support.wording import amount, counted, first_reasons, labelled_rows, tally

if TYPE_CHECKING:
    from distributed import Client

SITES_LISTED = 10


@dataclass
class Survey:
    """What a build would add. With a window, the dates include the usual share of added clear ones."""

    sites: int = 0
    done_before: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    optical_dates: int = 0
    radar_dates: int = 0
    dates_without_radar: int = 0
    median_gap_days: float | None = None
    longest_gap_days: float | None = None
    download_bytes: int = 0
    download_saved_bytes: int = 0
    stored_bytes: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    empty: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        sites = f"{self.sites:,} to build or extend"
        if self.splits:
            sites += f": {tally(self.splits)}"
        if self.done_before:
            sites += f" ({self.done_before:,} done)"
        radar = ""
        if self.median_gap_days is not None:
            radar = (
                f"a median of {self.median_gap_days:.1f} days from its date and at most "
                f"{self.longest_gap_days:.1f}; {counted(self.dates_without_radar, 'date')} without any"
            )
        download = f"about {amount(self.download_bytes)}"
        if self.download_saved_bytes:
            download += f", which is {amount(self.download_saved_bytes)} less than with all bands"
        return labelled_rows(
            {
                "Sites": sites,
                "Dates": f"about {self.optical_dates:,} optical and {self.radar_dates:,} radar",
                "Radar": radar,
                "Download": download,
                "On disk": f"about {amount(self.stored_bytes)}",
                "Left out": tally(self.left_out),
                "No data": first_reasons(self.empty, SITES_LISTED),
                "Failed": first_reasons(self.failed, SITES_LISTED),
            }
        )


@dataclass(frozen=True)
class _PlanJob:
    source: StacSource
    location: Location
    manifest: Manifest | None


def survey(
    regions: RegionsLike | None = None,
    out: PathLike | None = None,
    *,
    client: "Client | None" = None,
    quiet: bool = False,
    **settings: Unpack[BuildKeywords],
) -> Survey:
    """Search as `build` would with the same arguments, and write nothing."""
    progress = Progress(quiet=quiet)
    request = resolve(read_arguments(regions, out, settings), progress)
    source = request.source
    sites = [site for site in request.sites if request.needs_work(site)]
    result = Survey(len(sites), len(request.sites) - len(sites), dict(Counter(site.split for site in sites)))
    if not sites:
        return result

    groups = neighbourhoods(sites)
    quota = Quota()
    try_catalogs(source, groups[0][:1], quota, request.days_to_try)
    forecasts = {}
    with (
        connected(client, request.options.scheduler, sites_per_core=2) as client,
        map_sites(
            _forecast,
            _PlanJob(source, request.location, None if request.is_new else request.manifest),
            groups,
            client=client,
            progress=progress,
            verb="Searching",
            quota=quota,
            max_at_once=source.max_sites_at_once,
            line_for_each=False,
        ) as answers,
    ):
        for search, answer in answers:
            if isinstance(answer, Failure) and answer.fatal:
                raise Sen12Error(answer.reason)
            if isinstance(answer, Failure):
                result.failed[search.id] = answer.reason
            else:
                forecasts[search.id] = answer

    for group in groups:
        if searched := [search.site for search in group if search.id in forecasts]:
            _add_sizes(result, source, searched, forecasts)
    _add_gaps(result, forecasts)
    result.left_out = dict(sum((forecast.left_out for forecast in forecasts.values()), Counter[str]()))
    result.empty = {site: forecast.empty for site, forecast in sorted(forecasts.items()) if forecast.empty}
    return result


async def _forecast(job: _PlanJob, search: SiteSearch, quota: Quota) -> Forecast:
    history = History()
    if job.manifest:
        history = await asyncio.to_thread(History.read, job.location, job.manifest, search.id)
    return await forecast_site(job.source, search, history, quota)


def _add_sizes(
    result: Survey, source: StacSource, neighbours: Sequence[Site], forecasts: Mapping[str, Forecast]
) -> None:
    """Neighbours fetch a tile once, and so only a share of what each would fetch alone."""
    bands = source.recipe.bands
    with_all_bands = replace(source, recipe=source.recipe.with_bands(L1C_BANDS))
    grids = [site.grid for site in neighbours]
    optical_share = optical_bytes(source, grids) / sum(optical_bytes(source, [grid]) for grid in grids)
    radar_share = radar_bytes(source, grids) / sum(radar_bytes(source, [grid]) for grid in grids)
    for site in neighbours:
        forecast = forecasts[site.id]
        result.optical_dates += round(forecast.dates)
        result.radar_dates += round(forecast.passes)
        result.download_bytes += round(forecast.optical_bytes * optical_share + forecast.radar_bytes * radar_share)
        if not forecast.empty:
            result.stored_bytes += round(stored_bytes(bands, site.grid.width, forecast.dates, forecast.passes))
        all_bands_ratio = optical_bytes(with_all_bands, [site.grid]) / optical_bytes(source, [site.grid])
        result.download_saved_bytes += round(forecast.optical_bytes * optical_share * (all_bands_ratio - 1))


def _add_gaps(result: Survey, forecasts: Mapping[str, Forecast]) -> None:
    gaps = np.array([gap for forecast in forecasts.values() for gap in forecast.gaps_days])
    paired = gaps[np.isfinite(gaps)]
    result.dates_without_radar = len(gaps) - len(paired)
    if len(paired):
        result.median_gap_days = round(float(np.median(paired)), 2)
        result.longest_gap_days = round(float(paired.max()), 2)
