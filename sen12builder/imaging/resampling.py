"""Samples images at fractional positions, without ever blending in no-data."""

import numpy as np

from sen12builder.bands import Array
from sen12builder.grid import LONLAT, Grid, transformer
from sen12builder.support import antimeridian

# Between nodes this far apart, one map projection is linear in another to a thousandth of a pixel.
NODE_SPACING_PX = 16


def node_numbers(length: int) -> Array:
    """The pixel numbers of the nodes along a side, the last at or past its end."""
    return np.arange(0, length + NODE_SPACING_PX, NODE_SPACING_PX)


def from_nodes(values: Array, shape: tuple[int, int]) -> Array:
    """Interpolate values at the nodes to every pixel, in their own type."""
    height, width = shape
    fractions = (np.arange(NODE_SPACING_PX) / NODE_SPACING_PX).astype(values.dtype)
    across = values[:, :-1, None] + np.diff(values, axis=1)[..., None] * fractions
    node_rows = across.reshape(len(values), -1)[:, :width]
    down = node_rows[:-1, None] + np.diff(node_rows, axis=0)[:, None] * fractions[:, None]
    return np.asarray(down).reshape(-1, width)[:height]


def node_coordinates(grid: Grid, epsg: int) -> tuple[Array, Array]:
    """The x and y of a grid's nodes in any system."""
    x = grid.left + (node_numbers(grid.width) + 0.5) * grid.step_x
    y = grid.top - (node_numbers(grid.height) + 0.5) * grid.step_y
    x, y = np.meshgrid(x, y)
    if epsg == grid.epsg:
        return x, y
    return transformer(grid.epsg, epsg).transform(x, y)


def positions(source: Grid, target: Grid) -> tuple[Array, Array]:
    """The float32 row and column in `source` of each pixel of `target`. Whole numbers are pixel centres."""
    x, y = node_coordinates(target, source.epsg)
    east = x - source.left
    if source.epsg == LONLAT and target.epsg != LONLAT:
        east = antimeridian.wrapped(east)
    rows = (source.top - y) / source.step_y - 0.5
    columns = east / source.step_x - 0.5
    return from_nodes(rows.astype(np.float32), target.shape), from_nodes(columns.astype(np.float32), target.shape)


class Nearest:
    """Takes the pixel that each position lies in, from any image of `shape`."""

    def __init__(self, rows: Array, columns: Array, shape: tuple[int, ...]) -> None:
        row = np.floor(rows + 0.5).astype(np.int32)
        column = np.floor(columns + 0.5).astype(np.int32)
        self.outside = (row < 0) | (row >= shape[0]) | (column < 0) | (column >= shape[1])
        self._index = row * shape[1] + column

    def __call__(self, image: Array, no_data: float) -> Array:
        """The samples, with `no_data` outside the image."""
        samples = image.take(self._index, mode="clip")
        samples[self.outside] = no_data
        return samples


class Bilinear:
    """Weighs the four pixels around each position, from any image of `shape`."""

    def __init__(self, rows: Array, columns: Array, shape: tuple[int, ...]) -> None:
        self._nearest = Nearest(rows, columns, shape)
        rows = rows.clip(0, shape[0] - 1)
        columns = columns.clip(0, shape[1] - 1)
        top, left = np.floor(rows), np.floor(columns)
        self._down = rows - top
        self._right = columns - left
        self._width = shape[1]
        self._index = top.astype(np.intp) * shape[1] + left.astype(np.intp)

    def __call__(self, image: Array, no_data: float) -> Array:
        """float32 samples of the pixels that have data, and `no_data` where the nearest has none."""
        present = ~np.isnan(image) if np.isnan(no_data) else image != no_data
        if present.all():
            samples = self.blend(image)
            absent = self._nearest.outside
        else:
            samples = self.blend(np.where(present, image, 0)) / self.blend(present).clip(1e-6)
            absent = ~self._nearest(present, False)
        samples[absent] = no_data
        return samples

    def blend(self, image: Array) -> Array:
        """float32 samples of an image without gaps, with its edge going on beyond it."""
        # The last pixels have neighbours too, of no weight.
        beyond = np.zeros(self._width + 1, image.dtype)
        flat = np.concatenate([image.ravel(), beyond], dtype=np.float32)
        upper = flat.take(self._index)
        upper_right = flat[1:].take(self._index)
        lower = flat[self._width :].take(self._index)
        lower_right = flat[self._width + 1 :].take(self._index)
        upper += (upper_right - upper) * self._right
        lower += (lower_right - lower) * self._right
        upper += (lower - upper) * self._down
        return np.asarray(upper)

    def spread(self, amounts: Array, shape: tuple[int, ...]) -> Array:
        """The reverse of sampling: share each position's amount among its four pixels."""
        size = shape[0] * shape[1]
        index = self._index.ravel()
        inside = amounts * ~self._nearest.outside
        upper = inside * (1 - self._down)
        lower = inside * self._down
        total = np.zeros(size + self._width + 1)
        for offset, in_row in ((0, upper), (self._width, lower)):
            right = in_row * self._right
            left = in_row - right
            total[offset : offset + size] += np.bincount(index, left.ravel(), size)
            total[offset + 1 : offset + 1 + size] += np.bincount(index, right.ravel(), size)
        return total[:size].reshape(shape).astype(np.float32)
