"""Reads one overpass as a frame of a site, or says why it cannot be one."""

from collections.abc import Mapping, Sequence

import numpy as np

from sen12builder.bands import CONTEXT_BANDS, Array
from sen12builder.catalog.reasons import Reason, UnusableError
from sen12builder.catalog.scene import Overpass, Scene
from sen12builder.grd.reading import GrdReader
from sen12builder.imaging import validity
from sen12builder.masks.context import context_margin, stored_context
from sen12builder.read.frames import Frame, Reader
from sen12builder.sources.assembly import PreparedFrame, SiteAssembler, Twin
from sen12builder.sources.stac.source import StacSource
from sen12builder.store.frames import Acquisition, OpticalFrame, RadarFrame
from sen12builder.support import runtime

MAX_SHARE_WITHOUT_TWIN = 0.01


class FrameReader:
    """Fetches the frames of one site, and has its assembler prepare them."""

    def __init__(self, source: StacSource, reader: Reader, assembler: SiteAssembler, terrain: Sequence[Scene]) -> None:
        self._source = source
        self._recipe = source.recipe
        self._reader = reader
        self._assembler = assembler
        self._grid = assembler.writer.site.grid
        self._grd = None
        if source.geoid:
            self._grd = GrdReader(reader, self._grid, terrain, source.geoid, source.recipe.backscatter)

    async def cloud_share(self, overpass: Overpass) -> float:
        """The share of the site that SCL calls hidden. SCL is a two-hundredth of a date's bytes."""
        frame = await self._reader.optical(overpass.level("l2a"), ["SCL"], self._grid)
        return await runtime.compute(validity.hidden_share, frame.pixels[0])

    async def optical(self, overpass: Overpass) -> PreparedFrame:
        """A date, with all that its masking needs."""
        read = self._reader.optical
        bands = self._recipe.bands
        if self._recipe.product == "l2a":
            reads = {"own": read(overpass.scenes, [*bands, "SCL"], self._grid)}
        else:
            reads = {"own": read(overpass.scenes, bands, self._grid)}
            if overpass.twins:
                reads["scl"] = read(overpass.twins, ["SCL"], self._grid)
        if self._source.reads_l1c_twins:
            reads["twin"] = read(overpass.twins, self._source.masker.bands, self._grid)
        if self._recipe.has_context_bands and (margin := context_margin(self._grid.width)):
            layers = [*CONTEXT_BANDS, "SCL"] if self._recipe.product == "l2a" else CONTEXT_BANDS
            reads["context"] = read(overpass.scenes, layers, self._grid.padded(margin), margin)
        frames = dict(zip(reads, await runtime.together(reads.values()), strict=True))
        return await runtime.compute(self._prepare_optical, overpass, frames)

    async def twin(self, overpass: Overpass) -> Twin | None:
        """What the masker needs beside a stored date."""
        if not self._source.reads_l1c_twins:
            return None
        return self._as_twin(await self._reader.optical(overpass.twins, self._source.masker.bands, self._grid))

    async def radar(self, overpass: Overpass) -> PreparedFrame:
        """A pass, from ready-made RTC or from raw GRD."""
        if self._grd:
            frame = await self._grd.frame(overpass.scenes)
        else:
            frame = await self._reader.radar(overpass.scenes, self._grid)
        return await runtime.compute(self._prepare_radar, overpass, frame)

    def _prepare_optical(self, overpass: Overpass, frames: Mapping[str, Frame]) -> PreparedFrame:
        own = frames["own"]
        twin = frames.get("twin")
        context = frames.get("context")
        scl = self._scl(frames)
        pixels = own.pixels[: len(self._recipe.bands)]
        valid = own.valid
        if "scl" in frames:
            valid = validity.settle_optical(pixels, self._recipe.bands, scl, is_l2a=False)
        self._require_coverage(valid)
        if twin and (valid & ~twin.valid).mean() > MAX_SHARE_WITHOUT_TWIN:
            raise UnusableError(Reason.NO_L1C_TWIN, "the twin does not cover the frame")
        if scl is None and self._source.masker.detector is None:
            raise UnusableError(Reason.NO_L2A_TWIN, "the masker scl needs one")
        frame = OpticalFrame(
            acquisition_of(overpass, own.sources),
            pixels,
            valid,
            scl=scl,
            context=stored_context(context.pixels[: len(CONTEXT_BANDS)]) if context else None,
        )
        return self._assembler.prepare_optical(frame, self._as_twin(twin) if twin else None)

    def _as_twin(self, frame: Frame) -> Twin:
        return Twin(dict(zip(self._source.masker.bands, frame.pixels, strict=True)), frame.valid)

    def _scl(self, frames: Mapping[str, Frame]) -> Array | None:
        """L2A is read with its SCL as a last band. L1C has that of its twin, if any."""
        holder = frames["own"] if self._recipe.product == "l2a" else frames.get("scl")
        return holder.pixels[-1].astype(np.uint8) if holder else None

    def _prepare_radar(self, overpass: Overpass, frame: Frame) -> PreparedFrame:
        self._require_coverage(frame.valid)
        terrain = frame.pixels[2].astype(np.uint8) if self._grd else None
        radar = RadarFrame(acquisition_of(overpass, frame.sources), frame.pixels[:2], frame.valid, terrain)
        return self._assembler.prepare_radar(radar)

    def _require_coverage(self, valid: Array) -> None:
        coverage = np.count_nonzero(valid) / valid.size
        if coverage < self._recipe.min_coverage or not coverage:
            raise UnusableError(Reason.LOW_COVERAGE, f"{coverage:.0%} by its pixels")


def acquisition_of(overpass: Overpass, sources: Sequence[Scene]) -> Acquisition:
    """That of a frame whose pixels come from these `sources`."""
    scene = overpass.first
    return Acquisition(
        time=overpass.seconds,
        platform=scene.platform,
        orbit=scene.relative_orbit,
        orbit_state=scene.orbit_state,
        items=" ".join(source.id for source in sources),
        sun_azimuth=scene.sun_azimuth,
        sun_zenith=scene.sun_zenith,
    )
