"""Gives one site all the files of a benchmark that it lacks, on a worker."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sen12builder.bands import DAY_S, RADAR_NO_DATA
from sen12builder.catalog.reasons import LeftOut, Reason
from sen12builder.errors import Sen12Error, SourceLostError
from sen12builder.grid import Grid, transformer
from sen12builder.masks.masker import Masker
from sen12builder.pipeline.update import Outcome
from sen12builder.recipe import EARLIEST_DAY, LATEST_DAY
from sen12builder.sites.site import Site
from sen12builder.sources.assembly import PreparedFrame, SiteAssembler, assembling
from sen12builder.sources.benchmarks.benchmark import Benchmark, SourceFile, SourceSite
from sen12builder.sources.benchmarks.files import read_optical, read_radar
from sen12builder.storage.location import Location, explained
from sen12builder.store.frames import Acquisition, OpticalFrame, RadarFrame, Timeline
from sen12builder.store.layers import AXES, Axis
from sen12builder.store.manifest import Manifest
from sen12builder.store.reader import SiteReader
from sen12builder.store.salvage import Wreck
from sen12builder.store.state import Days, SiteState
from sen12builder.store.unbuilt import SHORTFALLS, read_note, remove_notes
from sen12builder.support import runtime
from sen12builder.support.quota import Quota
from sen12builder.support.wording import counted

FILES_AT_ONCE = 4
# No catalog will ever be searched for an imported site.
_ALL_DAYS = Days(EARLIEST_DAY, LATEST_DAY)


@dataclass(frozen=True)
class ImportJob:
    """What all the sites of an import share."""

    benchmark: Benchmark
    location: Location
    manifest: Manifest
    masker: Masker


def new_files(source: SourceSite, stored: SiteReader | None, axis: Axis) -> list[SourceFile]:
    """Those that the site does not hold, in time order. Of two copies of a file, the first counts."""
    held = {frame.items for frame in stored.acquisitions(axis)} if stored else set()
    by_name = {file.name: file for file in reversed(source.files[axis]) if file.name not in held}
    return sorted(by_name.values(), key=lambda file: (file.time, file.order))


async def import_site(job: ImportJob, source: SourceSite, _: Quota) -> Outcome:
    """A file that cannot be read is left out and noted, and the next run tries it again."""
    with explained(job.location), ExitStack() as stack:
        stored, wreck = await asyncio.to_thread(_stored_or_wreck, job.location, source.id)
        grid = stored.site.grid if stored else await runtime.compute(_grid_of, job.benchmark, source)
        site = Site(source.id, grid, source.id, source.split, source.properties)
        opening = assembling(job.location, site, job.manifest.recipe, job.masker, stored)
        assembler = await runtime.uninterrupted(stack.enter_context, opening)
        series = _Series(job.benchmark, assembler)
        for axis in AXES:
            await series.read(axis, new_files(source, stored, axis))
        series.require_enough(wreck)
        timeline = series.timeline()
        await assembler.revisit(timeline)
        if wreck:
            await runtime.compute(assembler.writer.add_all_static, wreck.intact_layers(job.manifest.layers))
        record = await runtime.compute(
            assembler.finish,
            timeline,
            SiteState(_ALL_DAYS, len(series.lost)),
            left_out=[entry.to_json() for entry in series.lost],
            replaced_times=series.times_in(wreck) if wreck else None,
        )
        await runtime.uninterrupted(assembler.writer.publish, record, replacing=wreck.record.digest if wreck else None)
        await asyncio.to_thread(remove_notes, job.location, site.id, *SHORTFALLS)
    if stored is None:
        return Outcome("built", f"{len(timeline.optical)} optical, {len(timeline.radar)} radar", len(series.lost))
    return Outcome("unchanged" if record.digest == stored.record.digest else "updated", frames_lost=len(series.lost))


def _stored_or_wreck(location: Location, site: str) -> tuple[SiteReader | None, Wreck | None]:
    if note := read_note(location, "damaged", site):
        return None, Wreck.of(location, note.site)
    return SiteReader.find(location, site), None


def _grid_of(benchmark: Benchmark, source: SourceSite) -> Grid:
    """That of the first optical file that can be read."""
    faults = []
    for file in new_files(source, None, "time"):
        try:
            return read_optical(file.path, crop_px=benchmark.crop_px)[1]
        except SourceLostError as error:
            faults.append(error)
    raise Sen12Error(f"{faults[0]}. Download it again.")


@dataclass
class _Series:
    """A site's frames by their slots in the writer: those that were stored, and those that are read."""

    benchmark: Benchmark
    assembler: SiteAssembler
    lost: list[LeftOut] = field(default_factory=list)
    frames: dict[Axis, list[Acquisition]] = field(default_factory=dict)

    async def read(self, axis: Axis, files: Sequence[SourceFile]) -> None:
        stored = self.assembler.writer.stored
        frames = self.frames[axis] = list(stored.acquisitions(axis)) if stored else []
        taken = {frame.time for frame in frames}
        wanted = []
        for file in files:
            # Frames go by their times, so a second one of a day is a second later.
            time = next(time for time in range(file.time, file.time + DAY_S) if time not in taken)
            taken.add(time)
            wanted.append((file, Acquisition(time, items=file.name)))
        for first in range(0, len(wanted), FILES_AT_ONCE):
            some = wanted[first : first + FILES_AT_ONCE]
            for prepared in await runtime.together(runtime.compute(self._prepared, axis, *one) for one in some):
                if isinstance(prepared, LeftOut):
                    self.lost.append(prepared)
                else:
                    await runtime.uninterrupted(self.assembler.add, prepared)
                    frames.append(prepared.encoded.facts.acquisition)

    def require_enough(self, wreck: Wreck | None) -> None:
        """An undated frame is known only by its position, so both must be there."""
        if len(self.frames["time"]) < (1 if self.benchmark.is_dated else 2):
            raise Sen12Error(f"{self.lost[0].detail}. Download it again.")
        for axis, layer in zip(AXES, ("s2", "s1"), strict=True):
            held = wreck.record.shards[layer].frame_count if wreck and layer in wreck.record.shards else 0
            if held > len(self.frames[axis]):
                raise Sen12Error(
                    f"It is damaged, and the copy lacks {counted(held - len(self.frames[axis]), 'file')} of those "
                    "that it was made from. Download them, or take the site out with sen12builder remove."
                )

    def timeline(self) -> Timeline:
        optical, radar = (np.argsort([frame.time for frame in self.frames[axis]]).tolist() for axis in AXES)
        dates = [self.frames["time"][slot] for slot in optical]
        passes = [self.frames["s1_time"][slot] for slot in radar]
        return Timeline(optical, radar, self.benchmark.partners(dates, passes))

    def times_in(self, wreck: Wreck) -> dict[Axis, list[int]]:
        """Those of a damaged site's frames, which a user's own variables follow."""
        for axis in AXES:
            wreck.identify(axis, self.frames[axis])
        return {axis: [frame.time for frame in wreck.acquisitions(axis)] for axis in AXES}

    def _prepared(self, axis: Axis, file: SourceFile, taken: Acquisition) -> PreparedFrame | LeftOut:
        site_grid = self.assembler.writer.site.grid
        read = read_optical if axis == "time" else read_radar
        try:
            pixels, grid = read(file.path, crop_px=self.benchmark.crop_px, side=site_grid.width)
            if not _has_centre_in(grid, site_grid):
                raise SourceLostError(f"{file.path} shows another place than the first optical file of its patch")
            if axis == "s1_time":
                return self.assembler.prepare_radar(RadarFrame(taken, pixels, (pixels != RADAR_NO_DATA).all(0)))
            published = self.benchmark.published_mask(file, pixels)
        except SourceLostError as error:
            # A dataset may be shared, and should not tell where the copy lay.
            above = str(Path(file.path).parents[1])
            return LeftOut(file.name, Reason.FILE_LOST, str(error).replace(above, "..."))
        return self.assembler.prepare_optical(OpticalFrame(taken, pixels, pixels.min(0) > 0, published_mask=published))


def _has_centre_in(grid: Grid, other: Grid) -> bool:
    """The repositories stack a patch's files pixel on pixel, so only another place altogether is refused."""
    x, y = grid.x.mean(), grid.y.mean()
    if grid.epsg != other.epsg:
        x, y = transformer(grid.epsg, other.epsg).transform(x, y)
    left, bottom, right, top = other.bounds
    return bool(left < x < right and bottom < y < top)
