"""Reads a site's series frame by frame, and hands each on while the next ones are on their way."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from typing import TypeVar

import numpy as np

from sen12builder.bands import CONTEXT_BANDS, Array
from sen12builder.catalog.scene import LeftOut, Overpass
from sen12builder.errors import SourceLostError
from sen12builder.grd.reading import GrdReader
from sen12builder.masks.context import context_margin
from sen12builder.masks.masker import Date
from sen12builder.pipeline.job import Job
from sen12builder.read.frames import Reader
from sen12builder.sources.assembly import Draft, OpticalStep, RadarStep, hidden_share
from sen12builder.sources.stac import pairing
from sen12builder.support import runtime

T = TypeVar("T")

# Enough frames to hide the latency, and few enough to bound the memory.
MAX_FRAMES_AHEAD, MAX_PIXELS_AHEAD = 8, 2048**2 * 2


class _DroppedError(Exception):
    """A frame is unusable for good. The arguments are the reason and a detail."""


class Series:
    """Fills a draft with the frames that the plan asks for."""

    def __init__(self, job: Job, reader: Reader, draft: Draft) -> None:
        self._job, self._reader, self._draft, self._grid = job, reader, draft, draft.site.grid
        self._ahead = min(max(MAX_PIXELS_AHEAD // self._grid.width**2, 1), MAX_FRAMES_AHEAD)
        self._cloud: dict[Overpass, float] = {}
        self._dropped: dict[Overpass, LeftOut] = {}
        self._grd: GrdReader | None = None

    async def read(self, candidates: pairing.Candidates) -> tuple[pairing.Plan, pairing.Candidates]:
        """Plan and read until no frame drops out, because a dropped one may change the choice of others."""
        recipe, draft = self._job.recipe, self._draft
        if self._job.geoid:
            self._grd = GrdReader(self._reader, self._grid, candidates.terrain, self._job.geoid, recipe.backscatter)
        while True:
            candidates = candidates.without(self._dropped)
            self._dropped = {}
            if not pairing.choose(candidates, recipe, {}).radar:
                return pairing.Plan((), (), {}), candidates
            if recipe.window_days:
                await self._look_at_clouds(pairing.ranked_windows(candidates, recipe))
            chosen = pairing.choose(candidates, recipe, self._cloud)
            if not self._dropped:
                await runtime.together(
                    [
                        self._each(
                            (o for o in chosen.optical if o not in draft.optical), self._optical, draft.add_optical
                        ),
                        self._each((r for r in chosen.radar if r not in draft.radar), self._radar, draft.add_radar),
                    ]
                )
            if not self._dropped:
                return chosen, candidates

    async def _look_at_clouds(self, windows: Sequence[Sequence[Overpass]]) -> None:
        """SCL is a two-hundredth of a date's bytes. A window's dates are read only up to its first clear one."""
        clear_below = self._job.recipe.max_clear_cloud

        def undecided(window: Sequence[Overpass]) -> Overpass | None:
            for overpass in window if len(window) > 1 else ():
                if self._cloud.get(overpass, 1) < clear_below:
                    break
                if overpass not in self._cloud and overpass not in self._dropped and overpass.level("l2a"):
                    return overpass
            return None

        while asked := list(filter(None, map(undecided, windows))):
            await self._each(asked, self._cloud_share, self._cloud.__setitem__, self._ahead * 4)

    async def _cloud_share(self, overpass: Overpass) -> float:
        frame = await self._reader.optical(overpass.level("l2a"), ["SCL"], self._grid)
        return await runtime.compute(hidden_share, frame.pixels[0])

    async def _optical(self, overpass: Overpass) -> OpticalStep:
        reader, grid, bands, masker = self._reader, self._grid, self._job.recipe.bands, self._job.masker
        has_scl = self._job.recipe.product == "l2a"
        reads = {"stored": reader.optical(overpass.scenes, [*bands, *["SCL"] * has_scl], grid)}
        if overpass.twins and not has_scl:
            reads["scl"] = reader.optical(overpass.twins, ["SCL"], grid)
        if masker.needs_l1c and has_scl:
            reads["twin"] = reader.optical(overpass.twins, masker.bands, grid)
        if margin := context_margin(grid.width):
            reads["context"] = reader.optical(overpass.scenes, CONTEXT_BANDS, grid.padded(margin), margin)
        frames = dict(zip(reads, await runtime.together(reads.values()), strict=True))

        def prepare() -> OpticalStep:
            frame, twin, context = frames["stored"], frames.get("twin"), frames.get("context")
            self._require_coverage(frame.valid)
            if twin and (frame.valid & ~twin.valid).mean() > 0.01:
                raise _DroppedError("no L1C twin", "the twin does not cover the frame")
            scl = frames.get("scl", frame).pixels[-1].astype(np.uint8) if has_scl or "scl" in frames else None
            if scl is None and masker.detector is None:
                raise _DroppedError("no L2A twin", "the masker scl needs one")
            seen = dict(zip(masker.bands, twin.pixels, strict=True) if twin else zip(bands, frame.pixels, strict=False))
            valid = frame.valid & twin.valid if twin else frame.valid
            date = Date(seen, valid, overpass.time.timestamp() / 86_400, scl, _sun(overpass))
            frame.pixels = frame.pixels[: len(bands)]
            return self._draft.prepare_optical(frame, date, context.pixels if context else None)

        return await runtime.compute(prepare)

    async def _radar(self, overpass: Overpass) -> RadarStep:
        scenes = overpass.scenes
        frame = await (self._grd.frame(scenes) if self._grd else self._reader.radar(scenes, self._grid))

        def prepare() -> RadarStep:
            self._require_coverage(frame.valid)
            return self._draft.prepare_radar(frame)

        return await runtime.compute(prepare)

    def _require_coverage(self, valid: Array) -> None:
        coverage = np.count_nonzero(valid) / valid.size
        if coverage < self._job.recipe.min_coverage or not coverage:
            raise _DroppedError("low coverage", f"{coverage:.0%} by its pixels")

    async def _each(
        self,
        overpasses: Iterable[Overpass],
        read: Callable[[Overpass], Awaitable[T]],
        keep: Callable[[Overpass, T], None],
        ahead: int | None = None,
    ) -> None:
        async def attempt(overpass: Overpass) -> tuple[Overpass, T | LeftOut]:
            try:
                return overpass, await read(overpass)
            except SourceLostError as error:
                return overpass, LeftOut(overpass.first.id, "file lost", str(error))
            except _DroppedError as error:
                return overpass, LeftOut(overpass.first.id, *error.args)

        async with aclosing(_in_order(map(attempt, overpasses), ahead or self._ahead)) as results:
            async for overpass, result in results:
                if isinstance(result, LeftOut):
                    self._dropped[overpass] = result
                else:
                    await asyncio.to_thread(keep, overpass, result)


async def _in_order(works: Iterable[Awaitable[T]], ahead: int) -> AsyncGenerator[T, None]:
    """Results in their order, so that the same site always gives the same bytes."""
    running: deque[asyncio.Future[T]] = deque()
    try:
        for work in works:
            running.append(asyncio.ensure_future(work))
            if len(running) >= ahead:
                yield await running.popleft()
        while running:
            yield await running.popleft()
    finally:
        for future in running:
            future.cancel()
            future.add_done_callback(lambda done: done.cancelled() or done.exception())


def _sun(overpass: Overpass) -> tuple[float, float] | None:
    """Rounded as they are stored, so that masking again gives the same."""
    azimuth, zenith = overpass.first.sun_azimuth, overpass.first.sun_zenith
    return None if azimuth is None or zenith is None else (float(np.float32(azimuth)), float(np.float32(zenith)))
