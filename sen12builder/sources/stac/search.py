"""Searches the days that a site lacks, or takes its scenes from a frozen dataset."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, cast

import shapely

from sen12builder.catalog.profile import Product
from sen12builder.catalog.provider import Provider
from sen12builder.catalog.scene import Found, Scene
from sen12builder.errors import (
    InputError,
    NetworkError,
    RefusedError,
    SourceLostError,
    UnavailableError,
    UnknownHostError,
)
from sen12builder.grid import Grid
from sen12builder.net.addresses import is_local
from sen12builder.read.frames import Reader
from sen12builder.recipe import Recipe
from sen12builder.sources.stac.candidates import Candidates, candidates_among
from sen12builder.sources.stac.frozen import frozen_candidates
from sen12builder.sources.stac.history import History
from sen12builder.sources.stac.neighbours import SiteSearch
from sen12builder.sources.stac.prospect import Prospect, joined
from sen12builder.sources.stac.source import StacSource
from sen12builder.store.frames import FrameFacts
from sen12builder.store.state import NO_DAYS, Days
from sen12builder.support import runtime
from sen12builder.support.antimeridian import Box
from sen12builder.support.quota import Quota

# The terrain that bears on a radar pixel reaches this far out.
TERRAIN_MARGIN_DEGREES = 0.05


async def find_prospect(
    source: StacSource, search: SiteSearch, providers: Mapping[str, Provider], history: History
) -> Prospect:
    """What a site could hold, given its history."""
    recipe = source.recipe
    history = replace(history, found=await _with_current_addresses(history.found, providers, search.box))
    if source.frozen:
        found = await asyncio.to_thread(frozen_candidates, source.frozen, search.id)
        found = await _with_current_addresses(found, providers, search.box)
        return await runtime.compute(joined, history, [found], NO_DAYS, recipe)

    settled = history.state.searched
    if settled and not history.state.frames_lost and not source.refresh:
        answers = await runtime.together(_find(source, search, providers, days) for days in _ends(history, recipe))
        if all(answer.optical and answer.radar for answer in answers):
            return await runtime.compute(joined, history, answers, settled, recipe)

    answer = await _find(source, search, providers, Days.asked_by(recipe))
    is_outage = not (answer.optical and answer.radar)
    if is_outage and history.wreck:
        # Its own frames can still be restored, and no day counts as searched.
        return await runtime.compute(joined, history, [], Days.asked_by(recipe), recipe)
    if is_outage and history.stored:
        sensor = "radar" if answer.optical else "optical"
        raise UnavailableError(
            f"The catalog now has no {sensor} scene of this site, not even those that are stored. "
            "It may be down, or not the `catalog` that they came from"
        )
    if source.refresh:
        history = history.without_lost_frames()
    return await runtime.compute(joined, history, [answer], NO_DAYS, recipe)


def try_catalogs(source: StacSource, searches: Sequence[SiteSearch], quota: Quota, days: Days) -> list[Candidates]:
    """Search for a few sites, so that a wrong catalog is reported before anything is written."""
    if source.frozen:
        return [frozen_candidates(source.frozen, search.id) for search in searches]
    providers = source.providers(quota)

    async def find(search: SiteSearch) -> Candidates:
        try:
            return await _find(source, search, providers, days)
        except RefusedError:
            # The others fail in their own turn, and spare the rest.
            if search is searches[0]:
                raise
            return Candidates()

    try:
        return runtime.wait(runtime.together(map(find, searches)))
    except RefusedError as error:
        message = f"The catalog cannot be searched: {str(error).rstrip('.')}."
        if isinstance(error, NetworkError):
            raise NetworkError(message) from None
        if isinstance(error, UnavailableError) and not isinstance(error, UnknownHostError):
            raise UnavailableError(f"{message} Run the same command again later.") from None
        raise InputError(f"{message} Check `catalog` and the network.") from None


def _ends(history: History, recipe: Recipe) -> list[Days]:
    """The days before and after those that are settled.

    Each span reaches in to a stored frame of either sensor. An answer without both is thus a fault of the
    catalog's, and does not pass for days on which nothing was taken. It also holds all of that frame's window.
    """
    asked = Days.asked_by(recipe)
    settled = history.state.searched
    overlap = timedelta(days=(recipe.window_days or 0) + math.ceil(recipe.max_gap_days) + 1)
    spans = []
    if asked.first < settled.first:
        inner = max(settled.first, *(_day(frames[0]) for frames in history.frames.values()))
        spans.append(Days(asked.first, min(inner + overlap, asked.last)))
    if asked.last > settled.last:
        inner = min(settled.last, *(_day(frames[-1]) for frames in history.frames.values()))
        spans.append(Days(max(inner - overlap, asked.first), asked.last))
    if len(spans) == 2 and spans[0].last + overlap >= spans[1].first:
        return [asked]
    return spans


def _day(frame: FrameFacts) -> date:
    return datetime.fromtimestamp(frame.acquisition.time, UTC).date()


async def _find(source: StacSource, search: SiteSearch, providers: Mapping[str, Provider], days: Days) -> Candidates:
    """The overpasses that cover a site on some days, with the radar that may partner them."""
    recipe = source.recipe
    start, stop = days.period
    gap = timedelta(days=recipe.max_gap_days)

    async def find(product: Any) -> Found:
        if product == "dem":
            return await providers[product].find(product, _with_terrain(search.box), None)
        period = (start - gap, stop + gap) if product == recipe.radar else (start, stop)
        found = await providers[product].find(product, search.box, period)
        return await _with_sure_footprints(found, Reader(providers), search.site.grid)

    answers = await runtime.together(map(find, providers))
    found = dict(zip(providers, answers, strict=True))
    grid = search.site.grid
    candidates = await runtime.compute(candidates_among, found, grid, recipe, need_twins=source.reads_l1c_twins)
    return replace(candidates, searched=days.within(Days.settled_by(recipe, source.today)))


async def _with_sure_footprints(found: Found, reader: Reader, site: Grid) -> Found:
    """A scene whose footprint is vague, and may lie over the site, takes the outline of its first file."""
    if not any(scene.footprint_is_vague for scene in found.scenes):
        return found
    area = shapely.Polygon(site.outline())

    async def located(scene: Scene) -> Scene:
        if scene.footprint_is_vague and not scene.within(area).footprint.is_empty:
            # Its loss is counted when its pixels are read.
            with suppress(SourceLostError):
                raster = await reader.open(scene, next(iter(scene.hrefs)))
                if raster.header.grid:
                    return replace(scene, footprint=shapely.Polygon(raster.header.grid.outline()))
        return scene

    return replace(found, scenes=tuple(await runtime.together(map(located, found.scenes))))


async def _with_current_addresses(found: Candidates, providers: Mapping[str, Provider], box: Box) -> Candidates:
    """A dataset keeps no address's query or password. A static catalog may need them, and still has them."""
    current: dict[tuple[str, str], dict[str, str]] = {}
    for product in {scene.product for scene in found.scenes if not all(map(is_local, scene.hrefs.values()))}:
        provider = providers.get(product)
        if provider and provider.profile.is_static:
            # Addresses that need no signature work without their catalog.
            with suppress(InputError, RefusedError):
                listed = await provider.find(cast(Product, product), _with_terrain(box), None)
                current |= {(scene.collection, scene.id): scene.hrefs for scene in listed.scenes}
    return found.with_addresses(current) if current else found


def _with_terrain(box: Box) -> Box:
    west, south, east, north = box
    # A degree of longitude shrinks towards the poles.
    margin_lon = TERRAIN_MARGIN_DEGREES / math.cos(math.radians(north))
    return west - margin_lon, south - TERRAIN_MARGIN_DEGREES, east + margin_lon, north + TERRAIN_MARGIN_DEGREES
