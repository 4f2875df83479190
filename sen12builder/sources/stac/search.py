"""Finds a site's scenes, by searching or from a frozen plan, and freezes them for later."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import numpy as np

from sen12builder.catalog.provider import Provider
from sen12builder.catalog.scene import Found, LeftOut, Overpass, Scene
from sen12builder.errors import InputError
from sen12builder.pipeline.job import Job, Task
from sen12builder.sites.mgrs import tile_at
from sen12builder.sites.site import Site, centres
from sen12builder.sources.stac import pairing
from sen12builder.store.hierarchy import group, to_json
from sen12builder.store.record import SOURCES, site_folder
from sen12builder.support import antimeridian, runtime

# The terrain that bears on a radar pixel reaches this far out.
SEARCH_MARGIN_DEGREES = 0.05


def tasks_by_neighbourhood(sites: Sequence[Site]) -> list[list[Task]]:
    """Sites grouped by MGRS tile, each group along a Z curve and with one box to search."""
    groups = defaultdict(list)
    for site, centre in zip(sites, centres(sites).tolist(), strict=True):
        left, bottom, right, top = site.grid.bounds
        tile = tile_at(site.grid.epsg, (left + right) / 2, (bottom + top) / 2)
        row, column = tile.cell_at(left, top, site.grid.width)
        curve = int(f"{max(row, 0):b}", 4) * 2 + int(f"{max(column, 0):b}", 4)
        groups[tile].append((curve, site.id, site, centre))
    tasks = []
    for members in groups.values():
        lonlat = np.array([centre for *_, centre in members])
        lonlat[:, 0] = antimeridian.unwrapped(lonlat[:, 0])
        reach = max(site.grid.width for _, _, site, _ in members) * 10 * 0.72 / 111_000
        margin = reach / np.cos(np.radians([abs(lonlat[:, 1]).max() + reach, 0]))
        west, south, east, north = np.round([*(lonlat.min(0) - margin), *(lonlat.max(0) + margin)], 5).tolist()
        tasks.append([Task(site, (west, south, east, north), len(members) > 1) for _, _, site, _ in sorted(members)])
    return tasks


async def find_candidates(job: Job, task: Task, providers: Mapping[str, Provider]) -> pairing.Candidates:
    """The overpasses that cover a site."""
    recipe = job.recipe
    if job.frozen:
        return await asyncio.to_thread(_thawed, job, task.site)
    start, stop = recipe.period
    gap = timedelta(days=recipe.max_gap_days)
    west, south, east, north = task.box
    wide = SEARCH_MARGIN_DEGREES * np.array([1 / np.cos(np.radians(north)), 1]).round(2)

    async def find(product: Any) -> Found:
        if product == "dem":
            box = west - wide[0], south - wide[1], east + wide[0], north + wide[1]
            return await providers[product].find(product, box, None)
        period = (start - gap, stop + gap) if product == recipe.radar else (start, stop)
        return await providers[product].find(product, task.box, period)

    found = dict(zip(providers, await runtime.together(map(find, providers)), strict=True))
    need_twins = job.masker.needs_l1c and recipe.product != "l1c"
    return await runtime.compute(pairing.candidates, found, task.site.grid, recipe, need_twins=need_twins)


def frozen_file(site: Site, candidates: pairing.Candidates) -> bytes:
    """A site's scenes as JSON, from which the same plan follows again."""

    def frozen(overpasses: Sequence[Overpass]) -> list[list[list[dict[str, Any]]]]:
        return [[[scene.to_json() for scene in part] for part in (one.scenes, one.twins)] for one in overpasses]

    return to_json(group({
        "site": site.to_json(),
        "optical": frozen(candidates.optical),
        "radar": frozen(candidates.radar),
        "terrain": [scene.to_json() for scene in candidates.terrain],
        "left_out": [asdict(entry) for entry in candidates.left_out],
    }))  # fmt: skip


def _thawed(job: Job, site: Site) -> pairing.Candidates:
    assert job.frozen is not None
    key = f"{site_folder(site.id)}/{SOURCES}"
    try:
        values = json.loads(job.frozen.read(key))["attributes"]
        optical, radar = (
            tuple(Overpass(*(tuple(map(Scene.from_json, part)) for part in one)) for one in values[sensor])
            for sensor in ("optical", "radar")
        )
        left_out = tuple(LeftOut(**entry) for entry in values["left_out"])
        return pairing.Candidates(optical, radar, left_out, tuple(map(Scene.from_json, values["terrain"])))
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{job.frozen}/{key} is missing or damaged ({error!r}). Build from --regions.") from None
