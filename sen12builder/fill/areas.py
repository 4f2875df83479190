"""The connected areas of a dataset, each with its tiles and the grid of its images."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import PIXEL_METRES
from sen12builder.errors import InputError
from sen12builder.fill.mosaicking import MARGIN_PX, Tile, tiles_of
from sen12builder.grid import Grid
from sen12builder.sites.site import Site, is_safe_id, safe_part
from sen12builder.sites.splits import KM_PER_DEGREE
from sen12builder.support import antimeridian

PIXEL_METRES_RANGE = (1, 1000)
MAX_SIDE_PX = 500_000


@dataclass(frozen=True)
class SiteTile:
    """A tile of the first of `sites`. The others reach into its margin."""

    id: str
    tile: Tile
    sites: tuple[str, ...]


@dataclass(frozen=True)
class Area:
    """Sites that touch or overlap. Its images lie on `grid`."""

    name: str
    sites: Sequence[Site]
    tiles: Sequence[SiteTile]
    grid: Grid


def find_areas(
    sites: Sequence[Site], wanted: Container[str], epsg: int | None, pixel_metres: float | None
) -> list[Area]:
    """Those that hold a `wanted` site. Each is named after the feature of all its sites, or else after the first."""
    from scipy.sparse import coo_array, csgraph

    tree = shapely.STRtree([_outline(site.grid) for site in sites])
    touching = tree.query([_outline(site.grid.padded(1)) for site in sites], "intersects")
    _, labels = csgraph.connected_components(coo_array((np.ones(touching.shape[1]), touching)), directed=False)
    neighbours = defaultdict(list)
    for own, other in tree.query([_outline(site.grid.padded(MARGIN_PX)) for site in sites], "intersects").T:
        if own != other and labels[own] == labels[other]:
            neighbours[sites[own].id].append(sites[other])
    groups = defaultdict(list)
    for site, label in zip(sites, labels, strict=True):
        groups[label].append(site)

    # Some file systems do not tell upper from lower case.
    uses = Counter(name.lower() for group in groups.values() for name in {group[0].id, _file_stem(group[0].name)})
    areas = []
    for group in groups.values():
        if not any(site.id in wanted for site in group):
            continue
        name = _file_stem(group[0].name)
        is_shared = len({site.name for site in group}) == 1 and is_safe_id(name) and uses[name.lower()] == 1
        tiles = [tile for site in group for tile in _site_tiles(site, neighbours[site.id])]
        areas.append(Area(name if is_shared else group[0].id, group, tiles, _grid_of(group, epsg, pixel_metres)))
    return areas


def _file_stem(name: str) -> str:
    return name if is_safe_id(name) else safe_part(name)


def epsg_of(crs: str | int) -> int:
    """The code of a coordinate system that a user names."""
    import pyproj

    try:
        system = pyproj.CRS.from_user_input(int(crs) if str(crs).isdigit() else crs)
    except pyproj.exceptions.CRSError:
        system = None
    epsg = system.to_epsg() if system else None
    if system is None or epsg is None or len(system.axis_info) != 2:
        raise InputError(f"{crs!r} is no coordinate system of maps with an EPSG code. Give one such as EPSG:3035.")
    return epsg


def _outline(grid: Grid) -> Any:
    return shapely.union_all(antimeridian.cut_shape(shapely.Polygon(grid.outline())))


def _site_tiles(site: Site, neighbours: Sequence[Site]) -> list[SiteTile]:
    ground = site.grid.covering(other.grid for other in (site, *neighbours))
    ordered = sorted(neighbours, key=lambda other: other.id)
    tiles = []
    for number, tile in enumerate(tiles_of(site.grid, ground)):
        reaching = [other.id for other in ordered if tile.padded.part_under(other.grid)]
        tiles.append(SiteTile(f"{site.id}.{number}", tile, (site.id, *reaching)))
    return tiles


def _grid_of(sites: Sequence[Site], epsg: int | None, pixel_metres: float | None) -> Grid:
    """By default the pixels of most of the sites. Other pixels lie at whole multiples of their size."""
    if epsg is None:
        ((epsg, _),) = Counter(site.grid.epsg for site in sites).most_common(1)
    lattice = next((site.grid for site in sites if site.grid.epsg == epsg), None)
    if lattice is None or pixel_metres not in (None, lattice.step_x):
        step = (pixel_metres or PIXEL_METRES) / _metres_per_unit(epsg)
        x, y = sites[0].grid.outline(epsg)[0]
        if not np.isfinite([x, y]).all():
            raise InputError(f"EPSG:{epsg} has no place for the site {sites[0].id}. Give another `crs`.")
        lattice = Grid(epsg, step * math.floor(x / step), step * math.ceil(y / step), 1, 1, step, step)
    grid = lattice.covering(site.grid for site in sites)
    if max(grid.shape) > MAX_SIDE_PX:
        raise InputError(
            f"The area of {sites[0].id} would be over {MAX_SIDE_PX:,} px wide. Give another `crs` or `pixel_metres`."
        )
    return grid


def _metres_per_unit(epsg: int) -> float:
    import pyproj

    system = pyproj.CRS.from_epsg(epsg)
    return 1000 * KM_PER_DEGREE if system.is_geographic else system.axis_info[0].unit_conversion_factor
