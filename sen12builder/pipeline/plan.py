"""`plan`: what a build would hold and cost, from searches and a few file headers, without a pixel."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from sen12builder.bands import CONTEXT_BANDS, POLARISATIONS
from sen12builder.catalog.scene import Overpass
from sen12builder.cluster.connecting import connected
from sen12builder.cluster.scheduling import run_tasks
from sen12builder.errors import SourceLostError
from sen12builder.grid import Grid
from sen12builder.masks.context import context_margin
from sen12builder.pipeline.build import try_catalogs
from sen12builder.pipeline.job import Job, Task
from sen12builder.pipeline.request import resolve
from sen12builder.read.frames import Reader
from sen12builder.read.regrid import window_for
from sen12builder.read.tiles import TiledRaster
from sen12builder.sources.stac import pairing
from sen12builder.sources.stac.estimates import STEPS_PER_WINDOW, optical_bytes, radar_bytes, stored_bytes
from sen12builder.sources.stac.search import find_candidates, tasks_by_neighbourhood
from sen12builder.support import runtime
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota
from sen12builder.support.wording import amount, counted

if TYPE_CHECKING:
    from distributed import Client

# Cloud compresses better than ground, so one date is not enough.
DATES_TO_WEIGH = 5
_LISTED = 10


@dataclass(frozen=True)
class _Finding:
    optical: float
    radar: float
    gaps_days: list[float]
    optical_bytes: float = 0
    radar_bytes: float = 0
    empty: str | None = None
    left_out: Counter[str] = field(default_factory=Counter)


@dataclass
class Survey:
    """What a build would make. With a window, the dates include the usual share of added clear ones."""

    sites: int = 0
    done_before: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    optical_dates: int = 0
    radar_dates: int = 0
    dates_without_radar: int = 0
    median_gap_days: float | None = None
    longest_gap_days: float | None = None
    download_bytes: int = 0
    stored_bytes: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    empty: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        splits = ", ".join(f"{count:,} {name}" for name, count in self.splits.items())
        lines = [
            f"Sites     {self.sites:,} to build"
            + f": {splits}" * bool(splits)
            + f" ({self.done_before:,} done)" * bool(self.done_before),
            f"Dates     about {self.optical_dates:,} optical and {self.radar_dates:,} radar",
        ]
        if self.median_gap_days is not None:
            lines.append(
                f"Radar     a median of {self.median_gap_days:.1f} days from its date and at most "
                f"{self.longest_gap_days:.1f}; {counted(self.dates_without_radar, 'date')} without any"
            )
        lines += [f"Download  about {amount(self.download_bytes)}", f"On disk   about {amount(self.stored_bytes)}"]
        if self.left_out:
            lines.append("Left out  " + ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items()))
        for label, reasons in (("No data", self.empty), ("Failed", self.failed)):
            lines += [f"{label:<10}{site}: {reason}" for site, reason in list(reasons.items())[:_LISTED]]
            lines += [f"{'':<10}and {len(reasons) - _LISTED:,} more; see --json"] * (len(reasons) > _LISTED)
        return "\n".join(lines)


def survey(
    regions: Any = None, out: Any = None, *, client: "Client | None" = None, quiet: bool = False, **settings: Any
) -> Survey:
    """Search as `build` would with the same arguments, and write nothing."""
    progress = Progress(quiet=quiet)
    request = resolve(regions, settings | {"out": out}, progress)
    job, quota = request.job, Quota()
    sites = [site for site in request.sites if site.id not in request.done]
    groups, findings = tasks_by_neighbourhood(sites), {}
    result = Survey(len(sites), len(request.sites) - len(sites), dict(Counter(site.split for site in sites)))
    if not groups:
        return result
    try_catalogs(job, groups[0][0], quota)
    with connected(client, request.options.scheduler) as client:
        answers = run_tasks(client, _survey_site, job, groups, quota, progress, job.max_sites_at_once)
        with closing(answers), progress.counting("Searching", len(sites)):
            for task, answer in answers:
                if isinstance(answer, Exception):
                    result.failed[task.id] = str(answer)
                else:
                    findings[task.id] = answer
                progress.advance(f"{task.id} searched", rarely=True)
    for group in groups:
        _add_group(result, job, [(task.site.grid, findings[task.id]) for task in group if task.id in findings])
    gaps = np.array([gap for finding in findings.values() for gap in finding.gaps_days])
    if len(paired := gaps[np.isfinite(gaps)]):
        result.median_gap_days, result.longest_gap_days = (
            round(float(np.median(paired)), 2),
            round(float(paired.max()), 2),
        )
    result.dates_without_radar = len(gaps) - len(paired)
    result.left_out = dict(sum((finding.left_out for finding in findings.values()), Counter[str]()))
    result.empty = {site: finding.empty for site, finding in sorted(findings.items()) if finding.empty}
    return result


def _add_group(result: Survey, job: Job, findings: Sequence[tuple[Grid, _Finding]]) -> None:
    grids = [grid for grid, _ in findings]
    if not grids:
        return
    optical_share, radar_share = (
        model(job, grids) / sum(model(job, [grid]) for grid in grids) for model in (optical_bytes, radar_bytes)
    )
    for grid, found in findings:
        result.optical_dates += round(found.optical)
        result.radar_dates += round(found.radar)
        result.download_bytes += round(found.optical_bytes * optical_share + found.radar_bytes * radar_share)
        result.stored_bytes += round(stored_bytes(grid, found.optical, found.radar))


async def _survey_site(job: Job, task: Task, quota: Quota) -> _Finding:
    providers, recipe, grid = job.providers(quota), job.recipe, task.site.grid
    found = await find_candidates(job, task, providers)
    chosen, left_out = pairing.choose(found, recipe, {}), Counter(entry.reason for entry in found.left_out)
    if not chosen.optical or not chosen.radar:
        return _Finding(0, 0, [], empty=pairing.why_empty(found, recipe), left_out=left_out)
    optical, radar = float(len(chosen.optical)), float(len(chosen.radar))
    if recipe.window_days:
        added = min(STEPS_PER_WINDOW, len(found.optical) / optical)
        optical, radar = optical * added, min(radar * added, len(found.radar))
    reader, wide = Reader(providers), grid.padded(context_margin(grid.width))
    bands = {band: wide if band in CONTEXT_BANDS else grid for band in recipe.bands}
    twin_costs_too = job.masker.needs_l1c and recipe.product != "l1c"
    one_optical, one_radar = await runtime.together([
        _weigh(reader, () if twin_costs_too else chosen.optical, bands),
        _weigh(reader, chosen.radar if recipe.radar == "rtc" else (), dict.fromkeys(POLARISATIONS, grid)),
    ])  # fmt: skip
    gaps = [
        abs(chosen.partners[o].time - o.time).total_seconds() / 86_400 if o in chosen.partners else math.nan
        for o in chosen.optical
    ]
    costs = (optical * (one_optical or optical_bytes(job, [grid])), radar * (one_radar or radar_bytes(job, [grid])))
    return _Finding(optical, radar, gaps, *costs, left_out=left_out)


async def _weigh(reader: Reader, overpasses: Sequence[Overpass], layers: dict[str, Grid]) -> float | None:
    """The mean bytes of a date, from the tile lists of a few. None where the files have none."""

    async def weigh(overpass: Overpass, layer: str) -> float:
        with suppress(SourceLostError):
            raster = await reader.open(overpass.first, layer)
            if isinstance(raster, TiledRaster) and raster.header.grid:
                window = window_for(raster.header.grid, layers[layer])
                tiles = raster.header.tiles_under(*window) if window else []
                return float(raster.header.byte_counts[tiles].sum()) + reader.header_bytes(overpass.first)
        return math.nan

    spread = sorted({len(overpasses) * n // DATES_TO_WEIGH for n in range(DATES_TO_WEIGH)}) if overpasses else []
    weights = await runtime.together(weigh(overpasses[n], layer) for n in spread for layer in layers)
    by_date = [total for total in np.reshape(weights, (-1, len(layers))).sum(1) if np.isfinite(total)]
    return float(np.mean(by_date)) if by_date else None
