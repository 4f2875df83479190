"""Finds the overpasses that cover a site, by searching or from a frozen dataset."""

import asyncio
import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sen12builder.catalog.provider import Provider
from sen12builder.catalog.scene import Found
from sen12builder.errors import InputError, RefusedError
from sen12builder.sources.stac.candidates import Candidates, candidates_among
from sen12builder.sources.stac.frozen import frozen_candidates
from sen12builder.sources.stac.neighbours import SiteSearch
from sen12builder.sources.stac.source import StacSource
from sen12builder.support import runtime
from sen12builder.support.antimeridian import Box
from sen12builder.support.quota import Quota

# The terrain that bears on a radar pixel reaches this far out.
TERRAIN_MARGIN_DEGREES = 0.05


async def find_candidates(source: StacSource, search: SiteSearch, providers: Mapping[str, Provider]) -> Candidates:
    """The overpasses that cover a site."""
    if source.frozen:
        return await asyncio.to_thread(frozen_candidates, source.frozen, search.id)
    recipe = source.recipe
    start, stop = recipe.period
    gap = timedelta(days=recipe.max_gap_days)

    async def find(product: Any) -> Found:
        if product == "dem":
            return await providers[product].find(product, _with_terrain(search.box), None)
        period = (start - gap, stop + gap) if product == recipe.radar else (start, stop)
        return await providers[product].find(product, search.box, period)

    answers = await runtime.together(map(find, providers))
    found = dict(zip(providers, answers, strict=True))
    return await runtime.compute(candidates_among, found, search.site.grid, recipe, need_twins=source.reads_l1c_twins)


def try_catalogs(source: StacSource, search: SiteSearch, quota: Quota) -> None:
    """Search for one site, so that a wrong catalog is reported before there is a dataset."""
    try:
        runtime.wait(find_candidates(source, search, source.providers(quota)))
    except RefusedError as error:
        reason = str(error).rstrip(".")
        raise InputError(f"The catalog cannot be searched: {reason}. Check `catalog` and the network.") from None


def _with_terrain(box: Box) -> Box:
    west, south, east, north = box
    # A degree of longitude shrinks towards the poles.
    margin_lon = TERRAIN_MARGIN_DEGREES / math.cos(math.radians(north))
    return west - margin_lon, south - TERRAIN_MARGIN_DEGREES, east + margin_lon, north + TERRAIN_MARGIN_DEGREES
