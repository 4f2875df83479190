"""What each cell's clear ground looks like on a date, so that samples can pair dates that belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array, Mask, Scl
from sen12builder.store.cells import cell_areas, cell_px

# One pixel in sixteen gives a cell's means.
STRIDE = 4
UNSEEN = -1
# So much of a cell must be clear to tell its snow, and so much to tell its colour.
SEEN_FOR_SNOW = 0.25
SEEN_FOR_COLOUR = 0.75
# The test of Hall, Riggs and Salomonson for MODIS. Water has the same index, but is dark.
SNOW_INDEX = 0.4
SNOW_LEAST_GREEN = 0.1 * REFLECTANCE_SCALE
SNOW_LEAST_NIR = 0.11 * REFLECTANCE_SCALE
COLOUR_COLUMNS = ("cells_red", "cells_nir")
GROUND_COLUMNS = ("snow_percent", *COLOUR_COLUMNS)
"""Those of a site's record."""


@dataclass(frozen=True)
class GroundSample:
    """A few of a date's pixels, which are kept until its mask is known."""

    snow: Array
    red: Array
    nir: Array

    @classmethod
    def of(cls, pixels: Array, bands: Sequence[str], scl: Array | None) -> Self:
        """From (band, y, x) reflectance x 10000. Without the shortwave infrared, only `scl` tells snow."""
        by_band = dict(zip(bands, _sampled(pixels), strict=True))
        nothing = np.zeros_like(_sampled(pixels[0]))
        red, nir = (by_band.get(band, nothing).copy() for band in ("B04", "B08"))
        snow = nothing > 0 if scl is None else _sampled(scl) == int(Scl.SNOW)
        if "B03" in by_band and "B11" in by_band:
            green, swir = by_band["B03"].astype(np.float32), by_band["B11"]
            is_bright = (green > SNOW_LEAST_GREEN) & (nir > SNOW_LEAST_NIR)
            snow |= is_bright & (green - swir > SNOW_INDEX * (green + swir))
        return cls(snow, red, nir)

    def cells(self, mask: Array) -> dict[str, list[int]]:
        """The `GROUND_COLUMNS`. Where too little is clear, snow is `UNSEEN` and a colour is 0."""
        starts = np.arange(0, len(self.snow), cell_px(len(mask)) // STRIDE)

        def sums(values: Array) -> Array:
            return np.add.reduceat(np.add.reduceat(values, starts, 0, np.int64), starts, 1).ravel()

        clear = _sampled(mask) == int(Mask.CLEAR)
        clear_count = sums(clear)
        seen = clear_count / sums(np.ones_like(clear))

        def means(values: Array) -> Array:
            return np.asarray(np.rint(sums(values * clear) / clear_count.clip(1)), int)

        snow = np.where(seen >= SEEN_FOR_SNOW, means(self.snow * 100), UNSEEN)
        red, nir = (means(band) * (seen >= SEEN_FOR_COLOUR) for band in (self.red, self.nir))
        return dict(zip(GROUND_COLUMNS, (snow.tolist(), red.tolist(), nir.tolist()), strict=True))


def snow_counts(percent: Sequence[Sequence[int]], times: Sequence[int], size: int) -> Array:
    """(date, cell) pixels of snow. What a date did not see lies on a line between the dates that did."""
    shares = np.array(percent, float)
    if shares.max() <= 0:
        return np.zeros(shares.shape, np.uint16)
    for cell in shares.T:
        seen = cell != UNSEEN
        cell[:] = np.interp(times, np.compress(seen, times), cell[seen]) if seen.any() else 0
    return np.asarray(np.rint(shares / 100 * cell_areas(size)), np.uint16)


def _sampled(image: Array) -> Array:
    return image[..., ::STRIDE, ::STRIDE]
