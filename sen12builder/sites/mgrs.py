"""UTM zones, the MGRS tiles that Sentinel-2 is cut into, and the lattice of sites in each."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from sen12builder.bands import PIXEL_METRES, Array
from sen12builder.grid import LONLAT, Grid, transformer
from sen12builder.sites.site import square
from sen12builder.support import antimeridian

SQUARE_METRES = 100_000
SOUTHERN_LIMIT, NORTHERN_LIMIT = -80, 84
NORTH, SOUTH = 32600, 32700
# Norway and Svalbard have wider zones: zone, west, south, east, north.
_WIDENED = ((32, 3, 56, 12, 64), (31, 0, 72, 9, 84), (33, 9, 72, 21, 84), (35, 21, 72, 33, 84), (37, 33, 72, 42, 84))
# Each step splits every group of bits in two, and moves the upper half up: shift, then mask.
_BIT_SPACING_STEPS = (
    (16, 0x0000FFFF0000FFFF),
    (8, 0x00FF00FF00FF00FF),
    (4, 0x0F0F0F0F0F0F0F0F),
    (2, 0x3333333333333333),
    (1, 0x5555555555555555),
)

Index = TypeVar("Index", int, Array)


class Tile(NamedTuple):
    """A 100 km square of a UTM zone. `east` and `north` count squares."""

    epsg: int
    east: int
    north: int

    @property
    def origin(self) -> tuple[int, int]:
        """The top left corner of Sentinel-2's files: the square's, moved outwards to the 60 m grid."""
        equator = 10_000_000 if self.epsg > SOUTH else 0
        top = (self.north + 1) * SQUARE_METRES - equator
        return self.east * SQUARE_METRES // 60 * 60, equator - (-top // 60) * 60

    @property
    def core(self) -> tuple[int, int, int, int]:
        """Left, bottom, right and top of the ground up to the next tiles' origins."""
        left, top = self.origin
        right, bottom = Tile(self.epsg, self.east + 1, self.north - 1).origin
        return left, bottom, right, top

    @property
    def name(self) -> str:
        """Such as `32TMT`."""
        return _tile_name(self)

    def cell(self, row: int, column: int, size: int) -> Grid:
        """A site of the lattice."""
        left, top = self.origin
        side = size * PIXEL_METRES
        return square(self.epsg, left + column * side, top - row * side, size)

    def cell_id(self, row: int, column: int) -> str:
        """The id of a site of the lattice."""
        return f"{self.name}-{row:02}-{column:02}"

    def cell_at(self, x: float, y: float, size: int) -> tuple[int, int]:
        """The row and column of the lattice at a position."""
        left, top = self.origin
        side = size * PIXEL_METRES
        return int((top - y) // side), int((x - left) // side)


def tile_at(epsg: int, x: float, y: float) -> Tile:
    """The tile whose core holds a position."""
    tile = Tile(epsg, int(x // SQUARE_METRES), int(y // SQUARE_METRES))
    _, bottom, right, _ = tile.core
    return Tile(epsg, tile.east + (x >= right), tile.north - (y <= bottom))


@functools.lru_cache(65536)
def _tile_name(tile: Tile) -> str:
    zone = tile.epsg % 100
    centre = (tile.east + 0.5) * SQUARE_METRES, (tile.north + 0.5) * SQUARE_METRES
    latitude = transformer(tile.epsg, LONLAT).transform(*centre)[1]
    band = "CDEFGHJKLMNPQRSTUVWX"[min(max(int((latitude + 80) // 8), 0), 19)]
    column = ("STUVWXYZ", "ABCDEFGH", "JKLMNPQR")[zone % 3][(tile.east - 1) % 8]
    row = "ABCDEFGHJKLMNPQRSTUV"[(tile.north + (0 if zone % 2 else 5)) % 20]
    return f"{zone:02}{band}{column}{row}"


def morton_code(row: Index, column: Index) -> Index:
    """The place along a Z curve: the bits of `row` and `column` interleaved, the row's above the column's.

    Both are ints or int64 arrays, from 0 and under 2**31.
    """
    for shift, mask in _BIT_SPACING_STEPS:
        row = (row | (row << shift)) & mask
        column = (column | (column << shift)) & mask
    return (row << 1) | column


def is_utm(epsg: int) -> bool:
    """Whether `epsg` is a WGS 84 UTM zone."""
    return NORTH < epsg <= NORTH + 60 or SOUTH < epsg <= SOUTH + 60


def to_utm(lonlat: Array) -> tuple[Array, Array]:
    """The EPSG code of each place's zone, and rows of its x and y there."""
    lon, lat = antimeridian.wrapped(lonlat[:, 0]), lonlat[:, 1]
    zone = ((lon + 180) // 6).astype(int) % 60 + 1
    for number, west, south, east, north in _WIDENED:
        zone[(west <= lon) & (lon < east) & (south <= lat) & (lat < north)] = number
    epsg, xy = zone + np.where(lat >= 0, NORTH, SOUTH), np.empty(lonlat.shape)
    for code in np.unique(epsg).tolist():
        here = epsg == code
        xy[here] = np.column_stack(transformer(LONLAT, code).transform(lon[here].tolist(), lat[here].tolist()))
    return epsg, xy


def zone_boxes() -> Iterator[tuple[int, tuple[float, float, float, float]]]:
    """EPSG codes with boxes in degrees that share out the globe. A zone may have several."""
    latitudes = (0, 56, 64, 72, NORTHERN_LIMIT)
    for west in range(-180, 180, 6):
        zone = (west + 180) // 6 + 1
        yield SOUTH + zone, (west, SOUTHERN_LIMIT, west + 6, 0)
        if not 0 <= west < 42:
            yield NORTH + zone, (west, 0, west + 6, NORTHERN_LIMIT)
            continue
        for half in (west, west + 3):
            for south, north in itertools.pairwise(latitudes):
                yield int(to_utm(np.array([[half + 1.0, south + 1.0]]))[0][0]), (half, south, half + 3, north)
