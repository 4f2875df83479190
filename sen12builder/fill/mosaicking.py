"""Ground is filled in tiles with a margin, which fade into each other so that no seam shows."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from sen12builder.bands import Array
from sen12builder.fill.filler import KEPT, UNKNOWN, Filled
from sen12builder.grid import Grid

TILE_PX = 512
MARGIN_PX = 32
# A pixel this many times as wide as the stored ones is their mean.
AVERAGED_FROM = 1.5
_ALIGNED_WITHIN_PX = 1e-3
_CORE_FROM = 0.5


class Tile(NamedTuple):
    """`padded` is the `core` with its margin, on the sides where more ground lies."""

    core: Grid
    padded: Grid


def tiles_of(grid: Grid, ground: Grid) -> list[Tile]:
    """Equal parts of a grid. No margin reaches beyond the `ground`, which is aligned with it."""
    rows, columns = (
        np.linspace(0, side, math.ceil(side / TILE_PX) + 1).round().astype(int).tolist() for side in grid.shape
    )
    tiles = []
    for (top, bottom), (left, right) in itertools.product(itertools.pairwise(rows), itertools.pairwise(columns)):
        core = grid.window(top, left, bottom - top, right - left)
        padded = ground.part_under(core.padded(MARGIN_PX))
        assert padded is not None
        tiles.append(Tile(core, padded))
    return tiles


def fading(tile: Tile) -> Array:
    """float32 weights over the padded tile. They pass one half at the core's edge, and fall to 0 at the margin's."""
    row, column = (round(offset) for offset in tile.padded.offset_of(tile.core))

    def along(start: int, length: int, padded_length: int) -> Array:
        centres = np.arange(padded_length) + 0.5
        inside_px = np.minimum(centres - start, start + length - centres)
        return np.asarray((_CORE_FROM + inside_px / (2 * MARGIN_PX)).clip(0, 1))

    down = along(row, tile.core.height, tile.padded.height)
    across = along(column, tile.core.width, tile.padded.width)
    return np.minimum(down[:, None], across).astype(np.float32)


def placed(images: Array, source: Grid, target: Grid, no_data: float, coarsening: str = "nearest") -> Array:
    """(..., y, x) images on another grid. They are cut if it is aligned, and else take the nearest pixel.

    If its pixels are much larger, they are resampled by `coarsening`.
    """
    result = np.full((*images.shape[:-2], *target.shape), no_data, images.dtype)
    if (source.epsg, source.step_x, source.step_y) == (target.epsg, target.step_x, target.step_y):
        offsets = np.array(target.offset_of(source))
        if abs(offsets - offsets.round()).max() < _ALIGNED_WITHIN_PX:
            if shared := target.part_under(source):
                result[..., *target.slices_of(shared)] = images[..., *source.slices_of(shared)]
            return result
    import rasterio.warp

    is_coarser = _pixel_side(target, source.epsg) > AVERAGED_FROM * _pixel_side(source, source.epsg)
    rasterio.warp.reproject(
        images.reshape(-1, *source.shape),
        result.reshape(-1, *target.shape),
        src_crs=f"EPSG:{source.epsg}",
        src_transform=source.affine,
        src_nodata=no_data,
        dst_crs=f"EPSG:{target.epsg}",
        dst_transform=target.affine,
        dst_nodata=no_data,
        resampling=rasterio.warp.Resampling[coarsening if is_coarser else "nearest"],
    )
    return result


class Mosaic:
    """Filled ground is a weighted mean of the tiles. Ground that was kept comes unchanged from one tile's core."""

    def __init__(self, grid: Grid, bands: int) -> None:
        self._grid = grid
        self._total = np.zeros((bands, *grid.shape), np.float32)
        self._weights = np.zeros(grid.shape, np.float32)
        self._heaviest = np.zeros(grid.shape, np.float32)
        self._best = Filled(np.zeros((bands, *grid.shape), np.uint16), np.full((2, *grid.shape), UNKNOWN, np.uint16))

    def add(self, filled: Filled, weights: Array, grid: Grid) -> None:
        """Take in a tile that lies on any grid."""
        shared = self._grid.part_under(grid)
        if shared is None:
            return
        part = np.s_[..., *self._grid.slices_of(shared)]
        pixels = placed(filled.pixels, grid, shared, 0, "average")
        gaps = placed(filled.gaps, grid, shared, UNKNOWN, "max")
        weights = placed(weights, grid, shared, 0, "max") * (pixels[0] > 0)
        self._total[part] += pixels * weights
        self._weights[part] += weights
        is_heaviest = weights > self._heaviest[part]
        np.copyto(self._heaviest[part], weights, where=is_heaviest)
        np.copyto(self._best.pixels[part], pixels, where=is_heaviest)
        np.copyto(self._best.gaps[part], gaps, where=is_heaviest)

    def result(self) -> Filled:
        """Of the tiles so far."""
        pixels, gaps = self._best
        is_blended = (gaps[0] != KEPT) & (self._weights > self._heaviest)
        if is_blended.any():
            pixels[:, is_blended] = np.rint(self._total[:, is_blended] / self._weights[is_blended])
        return self._best


def _pixel_side(grid: Grid, epsg: int) -> float:
    """The diagonal of one pixel in the units of a system."""
    corners = grid.window(0, 0, 1, 1).outline(epsg, points_per_side=1)
    return float(np.hypot(*(corners[2] - corners[0])))
