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
from sen12builder.imaging.validity import LEAST_POWER

CALIBRATION_TABLES = {"gamma0": "betaNought", "sigma0": "sigmaNought"}
# Flat ground turns 1 to 1.8 cells of area to the radar. In shadow there is none, and only noise to divide.
LEAST_LIT_CELLS = 0.05
# This near the edge of an old product, a pixel below either limit is border noise.
BORDER_PX = 500
BORDER_NUMBER = 30
BORDER_POWER = 0.5
LIT_MARGIN_PX = 3

Window = tuple[range, range]


@dataclass(frozen=True)
class Product:
    """A product's annotation, with VV before VH."""

    geometry: Geometry
    calibrations: Sequence[Table]
    noises: Sequence[Noise]


def window_under(view: View, shape: tuple[int, int]) -> Window | None:
    """The part of an image of `shape` that a block falls on."""
    inner = view.terrain.inner
    rows = _span(view.lines[inner], view.origin[0], shape[0])
    columns = _span(view.pixels[inner], view.origin[1], shape[1])
    return (rows, columns) if rows and columns else None


def _span(positions: Array, origin: int, length: int) -> range:
    """Along one axis, the pixels around `positions`, with one to spare at each end."""
    first = origin + math.floor(positions.min()) - 1
    last = origin + math.ceil(positions.max()) + 1
    return range(max(first, 0), min(last + 1, length))


def calibrated(numbers: Sequence[Array], product: Product, window: Window) -> list[Array]:
    """float32 power without thermal noise, which may be negative; NaN where there is no data."""
    powers = [
        np.square(own, dtype=np.float32) - noise.over(*window)
        for own, noise in zip(numbers, product.noises, strict=True)
    ]
    if product.noises[0].is_legacy:
        absent = _border(numbers[0], powers[0], product, window)
    else:
        absent = (numbers[0] == 0) | (numbers[1] == 0)
    for power, calibration in zip(powers, product.calibrations, strict=True):
        power /= np.square(calibration.over(*window))
        power[absent] = np.nan
    return powers


def _border(numbers: Array, power: Array, product: Product, window: Window) -> Array:
    """Old products have faint junk along their edges, where later ones have zeros."""
    rows, columns = window
    height, width = product.geometry.shape
    near_edge = _near_an_end(rows, height)[:, None] | _near_an_end(columns, width)
    faint = (numbers < BORDER_NUMBER) | (power < BORDER_POWER)
    return np.asarray((numbers == 0) | (near_edge & faint))


def _near_an_end(span: range, length: int) -> Array:
    positions = np.array(span)
    return np.asarray(np.minimum(positions, length - 1 - positions) < BORDER_PX)


def geocoded(powers: Sequence[Array], view: View, window: Window, *, flatten: bool) -> Array:
    """float32 (2, y, x) linear power of the block, with 0 for no data. To `flatten`, `powers` are beta0."""
    inner = view.terrain.inner
    shape = powers[0].shape
    rows = view.lines - (window[0].start - view.origin[0])
    columns = view.pixels - (window[1].start - view.origin[1])
    sample = Bilinear(rows[inner], columns[inner], shape)
    result = np.stack([sample(power, np.nan) for power in powers])
    if flatten:
        lit = _lit_area(view, rows, columns, shape)
        result /= sample.blend(lit).clip(LEAST_LIT_CELLS)
    return np.asarray(np.nan_to_num(result.clip(LEAST_POWER), copy=False))


def _lit_area(view: View, rows: Array, columns: Array, shape: tuple[int, ...]) -> Array:
    """The area that lights each cell of a window. All ground that falls in it counts, even from outside the block."""
    margin = LIT_MARGIN_PX
    wider = shape[0] + 2 * margin, shape[1] + 2 * margin
    lit = Bilinear(rows + margin, columns + margin, wider).spread(view.lit_cells, wider)
    return box_mean(lit, 1)[margin:-margin, margin:-margin]
