"""What every source hands its frames to: it masks them, measures their shifts, and writes the site."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from sen12builder.bands import DAY_S, Array
from sen12builder.imaging import registration
from sen12builder.masks.context import SiteMasker
from sen12builder.masks.masker import Date, Masker, Observation
from sen12builder.recipe import Recipe
from sen12builder.sites.site import Site
from sen12builder.storage.location import Location
from sen12builder.store.frames import EncodedFrame, OpticalFrame, RadarFrame, Timeline
from sen12builder.store.layers import Axis
from sen12builder.store.record import Record
from sen12builder.store.statistics import hidden_by_scl
from sen12builder.store.writer import SiteWriter, writing
from sen12builder.support.spool import Spool

SHIFT_BANDS = ("B04", "B08")


@dataclass(frozen=True)
class Twin:
    """The same date at the other processing level, for a masker that cannot read the stored one."""

    bands: Mapping[str, Array]
    valid: Array


@dataclass(frozen=True)
class PreparedFrame:
    """A frame after the work that needs no other: compressed, with its edges, and if optical, seen by the masker."""

    encoded: EncodedFrame
    edges: Array
    observation: Observation | None = None


class SiteAssembler:
    """Many threads may `prepare_*` at once, and one at a time may `add` for each sensor."""

    def __init__(self, writer: SiteWriter, masker: Masker) -> None:
        self.writer = writer
        self._mask_version = masker.version
        self._masker = SiteMasker(masker, writer.site.grid.width)
        self._observations = Spool[Observation]()
        self._edges: dict[Axis, Spool[Array]] = {"time": Spool(), "s1_time": Spool()}

    def prepare_optical(self, frame: OpticalFrame, twin: Twin | None = None) -> PreparedFrame:
        """Compress a date, and run the detector on it or on its `twin`."""
        bands = self.writer.recipe.bands
        date = date_to_mask(frame, bands)
        if twin:
            date = replace(date, bands=twin.bands, valid=frame.valid & twin.valid)
        return PreparedFrame(frame.encoded(), _optical_edges(frame, bands), self._masker.observe(date, frame.context))

    def prepare_radar(self, frame: RadarFrame) -> PreparedFrame:
        """Compress a pass."""
        return PreparedFrame(frame.encoded(), registration.radar_edges(frame.pixels, frame.valid))

    def add(self, prepared: PreparedFrame) -> int:
        """Write a frame, and return its slot for the timeline."""
        if prepared.observation is not None:
            self._observations.append(prepared.observation)
        self._edges[prepared.encoded.axis].append(prepared.edges)
        return self.writer.add(prepared.encoded)

    def finish(
        self, timeline: Timeline, *, left_out: Sequence[Mapping[str, str]] = (), sources: bytes | None = None
    ) -> Record:
        """Do the work that needs the whole series. The site is then ready for its writer to publish."""
        self._observations.keep(timeline.optical)
        for mask, clear_sky in self._masker.finish(self._observations):
            self.writer.masks.add(mask, clear_sky)
        for axis, edges in self._edges.items():
            edges.keep(timeline.slots(axis))
        shifts = registration.measure_site(self._edges["time"], self._edges["s1_time"])
        return self.writer.finish(timeline, shifts, self._mask_version, left_out=left_out, sources=sources)

    def close(self) -> None:
        """Give up what was kept of the frames."""
        self._observations.close()
        for edges in self._edges.values():
            edges.close()


@contextmanager
def assembling(location: Location, site: Site, recipe: Recipe, masker: Masker) -> Iterator[SiteAssembler]:
    """An assembler for one site of a dataset."""
    with writing(location, site, recipe) as writer, closing(SiteAssembler(writer, masker)) as assembler:
        yield assembler


def date_to_mask(frame: OpticalFrame, bands: Sequence[str]) -> Date:
    """A frame of `bands` as a masker takes it."""
    azimuth = frame.acquisition.sun_azimuth
    zenith = frame.acquisition.sun_zenith
    sun = None
    if azimuth is not None and zenith is not None:
        # Rounded as they are stored, so that masking again gives the same.
        sun = float(np.float32(azimuth)), float(np.float32(zenith))
    by_band = dict(zip(bands, frame.pixels, strict=True))
    return Date(by_band, frame.valid, frame.acquisition.time / DAY_S, frame.scl, sun)


def _optical_edges(frame: OpticalFrame, bands: Sequence[str]) -> Array:
    # By SCL and not by the masks, so that masking again changes no shift.
    usable = registration.middle(frame.valid)
    if frame.scl is not None:
        usable = usable & ~hidden_by_scl(registration.middle(frame.scl))
    return registration.optical_edges([frame.pixels[bands.index(band)] for band in SHIFT_BANDS], usable)
