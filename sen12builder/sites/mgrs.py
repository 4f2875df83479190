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
# A zone's EPSG code is its number added to its hemisphere's.
NORTH, SOUTH = 32600, 32700
ZONES = 60
ZONE_DEGREES = 6
BAND_DEGREES = 8
SOUTHERN_FALSE_NORTHING = 10_000_000
COARSEST_PIXEL_METRES = 60
_BAND_LETTERS = "CDEFGHJKLMNPQRSTUVWX"
_COLUMN_LETTERS = ("STUVWXYZ", "ABCDEFGH", "JKLMNPQR")
_ROW_LETTERS = "ABCDEFGHJKLMNPQRSTUV"
_ROW_OFFSET_IN_EVEN_ZONES = 5
# Norway and Svalbard have wider zones: zone, west, south, east, north.
_WIDENED = ((32, 3, 56, 12, 64), (31, 0, 72, 9, 84), (33, 9, 72, 21, 84), (35, 21, 72, 33, 84), (37, 33, 72, 42, 84))
_WIDENED_WEST, _WIDENED_EAST = 0, 42
_WIDENED_LATITUDES = (0, 56, 64, 72, NORTHERN_LIMIT)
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
        equator = SOUTHERN_FALSE_NORTHING if self.epsg > SOUTH else 0
        left = self.east * SQUARE_METRES
        top = (self.north + 1) * SQUARE_METRES
        west_margin = left % COARSEST_PIXEL_METRES
        # The grid counts from the equator in both hemispheres.
        north_margin = (equator - top) % COARSEST_PIXEL_METRES
        return left - west_margin, top + north_margin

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
    east = tile.east + 1 if x >= right else tile.east
    north = tile.north - 1 if y <= bottom else tile.north
    return Tile(epsg, east, north)


@functools.lru_cache(65536)
def _tile_name(tile: Tile) -> str:
    zone = zone_number(tile.epsg)
    column_letters = _COLUMN_LETTERS[zone % len(_COLUMN_LETTERS)]
    column = column_letters[(tile.east - 1) % len(column_letters)]
    row_offset = 0 if zone % 2 else _ROW_OFFSET_IN_EVEN_ZONES
    row = _ROW_LETTERS[(tile.north + row_offset) % len(_ROW_LETTERS)]
    return f"{zone:02}{_latitude_band(tile)}{column}{row}"


def _latitude_band(tile: Tile) -> str:
    x = (tile.east + 0.5) * SQUARE_METRES
    y = (tile.north + 0.5) * SQUARE_METRES
    _, latitude = transformer(tile.epsg, LONLAT).transform(x, y)
    band = int((latitude - SOUTHERN_LIMIT) // BAND_DEGREES)
    return _BAND_LETTERS[min(max(band, 0), len(_BAND_LETTERS) - 1)]


def morton_code(row: Index, column: Index) -> Index:
    """The place along a Z curve: the bits of `row` and `column` interleaved, the row's above the column's.

    Both are ints or int64 arrays, from 0 and under 2**31.
    """
    for shift, mask in _BIT_SPACING_STEPS:
        row = (row | (row << shift)) & mask
        column = (column | (column << shift)) & mask
    code: Index = (row << 1) | column
    return code


def is_utm(epsg: int) -> bool:
    """Whether `epsg` is a WGS 84 UTM zone."""
    return NORTH < epsg <= NORTH + ZONES or SOUTH < epsg <= SOUTH + ZONES


def zone_number(epsg: Index) -> Index:
    """The number of a UTM zone, from 1 to 60."""
    return epsg % 100


def to_utm(lonlat: Array) -> tuple[Array, Array]:
    """The EPSG code of each place's zone, and rows of its x and y there."""
    lon = antimeridian.wrapped(lonlat[:, 0])
    lat = lonlat[:, 1]
    zone = ((lon + 180) // ZONE_DEGREES).astype(int) % ZONES + 1
    for number, west, south, east, north in _WIDENED:
        zone[(west <= lon) & (lon < east) & (south <= lat) & (lat < north)] = number
    epsg = zone + np.where(lat >= 0, NORTH, SOUTH)
    xy = np.empty(lonlat.shape)
    for code in np.unique(epsg).tolist():
        here = epsg == code
        xy[here] = np.column_stack(transformer(LONLAT, code).transform(lon[here].tolist(), lat[here].tolist()))
    return epsg, xy


def zone_boxes() -> Iterator[tuple[int, antimeridian.Box]]:
    """EPSG codes with boxes in degrees that share out the globe. A zone may have several."""
    for zone, west in enumerate(range(-180, 180, ZONE_DEGREES), 1):
        east = west + ZONE_DEGREES
        yield SOUTH + zone, (west, SOUTHERN_LIMIT, east, 0)
        if _WIDENED_WEST <= west < _WIDENED_EAST:
            yield from _boxes_among_widened_zones(west)
        else:
            yield NORTH + zone, (west, 0, east, NORTHERN_LIMIT)


def _boxes_among_widened_zones(zone_west: int) -> Iterator[tuple[int, antimeridian.Box]]:
    """The northern part of a regular zone, in boxes so small that each lies in one actual zone."""
    width = ZONE_DEGREES // 2
    for west in (zone_west, zone_west + width):
        for south, north in itertools.pairwise(_WIDENED_LATITUDES):
            inside = np.array([[west + 1.0, south + 1.0]])
            epsg, _ = to_utm(inside)
            yield int(epsg[0]), (west, south, west + width, north)
