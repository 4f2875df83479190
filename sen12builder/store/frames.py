"""Frames as the writer takes them and the reader gives them, whatever their source."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import Array
from sen12builder.imaging import validity
from sen12builder.store import statistics
from sen12builder.store.cells import count_cells
from sen12builder.store.layers import LAYERS, Axis, Layer
from sen12builder.store.shards import CHUNK_PX, Chunk, encode

NO_PARTNER = -1


@dataclass(frozen=True)
class Acquisition:
    """When and by what a frame was taken.

    `time` is in POSIX seconds, and negative without a date. `orbit` is the relative one, and the sun's angles are
    in degrees. `items` names the products that gave its pixels, with spaces between.
    """

    time: int
    platform: str = ""
    orbit: int = -1
    orbit_state: str = ""
    items: str = ""
    sun_azimuth: float | None = None
    sun_zenith: float | None = None


@dataclass(frozen=True)
class EncodedImage:
    """One frame of one layer, compressed."""

    shape: tuple[int, ...]
    chunks: list[Chunk]
    chunk_px: int

    @classmethod
    def of(cls, layer: Layer, image: Array, chunk_px: int) -> "EncodedImage":
        """Compress an image of a layer."""
        if image.dtype != layer.dtype:
            raise TypeError(f"The layer {layer.name} holds {layer.dtype}, not {image.dtype}.")
        return cls(image.shape, encode(image, chunk_px), chunk_px)


@dataclass(frozen=True)
class FrameFacts:
    """What the indexes need to know of a frame. `percentiles` and `absent_cells` are radar's.

    A stored frame has no `moments` of its own, because its site keeps only their sum.
    """

    acquisition: Acquisition
    moments: Array | None = None
    scl_cloud: float | None = None
    percentiles: Sequence[int] = ()
    absent_cells: Sequence[int] = ()
    published_cover: float | None = None


@dataclass(frozen=True)
class EncodedFrame:
    """A frame that is ready to be written. Encoding is the costly step, and any thread may do it."""

    axis: Axis
    facts: FrameFacts
    images: Mapping[str, EncodedImage]


@dataclass(frozen=True)
class OpticalFrame:
    """One date: (band, y, x) `pixels` as the layer `s2` holds them, which are `valid` where all have data."""

    acquisition: Acquisition
    pixels: Array
    valid: Array
    scl: Array | None = None
    context: Array | None = None
    published_mask: Array | None = None

    @functools.cached_property
    def measured(self) -> Array:
        """Where it is valid, and no band is saturated."""
        return validity.unclipped(self.pixels, self.valid)

    @property
    def scl_cloud(self) -> float | None:
        """The share that SCL calls hidden or that was not measured, if it has an SCL."""
        return None if self.scl is None else validity.hidden_share(self.scl, self.measured)

    def encoded(self, chunk_px: int = CHUNK_PX) -> EncodedFrame:
        """Compress it, and sum it up."""
        scl = np.zeros(self.valid.shape, np.uint8) if self.scl is None else self.scl
        moments = statistics.moments(self.pixels, self.measured)
        cover = None if self.published_mask is None else float(np.mean(self.published_mask != 0))
        facts = FrameFacts(self.acquisition, moments, self.scl_cloud, published_cover=cover)
        images = _encoded(chunk_px, s2=self.pixels, scl=scl, context=self.context, published_mask=self.published_mask)
        return EncodedFrame("time", facts, images)


@dataclass(frozen=True)
class RadarFrame:
    """One pass: (2, y, x) `pixels` as the layer `s1` holds them, with the flags of `s1_terrain` if it has any."""

    acquisition: Acquisition
    pixels: Array
    valid: Array
    terrain: Array | None = None

    def facts(self) -> FrameFacts:
        """Sum it up."""
        return FrameFacts(
            self.acquisition,
            statistics.radar_moments(self.pixels, self.valid),
            percentiles=statistics.radar_percentiles(self.pixels, self.valid),
            absent_cells=count_cells(~self.valid),
        )

    def encoded(self, chunk_px: int = CHUNK_PX) -> EncodedFrame:
        """Compress it, and sum it up."""
        return EncodedFrame("s1_time", self.facts(), _encoded(chunk_px, s1=self.pixels, s1_terrain=self.terrain))


@dataclass(frozen=True)
class Timeline:
    """The frames that a site keeps, as the writer's slots in time order.

    `partners` has, for each optical date, the position of its pass in `radar`, or `NO_PARTNER`.
    """

    optical: Sequence[int]
    radar: Sequence[int]
    partners: Sequence[int]

    def slots(self, axis: Axis) -> Sequence[int]:
        """Those along one axis."""
        return self.optical if axis == "time" else self.radar


def _encoded(chunk_px: int, **images: Array | None) -> dict[str, EncodedImage]:
    present = {name: image for name, image in images.items() if image is not None}
    return {name: EncodedImage.of(LAYERS[name], image, chunk_px) for name, image in present.items()}
