"""What every source hands its frames to: it masks them, measures their shifts, and writes the site."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from sen12builder.bands import DAY_S, Array
from sen12builder.errors import SourceLostError
from sen12builder.imaging import registration
from sen12builder.imaging.registration import Shift, SiteShifts
from sen12builder.imaging.validity import hidden_by_scl, saturated
from sen12builder.masks.context import SiteMasker
from sen12builder.masks.masker import Date, Masker, Observation
from sen12builder.recipe import Recipe
from sen12builder.sites.site import Site
from sen12builder.sources.rework import NO_REWORK, Rework, masks_to_redo, shifts_to_redo
from sen12builder.storage.location import Location
from sen12builder.store.frames import EncodedFrame, OpticalFrame, RadarFrame, Timeline
from sen12builder.store.ground import GroundSample
from sen12builder.store.layers import AXES, Axis
from sen12builder.store.reader import SiteReader
from sen12builder.store.record import Record
from sen12builder.store.state import SiteState
from sen12builder.store.writer import SiteWriter, writing
from sen12builder.support import runtime
from sen12builder.support.spool import Spool

T = TypeVar("T")

SHIFT_BANDS = ("B04", "B08")
MAX_PIXELS_AT_ONCE = 2048**2
# Frames without dates must not pass for views of the same week.
UNDATED_DAYS_APART = 1000


@dataclass(frozen=True)
class Twin:
    """The same date at the other processing level, for a masker that cannot read the stored one."""

    bands: Mapping[str, Array]
    valid: Array


class Seen(NamedTuple):
    """What is kept of a date for its masks, and for what they say of its ground."""

    observation: Observation
    ground: GroundSample


@dataclass(frozen=True)
class PreparedFrame:
    """A frame after the work that needs no other: compressed, with its edges, and if optical, seen by the masker."""

    encoded: EncodedFrame
    edges: Array
    seen: Seen | None = None


class _BySlot(Generic[T]):
    """What is kept of each frame until the series is whole, on disk if it is much."""

    def __init__(self) -> None:
        self.spool = Spool[T]()
        self._positions: dict[int, int] = {}

    def put(self, slot: int, value: T) -> None:
        self._positions[slot] = self.spool.append(value)

    def close(self) -> None:
        self.spool.close()

    def in_order(self, slots: Sequence[int]) -> Sequence[T]:
        """Those of these slots. The others are given up."""
        self.spool.keep([self._positions[slot] for slot in slots])
        return self.spool


class SiteAssembler:
    """Many threads may `prepare_*` at once, and one at a time may `add` for each sensor.

    If its writer starts from a stored site, `revisit` comes between the last frame and `finish`.
    """

    def __init__(self, writer: SiteWriter, masker: Masker) -> None:
        self.writer = writer
        self._bands = writer.recipe.bands
        self._masker = masker
        self._site_masker = SiteMasker(masker, writer.site.grid.width, has_context=writer.recipe.has_context_bands)
        self._observations = _BySlot[Observation]()
        self._grounds = _BySlot[GroundSample]()
        self._edges = {axis: _BySlot[Array]() for axis in AXES}
        self._without_twin: set[int] = set()

    def prepare_optical(self, frame: OpticalFrame, twin: Twin | None = None) -> PreparedFrame:
        """Compress a date, and run the detector on it or on its `twin`."""
        encoded = frame.encoded(self.writer.chunk_px)
        return PreparedFrame(encoded, _optical_edges(frame, self._bands), self._observe(frame, twin))

    def prepare_radar(self, frame: RadarFrame) -> PreparedFrame:
        """Compress a pass."""
        return PreparedFrame(frame.encoded(self.writer.chunk_px), registration.radar_edges(frame.pixels, frame.valid))

    def add(self, prepared: PreparedFrame) -> int:
        """Write a frame, and return its slot for the timeline."""
        slot = self.writer.add(prepared.encoded)
        self._edges[prepared.encoded.axis].put(slot, prepared.edges)
        if prepared.seen is not None:
            self._keep_seen(slot, prepared.seen)
        return slot

    async def revisit(self, timeline: Timeline, twin_of: Callable[[int], Awaitable[Twin | None]] | None = None) -> None:
        """Read the stored frames that the new masks and shifts depend on. `twin_of` gives a stored date's twin.

        A date whose twin is lost keeps its masks, and has no say in those of others.
        """
        stored = self.writer.stored
        if stored is None:
            return

        async def seen(slot: int) -> Seen | None:
            try:
                twin = await twin_of(slot) if twin_of else None
            except SourceLostError:
                self._without_twin.add(slot)
                return None
            return await runtime.compute(lambda: self._observe(stored.optical(slot), twin))

        async def optical_edges(slot: int) -> Array:
            return await runtime.compute(lambda: _optical_edges(stored.optical(slot), self._bands))

        async def radar_edges(slot: int) -> Array:
            frame = await runtime.compute(stored.radar, slot)
            return await runtime.compute(registration.radar_edges, frame.pixels, frame.valid)

        slots = self._stored_slots(timeline, "time", self._masks_to_redo(timeline))
        await self._fill(self._keep_seen, slots, seen)
        for axis, edges in zip(AXES, (optical_edges, radar_edges), strict=True):
            slots = self._stored_slots(timeline, axis, self._shifts_to_redo(timeline, axis))
            await self._fill(self._edges[axis].put, slots, edges)

    def finish(
        self,
        timeline: Timeline,
        state: SiteState,
        *,
        left_out: Sequence[Mapping[str, str]] = (),
        sources: bytes | None = None,
        replaced_times: Mapping[Axis, Sequence[int]] | None = None,
    ) -> Record:
        """Do the work that needs the whole series, and pass the rest on to the writer's own `finish`."""
        self._write_masks(timeline)
        return self.writer.finish(
            timeline,
            self._measure_shifts(timeline),
            self._masker.version,
            state,
            left_out=left_out,
            sources=sources,
            replaced_times=replaced_times,
        )

    def close(self) -> None:
        """Give up what was kept of the frames."""
        self._observations.close()
        self._grounds.close()
        for edges in self._edges.values():
            edges.close()

    def _observe(self, frame: OpticalFrame, twin: Twin | None) -> Seen:
        date = _date_to_mask(frame, self._bands)
        if twin:
            date = replace(date, bands=twin.bands, valid=frame.valid & twin.valid)
        ground = GroundSample.of(frame.pixels, self._bands, frame.scl)
        return Seen(self._site_masker.observe(date, frame.context), ground)

    def _keep_seen(self, slot: int, seen: Seen) -> None:
        self._observations.put(slot, seen.observation)
        self._grounds.put(slot, seen.ground)

    async def _fill(
        self, keep: Callable[[int, T], None], slots: Sequence[int], make: Callable[[int], Awaitable[T | None]]
    ) -> None:
        frames_in_memory = MAX_PIXELS_AT_ONCE // self.writer.site.grid.width**2
        at_once = min(max(frames_in_memory, 1), 2 * runtime.cores())
        for first in range(0, len(slots), at_once):
            some = slots[first : first + at_once]
            for slot, value in zip(some, await runtime.together(map(make, some)), strict=True):
                if value is not None:
                    keep(slot, value)

    def _is_new(self, timeline: Timeline, axis: Axis) -> list[bool]:
        return [not self.writer.is_stored(axis, slot) for slot in timeline.slots(axis)]

    def _stored_slots(self, timeline: Timeline, axis: Axis, rework: Rework) -> list[int]:
        slots = (timeline.slots(axis)[position] for position in rework.needed)
        return [slot for slot in slots if self.writer.is_stored(axis, slot)]

    def _masks_to_redo(self, timeline: Timeline) -> Rework:
        stored = self.writer.stored
        if stored is None or stored.record.site["mask_version"] != self._masker.version:
            return Rework.of_all(len(timeline.optical))
        days = [self.writer.time_of("time", slot) / DAY_S for slot in timeline.optical]
        rework = masks_to_redo(days, self._is_new(timeline, "time"), self._masker.reach_days)
        if "snow_percent" not in stored.record.frames:
            rework = Rework.of_all(len(timeline.optical))
        return rework.without(
            {position for position, slot in enumerate(timeline.optical) if slot in self._without_twin}
        )

    def _shifts_to_redo(self, timeline: Timeline, axis: Axis) -> Rework:
        """Both sensors are needed for the shift between them, even if only one has a new frame."""
        if not any(any(self._is_new(timeline, either)) for either in AXES):
            return NO_REWORK
        return shifts_to_redo(self._is_new(timeline, axis))

    def _write_masks(self, timeline: Timeline) -> None:
        rework = self._masks_to_redo(timeline)
        slots = [timeline.optical[position] for position in rework.needed]
        judged = zip(
            self._site_masker.finish(self._observations.in_order(slots)), self._grounds.in_order(slots), strict=True
        )
        needed = set(rework.needed)
        for position, slot in enumerate(timeline.optical):
            masks, ground = next(judged) if position in needed else (None, None)
            if masks and ground and position in rework.redone:
                self.writer.add_masks(slot, *masks, ground)
            else:
                self.writer.keep_masks(slot)

    def _measure_shifts(self, timeline: Timeline) -> SiteShifts:
        stored = self.writer.stored
        dates, passes = (self._shifts_to_redo(timeline, axis) for axis in AXES)
        if stored and not dates.needed:
            return stored.shifts
        measured = registration.measure_site(
            self._edges["time"].in_order([timeline.optical[position] for position in dates.needed]),
            self._edges["s1_time"].in_order([timeline.radar[position] for position in passes.needed]),
        )
        if stored is None:
            return measured
        return SiteShifts(
            _updated(stored.shifts.optical, timeline.optical, dates, measured.optical),
            _updated(stored.shifts.radar, timeline.radar, passes, measured.radar),
            measured.between,
        )


