"""A site's terrain, and how one pass of the radar sees it."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import PIXEL_METRES, Array
from sen12builder.grd.geometry import Geometry, earth_centred
from sen12builder.grid import LONLAT, Grid
from sen12builder.imaging.filters import shifted
from sen12builder.imaging.resampling import NODE_SPACING_PX, from_nodes, node_coordinates

LAYOVER, SHADOW = 1, 2
# Ground this far outside a block may lean over it or shade it. A height reaches at most 1.8 times as far.
MIN_MARGIN_PX = 8
MAX_MARGIN_PX = 256
REACH_PER_HEIGHT = 1.8
BLOCK_PX = 1024
# Geometry is worked out at three heights this far apart, and is a parabola between and around them.
HEIGHT_STEP_METRES = 1000


@dataclass(frozen=True)
class Terrain:
    """float32 `heights` above the ellipsoid on `grid`, which is a block of a site with a `margin`."""

    grid: Grid
    margin: int
    heights: Array

    @property
    def inner(self) -> tuple[slice, slice]:
        """The block itself."""
        return slice(self.margin, -self.margin), slice(self.margin, -self.margin)

    @functools.cached_property
    def level(self) -> float:
        """A middling height."""
        return float(self.heights.min() + self.heights.max()) / 2

    @functools.cached_property
    def nodes(self) -> Array:
        """(3, height, row, column) Earth-centred nodes below, at and above `level`."""
        lon, lat = node_coordinates(self.grid, LONLAT)
        return np.stack([earth_centred(lon, lat, self.level + n * HEIGHT_STEP_METRES) for n in (-1, 0, 1)], 1)

    @functools.cached_property
    def slopes(self) -> tuple[Array, Array]:
        """Metres of rise for a metre down the rows, and along them."""
        down, across = np.gradient(self.heights, PIXEL_METRES)
        return down, across


Block = tuple[tuple[slice, slice], Terrain]


def blocks(site: Grid, heights: Array) -> Iterator[Block]:
    """A site in blocks, each with its place and the margin that its relief calls for.

    `heights` cover the site and `MAX_MARGIN_PX` around it.
    """
    for top in range(0, site.height, BLOCK_PX):
        for left in range(0, site.width, BLOCK_PX):
            height = min(BLOCK_PX, site.height - top)
            width = min(BLOCK_PX, site.width - left)
            widest = heights[top : top + height + 2 * MAX_MARGIN_PX, left : left + width + 2 * MAX_MARGIN_PX]
            around, margin = _narrowed(widest)
            place = slice(top, top + height), slice(left, left + width)
            grid = site.window(top, left, height, width).padded(margin)
            yield place, Terrain(grid, margin, around)


def _narrowed(heights: Array) -> tuple[Array, int]:
    """Cut the widest margin down to what its relief calls for. Each cut may lower the relief again."""
    margin = MAX_MARGIN_PX
    while True:
        needed = MIN_MARGIN_PX + math.ceil(np.ptp(heights) * REACH_PER_HEIGHT / PIXEL_METRES)
        if needed >= margin:
            return heights, margin
        cut = margin - needed
        heights = heights[cut:-cut, cut:-cut]
        margin = needed


class View:
    """Each pixel's `lines` and `pixels` in one image, counted from `origin` so that float32 holds them."""

    def __init__(self, terrain: Terrain, geometry: Geometry) -> None:
        self.terrain = terrain
        line, pixel, slant = geometry.locate(terrain.nodes)
        self.origin = int(line[1].mean()), int(pixel[1].mean())
        above = (terrain.heights - np.float32(terrain.level)) / np.float32(HEIGHT_STEP_METRES)

        def at_every_height(nodes: Array, origin: int) -> Array:
            low, middle, high = nodes - origin
            curve = self._spread((high + low) / 2 - middle) * above + self._spread((high - low) / 2)
            return np.asarray(curve * above + self._spread(middle))

        self.lines = at_every_height(line, self.origin[0])
        self.pixels = at_every_height(pixel, self.origin[1])

        # The way to the satellite is that in which the slant range falls fastest.
        node_metres = NODE_SPACING_PX * PIXEL_METRES
        slant_down, slant_across = np.gradient(slant[1], node_metres)
        slant_fall = slant[0] - slant[2]
        self._to_satellite = -slant_down, -slant_across, slant_fall / (2 * HEIGHT_STEP_METRES)
        slant_per_pixel = slant_fall / (pixel[0] - pixel[2])
        self._cell_m2 = slant_per_pixel / np.hypot(*np.gradient(line[1], node_metres))

    @functools.cached_property
    def facing(self) -> Array:
        """The area that a square metre of the map turns to the radar, which is negative on a hidden slope."""
        down, across, up = map(self._spread, self._to_satellite)
        slope_down, slope_across = self.terrain.slopes
        return np.asarray(up - down * slope_down - across * slope_across)

    @property
    def lit_cells(self) -> Array:
        """The area that each pixel turns to the radar, in the image's own cells of azimuth by slant range."""
        lit = self.facing.clip(0) * ((self.flags & SHADOW) == 0)
        return np.asarray(lit * self._spread(PIXEL_METRES**2 / self._cell_m2))

    @functools.cached_property
    def flags(self) -> Array:
        """uint8 `LAYOVER` and `SHADOW` bits."""
        down, across, up = (float(part.mean()) for part in self._to_satellite)
        sideways = math.hypot(down, across)
        towards = down / sideways, across / sideways
        flags = np.zeros(self.lines.shape, np.uint8)
        slope_down, slope_across = self.terrain.slopes
        steepness = -(towards[0] * slope_down + towards[1] * slope_across)
        leaning = steepness * up > sideways
        if leaning.any():
            flags[leaning | self._overlaid(towards)] = LAYOVER
        hidden = self.facing < 0
        if hidden.any():
            flags[hidden | self._shaded(towards, PIXEL_METRES * up / sideways)] |= SHADOW
        return flags

    def _overlaid(self, towards: tuple[float, float]) -> Array:
        """Where nearer ground lies farther in the image, or farther ground nearer."""
        away = -towards[0], -towards[1]
        by_nearer = self._most_along(self.pixels, towards) > self.pixels + 0.5
        by_farther = self._most_along(-self.pixels, away) > 0.5 - self.pixels
        return np.asarray(by_nearer | by_farther)

    def _shaded(self, towards: tuple[float, float], beam_rise_metres: float) -> Array:
        """Where ground on the way to the satellite stands above the beam, which rises this much a pixel."""
        rows, columns = np.indices(self.lines.shape, np.float32)
        beam = (rows * towards[0] + columns * towards[1]) * beam_rise_metres
        over_beam = self.terrain.heights - beam
        return np.asarray(self._most_along(over_beam, towards) > over_beam + PIXEL_METRES / 2)

    def _spread(self, nodes: Array) -> Array:
        return from_nodes(nodes.astype(np.float32), self.terrain.grid.shape)

    def _most_along(self, values: Array, direction: tuple[float, float]) -> Array:
        """The largest value from each pixel onwards in a direction, as far as the margin."""
        most = values
        for doubling in range(self.terrain.margin.bit_length()):
            step = 2**doubling
            down = round(step * direction[0])
            across = round(step * direction[1])
            most = np.maximum(most, shifted(most, -down, -across, fill=-np.inf))
        return most
