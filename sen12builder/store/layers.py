"""What every site consists of: one row for each image variable. `added.py` has those that users add."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from sen12builder.bands import (
    CLOUD_AND_SHADOW,
    CONTEXT_BANDS,
    DB_SCALE,
    MASK_CLASSES,
    POLARISATIONS,
    RADAR_NO_DATA,
    REFLECTANCE_SCALE,
    Array,
    Mask,
)

Axis = Literal["time", "s1_time"]
"""Optical dates, or radar passes."""
AXES: tuple[Axis, ...] = ("time", "s1_time")


class Category(NamedTuple):
    """A value of a layer of classes. `colour` is red, green, blue and opacity."""

    value: int
    name: str
    colour: tuple[int, int, int, int]


@dataclass(frozen=True, kw_only=True)
class Layer:
    """An image variable of a site, over (`axis`, `channels`, y, x). Without an axis it is static.

    Attributes:
        name: Its name in Zarr and xarray.
        axis: The dimension of its frames.
        dtype: The stored type.
        no_data: The stored value of a pixel that is absent.
        channels: The dimension of its channels, if it has several.
        labels: The names of those channels. By default they are the recipe's optical bands.
        plane: Its last two dimensions. Only (y, x) lies on the site's grid.
        scale: What a stored value is multiplied by to give `unit`.
        categorical: Whether its values are classes, which are never interpolated or scaled.
        classes: What they stand for, as far as that is known.
        attributes: What Zarr readers are told. With a `_FillValue`, xarray gives floats.
        derived: Whether the masker makes it, and so can make it again with no download.
        served: Whether it is exported, and the loader can read it by the site index alone. Every site must have it.
        bytes_per_pixel: The usual size on disk of a real frame, for estimates.
    """

    name: str
    axis: Axis | None
    dtype: str
    no_data: float = 0
    channels: str | None = None
    labels: tuple[str, ...] | None = None
    plane: tuple[str, str] = ("y", "x")
    scale: float = 1
    unit: str = ""
    categorical: bool = False
    classes: tuple[Category, ...] = field(default=(), repr=False)
    attributes: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    derived: bool = False
    served: bool = False
    bytes_per_pixel: float = 0

    @property
    def dimensions(self) -> tuple[str, ...]:
        """The names of all its dimensions."""
        return tuple(name for name in (self.axis, self.channels, *self.plane) if name)

    @property
    def on_site_grid(self) -> bool:
        """Whether its pixels are the site's own."""
        return self.plane == ("y", "x")

    def has_data(self, image: Array) -> Array:
        """Which pixels of an image are not absent."""
        return np.asarray(np.isfinite(image) & (image != self.no_data))

    def channel_names(self, bands: Sequence[str]) -> tuple[str, ...]:
        """The name of each channel in a dataset of `bands`. A layer of one channel gives its own name."""
        if self.channels is None:
            return (self.name,)
        return self.labels or tuple(bands)

    def frame_shape(self, bands: Sequence[str], size: int) -> tuple[int, ...]:
        """The shape of one frame, or of a window of it, that is `size` pixels wide."""
        if self.channels is None:
            return size, size
        return len(self.channel_names(bands)), size, size


_TABLE = (
    Layer(
        name="s2",
        axis="time",
        dtype="uint16",
        channels="band",
        scale=1 / REFLECTANCE_SCALE,
        attributes={"long_name": "reflectance x 10000; 0 is no data"},
        served=True,
        bytes_per_pixel=11.2,
    ),
    Layer(
        name="s1",
        axis="s1_time",
        dtype="int16",
        no_data=RADAR_NO_DATA,
        channels="pol",
        labels=POLARISATIONS,
        scale=1 / DB_SCALE,
        unit="dB",
        attributes={
            "long_name": "backscatter",
            "units": "dB",
            "scale_factor": 1 / DB_SCALE,
            "_FillValue": RADAR_NO_DATA,
        },
        served=True,
        bytes_per_pixel=3.4,
    ),
    Layer(
        name="mask",
        axis="time",
        dtype="uint8",
        no_data=int(Mask.NO_DATA),
        categorical=True,
        classes=tuple(Category(int(kind.value), kind.name, kind.colour) for kind in MASK_CLASSES),
        attributes={
            "flag_values": [int(kind.value) for kind in MASK_CLASSES],
            "flag_meanings": " ".join(kind.meaning for kind in MASK_CLASSES),
        },
        derived=True,
        served=True,
        bytes_per_pixel=0.05,
    ),
    Layer(
        name="clear_sky",
        axis="time",
        dtype="uint8",
        attributes={"long_name": "cautious probability of clear sky", "units": "percent"},
        derived=True,
        bytes_per_pixel=0.2,
    ),
    Layer(
        name="scl",
        axis="time",
        dtype="uint8",
        attributes={"long_name": "Sen2Cor scene classification"},
        bytes_per_pixel=0.05,
    ),
    Layer(
        name="published_mask",
        axis="time",
        dtype="uint8",
        no_data=int(Mask.NO_DATA),
        categorical=True,
        attributes={
            "long_name": "the mask of the benchmark that was imported",
            "flag_values": [int(Mask.CLEAR), int(Mask.THICK), int(Mask.SHADOW), CLOUD_AND_SHADOW],
            "flag_meanings": "clear cloud shadow cloud_and_shadow",
        },
    ),
    Layer(
        name="s1_terrain",
        axis="s1_time",
        dtype="uint8",
        attributes={"flag_masks": [1, 2], "flag_meanings": "layover radar_shadow"},
    ),
    Layer(
        name="context",
        axis="time",
        dtype="uint16",
        channels="context_band",
        labels=CONTEXT_BANDS,
        plane=("context_y", "context_x"),
        scale=1 / REFLECTANCE_SCALE,
        attributes={"long_name": "reflectance x 10000 of the site with its surroundings, for masking"},
        bytes_per_pixel=9.2,
    ),
)
LAYERS = {layer.name: layer for layer in _TABLE}
SERVED_LAYERS = tuple(layer for layer in _TABLE if layer.served)
DERIVED_LAYERS = tuple(layer for layer in _TABLE if layer.derived)