@contextmanager
def assembling(
    location: Location, site: Site, recipe: Recipe, masker: Masker, stored: SiteReader | None = None
) -> Iterator[SiteAssembler]:
    """An assembler for one site of a dataset, which starts from the `stored` one if there is one."""
    with writing(location, site, recipe, stored) as writer, closing(SiteAssembler(writer, masker)) as assembler:
        yield assembler


def _updated(stored: Sequence[Shift], slots: Sequence[int], rework: Rework, measured: Sequence[Shift]) -> list[Shift]:
    by_position = dict(zip(rework.needed, measured, strict=True))
    return [by_position[position] if position in rework.redone else stored[slot] for position, slot in enumerate(slots)]


def _date_to_mask(frame: OpticalFrame, bands: Sequence[str]) -> Date:
    """A frame of `bands` as a masker takes it."""
    azimuth = frame.acquisition.sun_azimuth
    zenith = frame.acquisition.sun_zenith
    sun = None
    if azimuth is not None and zenith is not None:
        # Rounded as they are stored, so that masking again gives the same.
        sun = float(np.float32(azimuth)), float(np.float32(zenith))
    by_band = dict(zip(bands, frame.pixels, strict=True))
    time = frame.acquisition.time
    day = time / DAY_S if time >= 0 else time * UNDATED_DAYS_APART
    return Date(by_band, frame.valid, day, frame.scl, sun, saturated(frame.pixels))


def _optical_edges(frame: OpticalFrame, bands: Sequence[str]) -> Array:
    # By SCL and not by the masks, so that masking again changes no shift.
    usable = registration.middle(frame.measured)
    if frame.scl is not None:
        usable = usable & ~hidden_by_scl(registration.middle(frame.scl))
    numbers = [bands.index(band) for band in SHIFT_BANDS if band in bands] or [0]
    return registration.optical_edges([frame.pixels[number] for number in numbers], usable)
