"""Reads the part of a file that a grid needs, and puts it on that grid."""

import functools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sen12builder.bands import Array
from sen12builder.grid import LONLAT, Grid
from sen12builder.imaging.resampling import Bilinear, Nearest, positions
from sen12builder.read.raster import Raster
from sen12builder.support import antimeridian

Resampling = Literal["nearest", "bilinear"]
STRIP_PIXELS = 512 * 512


@dataclass(frozen=True)
class Piece:
    """Pixels of a file on their own grid. `no_data` is the value that the file declares."""

    pixels: Array
    grid: Grid
    no_data: float | None


async def read_piece(raster: Raster, source: Grid, target: Grid) -> Piece | None:
    """The window of `raster` that `target` needs, or None if they do not meet."""
    if not (window := window_for(source, target)):
        return None
    rows, columns = window
    grid = source.window(rows.start, columns.start, len(rows), len(columns))
    return Piece(await raster.read(rows, columns), grid, raster.header.no_data)


def window_for(source: Grid, target: Grid) -> tuple[range, range] | None:
    """The rows and columns of `source` that `target` needs."""
    if source.epsg == target.epsg:
        left, bottom, right, top = target.bounds
    else:
        outline = target.outline(source.epsg)
        if source.epsg == LONLAT:
            outline[:, 0] += antimeridian.turn_towards(outline[0, 0], source.left)
        if not np.isfinite(outline).all():
            return None
        (left, bottom), (right, top) = outline.min(0), outline.max(0)
    # No margin on a shared grid: it would cost a whole ring of tiles.
    margin = 0 if _repeat(source, target) else 2

    def span(low: float, high: float, size: int) -> range:
        return range(max(math.floor(low + 1e-6) - margin, 0), min(math.ceil(high - 1e-6) + margin, size))

    rows = span((source.top - top) / source.step_y, (source.top - bottom) / source.step_y, source.height)
    columns = span((left - source.left) / source.step_x, (right - source.left) / source.step_x, source.width)
    return (rows, columns) if rows and columns else None


def place(pixels: Array, source: Grid, target: Grid, out: Array, resampling: Resampling, no_data: float) -> None:
    """Put `pixels` on `target` in `out`, leaving `no_data` wherever they do not reach.

    Where the grids share their lattice, nothing is resampled; a coarser band is repeated.
    """
    repeat = _repeat(source, target)
    if not repeat or (repeat > 1 and resampling != "nearest"):
        _warp(pixels, source, target, out, resampling, no_data)
        return
    row, column = (round((source.top - target.top) / target.step_y), round((target.left - source.left) / target.step_x))
    y0, y1 = max(-row, 0), min(source.height * repeat - row, target.height)
    x0, x1 = max(-column, 0), min(source.width * repeat - column, target.width)
    if (y1 - y0, x1 - x0) != target.shape:
        out.fill(no_data)
    if x1 <= x0:
        return
    wide = repeat_columns(pixels, repeat)[:, x0 + column : x1 + column]
    for first in range(y0, min(y0 + repeat, y1)):
        rows = out[first:y1:repeat, x0:x1]
        rows[:] = wide[(first + row) // repeat :][: len(rows)]


def repeat_columns(pixels: Array, times: int) -> Array:
    """`np.repeat` along the last axis, without its cost for each element."""
    if times == 1:
        return pixels
    wide = np.empty((*pixels.shape[:-1], pixels.shape[-1] * times), pixels.dtype)
    for first in range(times):
        wide[..., first::times] = pixels
    return wide


def _repeat(source: Grid, target: Grid) -> int:
    """How many of the target's pixels one of the source's spans, or 0 if their edges do not coincide."""
    repeat = source.step_x / target.step_x
    whole = repeat, (source.left - target.left) / target.step_x, (source.top - target.top) / target.step_y
    same_shape = math.isclose(repeat, source.step_y / target.step_y)
    shared = source.epsg == target.epsg and same_shape and all(abs(n - round(n)) < 1e-6 for n in whole)
    return round(repeat) if shared else 0


def _warp(pixels: Array, source: Grid, target: Grid, out: Array, resampling: Resampling, no_data: float) -> None:
    strip_rows = max(STRIP_PIXELS // target.width, 1)
    for top in range(0, target.height, strip_rows):
        strip = out[top : top + strip_rows]
        samples = _sampler(source, target.window(top, 0, *strip.shape), resampling)(pixels, no_data)
        strip[:] = samples if samples.dtype == out.dtype or out.dtype.kind == "f" else np.rint(samples)


@functools.lru_cache(8)
def _sampler(source: Grid, target: Grid, resampling: Resampling) -> Nearest | Bilinear:
    """Bands of one resolution share it, and so do the dates of a series."""
    return (Nearest if resampling == "nearest" else Bilinear)(*positions(source, target), source.shape)
