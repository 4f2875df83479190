"""From a window of digital numbers to backscatter on the map. Arrays in, arrays out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import Array
from sen12builder.grd.annotation import Noise, Table
from sen12builder.grd.geometry import Geometry
from sen12builder.grd.terrain import View
from sen12builder.imaging.filters import box_mean
from sen12builder.imaging.resampling import Bilinear

CALIBRATION_TABLES = {"gamma0": "betaNought", "sigma0": "sigmaNought"}
# Taking the noise away leaves some pixels at or below zero. They are very dark, not absent.
LEAST_POWER = 1e-5
# Flat ground turns 1 to 1.8 cells of area to the radar. In shadow there is none, and only noise to divide.
LEAST_LIT_CELLS = 0.05
BORDER_PX, BORDER_NUMBER, BORDER_POWER = 500, 30, 0.5

Window = tuple[range, range]


@dataclass(frozen=True)
class Product:
    """A product's annotation, with VV before VH."""

    geometry: Geometry
    calibrations: Sequence[Table]
    noises: Sequence[Noise]


def window_under(view: View, shape: tuple[int, int]) -> Window | None:
    """The part of an image of `shape` that a block falls on."""
    rows, columns = (
        range(max(origin + math.floor(inner.min()) - 1, 0), min(origin + math.ceil(inner.max()) + 2, side))
        for inner, origin, side in zip(
            (view.lines[view.terrain.inner], view.pixels[view.terrain.inner]), view.origin, shape, strict=True
        )
    )
    return (rows, columns) if rows and columns else None


def calibrated(numbers: Sequence[Array], product: Product, window: Window) -> list[Array]:
    """float32 power without thermal noise, which may be negative; NaN where there is no data."""
    powers = [
        np.square(own, dtype=np.float32) - noise.over(*window)
        for own, noise in zip(numbers, product.noises, strict=True)
    ]
    absent = (
        (numbers[0] == 0) | (numbers[1] == 0)
        if not product.noises[0].is_legacy
        else _border(numbers[0], powers[0], product, window)
    )
    for power, calibration in zip(powers, product.calibrations, strict=True):
        power /= np.square(calibration.over(*window))
        power[absent] = np.nan
    return powers


def _border(numbers: Array, power: Array, product: Product, window: Window) -> Array:
    """Old products have faint junk along their edges, where later ones have zeros."""
    down, across = (
        np.minimum(own, side - 1 - np.array(own)) < BORDER_PX
        for own, side in zip(window, product.geometry.shape, strict=True)
    )
    return np.asarray(
        (numbers == 0) | ((down[:, None] | across) & ((numbers < BORDER_NUMBER) | (power < BORDER_POWER)))
    )


def geocoded(powers: Sequence[Array], view: View, window: Window, *, flatten: bool) -> Array:
    """float32 (2, y, x) linear power of the block, with 0 for no data. To `flatten`, `powers` are beta0."""
    inner = view.terrain.inner
    rows, columns = (view.lines - (window[0].start - view.origin[0]), view.pixels - (window[1].start - view.origin[1]))
    sample = Bilinear(rows[inner], columns[inner], powers[0].shape)
    result = np.stack([sample(power, np.nan) for power in powers])
    if flatten:
        # All ground that falls in an image cell lights it, even from outside the window.
        wider = powers[0].shape[0] + 6, powers[0].shape[1] + 6
        lit = box_mean(Bilinear(rows + 3, columns + 3, wider).spread(view.lit_cells, wider), 1)
        result /= sample.blend(lit[3:-3, 3:-3]).clip(LEAST_LIT_CELLS)
    return np.asarray(np.nan_to_num(result.clip(LEAST_POWER), copy=False))
