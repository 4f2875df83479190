"""Moves a frame back by its measured shift, as it is read."""

import math
from collections.abc import Callable

import numpy as np

from sen12builder.bands import Array
from sen12builder.imaging.registration import Shift
from sen12builder.store.layers import AXES, Axis, Layer
from sen12builder.store.reader import SiteReader

LEAST_CONFIDENCE = 0.5
# Less is within the error of the measurement, and not worth the blur.
LEAST_PX = 0.1
# A cubic takes one pixel before a position and two after it.
TAPS = 4

ReadWindow = Callable[[int, int, Array], None]
"""Fills an array with the window of a frame that starts at a row and a column."""


def confident_shifts(site: SiteReader) -> dict[tuple[Axis, int], Shift]:
    """By axis and time, because a site may have grown since its frames were numbered."""
    return {
        (axis, time): shift
        for axis, shifts in zip(AXES, (site.shifts.optical, site.shifts.radar), strict=True)
        for time, shift in zip(site.times(axis), shifts, strict=True)
        if shift.confidence >= LEAST_CONFIDENCE and (shift.length or 0) >= LEAST_PX
    }


def read_aligned(read: ReadWindow, layer: Layer, size: int, row: int, column: int, shift: Shift, out: Array) -> None:
    """Fill `out` with what lay in that window before the shift. What lay beyond the site's `size` is no data."""
    top, left = row - shift.north, column + shift.east
    side = out.shape[-1]
    wide = np.full((*out.shape[:-2], side + TAPS - 1, side + TAPS - 1), layer.no_data, out.dtype)
    _read_inside(read, size, math.floor(top) - 1, math.floor(left) - 1, wide)
    down, right = top % 1, left % 1
    nearest_row, nearest_column = 1 + round(down), 1 + round(right)
    out[:] = wide[..., nearest_row : nearest_row + side, nearest_column : nearest_column + side]
    if layer.categorical:
        return
    # No data must not be blended in, so the pixels beside it stay the nearest ones.
    absent = (wide == layer.no_data).any(0)
    blendable = _weighted(absent, np.ones(TAPS), np.ones(TAPS)) == 0
    least, most = layer.no_data + 1, np.iinfo(out.dtype).max
    for channel, moved in zip(wide, out, strict=True):
        blended = _weighted(channel, _cubic(down), _cubic(right)).round().clip(least, most)
        np.copyto(moved, blended, "unsafe", blendable)


def _read_inside(read: ReadWindow, size: int, top: int, left: int, out: Array) -> None:
    first_row, first_column = max(top, 0), max(left, 0)
    inside = out[..., first_row - top : max(size - top, 0), first_column - left : max(size - left, 0)]
    if inside.size:
        read(first_row, first_column, inside)


def _cubic(fraction: float) -> Array:
    """Catmull-Rom's weights, which blur far less than a straight line does."""
    powers = fraction ** np.arange(3, -1, -1)
    return np.asarray(powers @ np.array([[-1, 3, -3, 1], [2, -5, 4, -1], [-1, 0, 1, 0], [0, 2, 0, 0]]) / 2)


def _weighted(image: Array, down: Array, across: Array) -> Array:
    """Each pixel's weighted sum with those below it, and then with those to its right."""
    return _along_rows(_along_rows(image.astype(np.float32), down).T, across).T


def _along_rows(image: Array, weights: Array) -> Array:
    length = len(image) - TAPS + 1
    total = image[:length] * np.float32(weights[0])
    for tap in range(1, TAPS):
        total += image[tap : tap + length] * np.float32(weights[tap])
    return total
