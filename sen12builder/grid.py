"""A north-up pixel grid, as one hashable value."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sen12builder.bands import PIXEL_METRES, Array
from sen12builder.support import antimeridian

if TYPE_CHECKING:
    from pyproj import Transformer

LONLAT = 4326


@dataclass(frozen=True, slots=True)
class Grid:
    """`height` by `width` pixels whose top left corner is (`left`, `top`), in the units of `epsg`."""

    epsg: int
    left: float
    top: float
    width: int
    height: int
    step_x: float = PIXEL_METRES
    step_y: float = PIXEL_METRES

    @property
    def shape(self) -> tuple[int, int]:
        """Rows, then columns."""
        return self.height, self.width

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Left, bottom, right and top."""
        bottom = self.top - self.height * self.step_y
        right = self.left + self.width * self.step_x
        return self.left, bottom, right, self.top

    @property
    def x(self) -> Array:
        """The columns' centres."""
        return self.left + (np.arange(self.width) + 0.5) * self.step_x

    @property
    def y(self) -> Array:
        """The rows' centres."""
        return self.top - (np.arange(self.height) + 0.5) * self.step_y

    @property
    def coefficients(self) -> tuple[float, float, float, float, float, float]:
        """The affine transform from (column, row) to (x, y), in the order of STAC and rasterio."""
        return self.step_x, 0, self.left, 0, -self.step_y, self.top

    @property
    def affine(self) -> Any:
        """The transform as rasterio takes it."""
        from affine import Affine

        return Affine(*self.coefficients)

    def window(self, row: int, column: int, height: int, width: int) -> Self:
        """The grid of a window, which may reach beyond this one."""
        left = self.left + column * self.step_x
        top = self.top - row * self.step_y
        return replace(self, left=left, top=top, width=width, height=height)

    def padded(self, pixels: int) -> Self:
        """This grid with a margin on every side."""
        return self.window(-pixels, -pixels, self.height + 2 * pixels, self.width + 2 * pixels)

    def offset_of(self, other: "Grid") -> tuple[float, float]:
        """The row and column of the top left corner of another grid in the same system."""
        return (self.top - other.top) / self.step_y, (other.left - self.left) / self.step_x

    def slices_of(self, window: "Grid") -> tuple[slice, slice]:
        """The rows and columns of one of its windows."""
        row, column = map(round, self.offset_of(window))
        return slice(row, row + window.height), slice(column, column + window.width)

    def around(self, other: "Grid") -> Self:
        """The least window, which may reach beyond this grid, that holds another grid in any system."""
        x, y = other.outline(self.epsg).T
        if self.epsg == LONLAT:
            x = x + antimeridian.turn_towards(x[0], self.left + self.width * self.step_x / 2)
        # Rounding errors must not add a row.
        rows = ((self.top - y) / self.step_y).round(3)
        columns = ((x - self.left) / self.step_x).round(3)
        top, left = math.floor(rows.min()), math.floor(columns.min())
        return self.window(top, left, math.ceil(rows.max()) - top, math.ceil(columns.max()) - left)

    def part_under(self, other: "Grid") -> Self | None:
        """The part of `around` that lies in this grid, if any does."""
        rows, columns = self.slices_of(self.around(other))
        top, left = max(rows.start, 0), max(columns.start, 0)
        height, width = min(rows.stop, self.height) - top, min(columns.stop, self.width) - left
        return self.window(top, left, height, width) if height > 0 and width > 0 else None

    def covering(self, others: Iterable["Grid"]) -> Self:
        """The least window that holds all of some grids."""
        rows, columns = zip(*(self.slices_of(self.around(other)) for other in others), strict=True)
        top, left = (min(span.start for span in spans) for spans in (rows, columns))
        bottom, right = (max(span.stop for span in spans) for spans in (rows, columns))
        return self.window(top, left, bottom - top, right - left)

    def outline(self, epsg: int = LONLAT, points_per_side: int = 4) -> Array:
        """The border as (x, y) rows in another system. Longitudes run on past 180 without a jump."""
        left, bottom, right, top = self.bounds
        # Anticlockwise from the top left corner and back to it, counted in sides.
        corners = range(5)
        along = np.arange(4 * points_per_side) / points_per_side
        x = np.interp(along, corners, (left, left, right, right, left))
        y = np.interp(along, corners, (top, bottom, bottom, top, top))
        if epsg != self.epsg:
            x, y = transformer(self.epsg, epsg).transform(x, y)
            if epsg == LONLAT:
                x = antimeridian.unwrapped(x)
        return np.column_stack([x, y])


@functools.lru_cache(512)
def transformer(source_epsg: int | str, target_epsg: int | str) -> "Transformer":
    """A kept transformer that takes and gives x before y. A system may also be given as PROJ reads it."""
    from pyproj import Transformer

    return Transformer.from_crs(source_epsg, target_epsg, always_xy=True)
