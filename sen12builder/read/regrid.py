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
# Edges that are nearer than this coincide.
TOLERANCE_PX = 1e-6


@dataclass(frozen=True)
class Piece:
    """Pixels of a file on their own grid. `no_data` is the value that the file declares."""

    pixels: Array
    grid: Grid
    no_data: float | None


async def read_piece(raster: Raster, source: Grid, target: Grid, shared: Grid | None = None) -> Piece | None:
    """The window of `raster` that `target` needs, or None if they do not meet. Its neighbours lie within `shared`."""
    if not (window := window_for(source, target)):
        return None
    rows, columns = window
    grid = source.window(rows.start, columns.start, len(rows), len(columns))
    shared_window = window_for(source, shared) if shared else None
    pixels = await raster.read(rows, columns, shared_window[0].stop if shared_window else None)
    return Piece(pixels, grid, raster.header.no_data)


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
        left, bottom = outline.min(0)
        right, top = outline.max(0)
    # No margin on a shared grid: it would cost a whole ring of tiles.
    margin = 0 if _repeat(source, target) else 2

    def span(low: float, high: float, size: int) -> range:
        start = math.floor(low + TOLERANCE_PX) - margin
        stop = math.ceil(high - TOLERANCE_PX) + margin
        return range(max(start, 0), min(stop, size))

    rows = span((source.top - top) / source.step_y, (source.top - bottom) / source.step_y, source.height)
    columns = span((left - source.left) / source.step_x, (right - source.left) / source.step_x, source.width)
    return (rows, columns) if rows and columns else None


def place(pixels: Array, source: Grid, target: Grid, out: Array, resampling: Resampling, no_data: float) -> None:
    """Put `pixels` on `target` in `out`, leaving `no_data` wherever they do not reach.

    Where the grids share their lattice, nothing is resampled; a coarser band is repeated.
    """
    repeat = _repeat(source, target)
    if repeat == 1 or (repeat and resampling == "nearest"):
        _copy(pixels, source, target, out, repeat, no_data)
    else:
        _warp(pixels, source, target, out, resampling, no_data)


def _copy(pixels: Array, source: Grid, target: Grid, out: Array, repeat: int, no_data: float) -> None:
    # The target's corner in the source, and then the part of the target that is covered, in the target's pixels.
    row = round((source.top - target.top) / target.step_y)
    column = round((target.left - source.left) / target.step_x)
    top = max(-row, 0)
    bottom = min(source.height * repeat - row, target.height)
    left = max(-column, 0)
    right = min(source.width * repeat - column, target.width)
    if (bottom - top, right - left) != target.shape:
        out.fill(no_data)
    if right <= left:
        return
    wide = repeat_columns(pixels, repeat)[:, left + column : right + column]
    for first in range(top, min(top + repeat, bottom)):
        rows = out[first:bottom:repeat, left:right]
        source_row = (first + row) // repeat
        rows[:] = wide[source_row : source_row + len(rows)]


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
    if source.epsg != target.epsg or not math.isclose(repeat, source.step_y / target.step_y):
        return 0
    columns_apart = (source.left - target.left) / target.step_x
    rows_apart = (source.top - target.top) / target.step_y
    all_whole = all(abs(number - round(number)) < TOLERANCE_PX for number in (repeat, columns_apart, rows_apart))
    return round(repeat) if all_whole else 0


def _warp(pixels: Array, source: Grid, target: Grid, out: Array, resampling: Resampling, no_data: float) -> None:
    strip_rows = max(STRIP_PIXELS // target.width, 1)
    for top in range(0, target.height, strip_rows):
        strip = out[top : top + strip_rows]
        sample = _sampler(source, target.window(top, 0, *strip.shape), resampling)
        samples = sample(pixels, no_data)
        if samples.dtype != out.dtype and out.dtype.kind != "f":
            samples = np.rint(samples)
        strip[:] = samples


@functools.lru_cache(8)
def _sampler(source: Grid, target: Grid, resampling: Resampling) -> Nearest | Bilinear:
    """Bands of one resolution share it, and so do the dates of a series."""
    rows, columns = positions(source, target)
    if resampling == "nearest":
        return Nearest(rows, columns, source.shape)
    return Bilinear(rows, columns, source.shape)
