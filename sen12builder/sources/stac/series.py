"""Reads a site's series frame by frame, and hands each on while the next ones are on their way."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from sen12builder.catalog.reasons import LeftOut, Reason, UnusableError
from sen12builder.catalog.scene import Overpass
from sen12builder.errors import DamagedError, Sen12Error, SourceLostError
from sen12builder.read.frames import Reader
from sen12builder.sources.assembly import PreparedFrame, SiteAssembler, Twin
from sen12builder.sources.stac import pairing
from sen12builder.sources.stac.candidates import Candidates
from sen12builder.sources.stac.frames import FrameReader
from sen12builder.sources.stac.prospect import Prospect
from sen12builder.sources.stac.source import StacSource
from sen12builder.store.reader import SiteReader
from sen12builder.support import runtime

T = TypeVar("T")

# Three dates keep a site's connections busy. More would wait for those, and cost memory and time meanwhile.
MAX_FRAMES_AHEAD = 3
# Neighbours ask for the same tiles, and so keep fewer connections busy.
MAX_SHARED_FRAMES_AHEAD = 8
MAX_PIXELS_AHEAD = 2 * 2048**2
SCL_READS_PER_FRAME = 8


@dataclass(frozen=True)
class Series:
    """What was read. `usable` are the candidates less those that dropped out. Without a pair there is no `plan`."""

    usable: Candidates
    plan: pairing.Plan | None = None
    slots: Mapping[Overpass, int] = field(default_factory=dict)


class SeriesReader:
    """Fills an assembler with the frames that the plan asks for and that its writer does not start from.

    A frame that is intact in a `damaged` site is taken from there.
    """

    def __init__(
        self,
        source: StacSource,
        reader: Reader,
        assembler: SiteAssembler,
        prospect: Prospect,
        damaged: SiteReader | None = None,
    ) -> None:
        self._recipe = source.recipe
        self._assembler = assembler
        self._prospect = prospect
        self._damaged = damaged
        self._frames = FrameReader(source, reader, assembler, prospect.found.terrain)
        frames_in_memory = MAX_PIXELS_AHEAD // assembler.writer.site.grid.width**2
        most_ahead = MAX_SHARED_FRAMES_AHEAD if reader.shared else MAX_FRAMES_AHEAD
        self._ahead = min(max(frames_in_memory, 1), most_ahead)
        self._slots = dict(prospect.held) if assembler.writer.stored else {}
        self._cloud = dict(prospect.cloud)
        self._dropped: dict[Overpass, LeftOut] = {}

    async def read(self) -> Series:
        """Plan and read until no frame drops out, because a dropped one may change the choice of others."""
        usable = self._prospect.open
        while True:
            usable = usable.without(self._dropped)
            self._dropped = {}
            if not pairing.choose(usable, self._recipe, {}).radar:
                return Series(usable)
            if self._recipe.window_days:
                await self._look_at_clouds(pairing.ranked_windows(usable, self._recipe))
            if self._dropped:
                continue
            plan = pairing.choose(usable, self._recipe, self._cloud)
            await runtime.together([self._add(plan.optical, self._optical), self._add(plan.radar, self._radar)])
            # A date's bands may show defects that its SCL did not.
            if not self._dropped and self._is_settled(plan, usable):
                return Series(usable, plan if plan.has_both_sensors else None, self._slots)

    async def revisit(self, plan: pairing.Plan) -> None:
        """Have the assembler look at the stored frames that it needs, with any twins fetched again."""
        date_in = {self._slots[date]: date for date in plan.optical}
        await self._assembler.revisit(plan.timeline(self._slots), lambda slot: self._frames.twin(date_in[slot]))

    def _is_settled(self, plan: pairing.Plan, usable: Candidates) -> bool:
        windows = pairing.ranked_windows(usable, self._recipe) if self._recipe.window_days else []
        return not self._dates_to_look_at(windows) and pairing.choose(usable, self._recipe, self._cloud) == plan

    async def _optical(self, date: Overpass) -> PreparedFrame:
        if self._damaged and (frame := await self._salvage(date, self._damaged.optical)):
            return await runtime.compute(self._assembler.prepare_optical, frame, await self._twin_of_salvaged(date))
        return await self._frames.optical(date)

    async def _twin_of_salvaged(self, date: Overpass) -> Twin | None:
        """Its intact pixels must not be dropped for want of one."""
        try:
            return await self._frames.twin(date)
        except SourceLostError as error:
            raise Sen12Error(
                f"It cannot be masked again, because a twin is lost: {error}. "
                "Try later, or first run sen12builder mask with a `masker` that needs no twins."
            ) from None

    async def _radar(self, overpass: Overpass) -> PreparedFrame:
        if self._damaged and (frame := await self._salvage(overpass, self._damaged.radar)):
            return await runtime.compute(self._assembler.prepare_radar, frame)
        return await self._frames.radar(overpass)

    async def _salvage(self, overpass: Overpass, read: Callable[[int], T]) -> T | None:
        if overpass in self._prospect.held:
            with suppress(DamagedError):
                return await runtime.compute(read, self._prospect.held[overpass])
        if not overpass.first.hrefs:
            raise SourceLostError("its stored frame is damaged, and the catalog no longer has its scenes")
        return None

    async def _look_at_clouds(self, windows: Sequence[Sequence[Overpass]]) -> None:
        """Read the SCL of each window's dates, up to its first clear one. A lone date is kept anyway."""
        while undecided := self._dates_to_look_at(windows):
            ahead = self._ahead * SCL_READS_PER_FRAME
            async with aclosing(self._usable(undecided, self._cloud_share, ahead)) as shares:
                async for date, share in shares:
                    self._cloud[date] = share

    async def _cloud_share(self, date: Overpass) -> float:
        if self._damaged and (frame := await self._salvage(date, self._damaged.optical)):
            return 1 if frame.scl_cloud is None else frame.scl_cloud
        return await self._frames.cloud_share(date)

    def _dates_to_look_at(self, windows: Sequence[Sequence[Overpass]]) -> list[Overpass]:
        with_a_choice = (window for window in windows if len(window) > 1)
        return [date for date in map(self._next_to_look_at, with_a_choice) if date]

    def _next_to_look_at(self, window: Sequence[Overpass]) -> Overpass | None:
        for date in window:
            if date in self._cloud:
                if self._cloud[date] < self._recipe.max_clear_cloud:
                    return None
            elif date not in self._dropped and date.level("l2a"):
                return date
        return None

    async def _add(self, planned: Sequence[Overpass], read: Callable[[Overpass], Awaitable[PreparedFrame]]) -> None:
        unread = [overpass for overpass in planned if overpass not in self._slots]
        async with aclosing(self._usable(unread, read, self._ahead)) as frames:
            async for overpass, frame in frames:
                self._slots[overpass] = await asyncio.to_thread(self._assembler.add, frame)
                if (share := frame.encoded.facts.scl_cloud) is not None:
                    self._cloud[overpass] = share

    async def _usable(
        self, overpasses: Iterable[Overpass], read: Callable[[Overpass], Awaitable[T]], ahead: int
    ) -> AsyncGenerator[tuple[Overpass, T], None]:
        """What `read` gives for each overpass. Those that cannot be used are noted as dropped."""

        async def attempt(overpass: Overpass) -> tuple[Overpass, T | LeftOut]:
            try:
                return overpass, await read(overpass)
            except SourceLostError as error:
                return overpass, LeftOut(overpass.first.id, Reason.FILE_LOST, str(error))
            except UnusableError as error:
                return overpass, error.left_out(overpass.first.id)

        async with aclosing(_in_order(map(attempt, overpasses), ahead)) as results:
            async for overpass, result in results:
                if isinstance(result, LeftOut):
                    self._dropped[overpass] = result
                else:
                    yield overpass, result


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
            future.add_done_callback(runtime.mark_failure_as_seen)
