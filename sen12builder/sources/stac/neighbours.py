"""Groups sites that lie together, so that they share one search and their source tiles."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import PIXEL_METRES, Array
from sen12builder.grid import Grid
from sen12builder.sites.mgrs import Tile, morton_code, tile_at
from sen12builder.sites.site import Site, centres
from sen12builder.support import antimeridian

METRES_PER_DEGREE = 111_000
# A little over half a square's diagonal, in sides.
CORNER_REACH = 0.72
# Four source tiles of 512 px.
PART_BLOCK_METRES = 20_480


@dataclass(frozen=True)
class SiteSearch:
    """A site, with the `box` that its neighbours search too. If it has any, they all lie within `shared`."""

    site: Site
    box: antimeridian.Box
    shared: Grid | None = None

    @property
    def id(self) -> str:
        """The site's id."""
        return self.site.id


def neighbourhoods(sites: Sequence[Site]) -> list[list[SiteSearch]]:
    """Sites grouped by MGRS tile, each group along a Z curve and with one box to search."""
    lonlat = centres(sites)
    numbers_by_tile = defaultdict(list)
    for number, site in enumerate(sites):
        left, bottom, right, top = site.grid.bounds
        numbers_by_tile[tile_at(site.grid.epsg, (left + right) / 2, (bottom + top) / 2)].append(number)
    return [_group(tile, [sites[n] for n in numbers], lonlat[numbers]) for tile, numbers in numbers_by_tile.items()]


def lonlat_box(grid: Grid) -> antimeridian.Box:
    """Around a grid. Its west or east edge may lie beyond the antimeridian."""
    outline = grid.outline()
    west, south, east, north = np.concatenate([outline.min(0), outline.max(0)]).round(5).tolist()
    return west, south, east, north


def part_of(site: Site, parts: int) -> int:
    """Which of a job array's `parts` builds a site. Sites within about 20 km go to one."""
    grid = site.grid
    block = f"{grid.epsg} {grid.left // PART_BLOCK_METRES:.0f} {grid.top // PART_BLOCK_METRES:.0f}"
    return zlib.crc32(block.encode()) % parts


def _group(tile: Tile, sites: Sequence[Site], lonlat: Array) -> list[SiteSearch]:
    def along_curve(site: Site) -> tuple[int, str]:
        row, column = tile.cell_at(site.grid.left, site.grid.top, site.grid.width)
        return morton_code(max(row, 0), max(column, 0)), site.id

    box = _box_around(lonlat, max(site.grid.width for site in sites))
    shared = _grid_around(sites) if len(sites) > 1 else None
    return [SiteSearch(site, box, shared) for site in sorted(sites, key=along_curve)]


def _grid_around(sites: Sequence[Site]) -> Grid:
    """They are of one zone."""
    bounds = np.array([site.grid.bounds for site in sites])
    left, bottom, _, _ = bounds.min(0).tolist()
    _, _, right, top = bounds.max(0).tolist()
    return Grid(
        sites[0].grid.epsg, left, top, round((right - left) / PIXEL_METRES), round((top - bottom) / PIXEL_METRES)
    )


def _box_around(lonlat: Array, size: int) -> antimeridian.Box:
    """It holds a site of `size` pixels on each of these centres."""
    lon = antimeridian.unwrapped(lonlat[:, 0])
    lat = lonlat[:, 1]
    reach_lat = size * PIXEL_METRES * CORNER_REACH / METRES_PER_DEGREE
    reach_lon = reach_lat / np.cos(np.radians(abs(lat).max() + reach_lat))
    edges = lon.min() - reach_lon, lat.min() - reach_lat, lon.max() + reach_lon, lat.max() + reach_lat
    west, south, east, north = np.round(edges, 5).tolist()
    return west, south, east, north
