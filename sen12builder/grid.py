"""A north-up pixel grid, as one hashable value."""

import functools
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
