"""Draws sites of the lattice on land, offline."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import dist, floor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from sen12builder.bands import PIXEL_METRES, Array
from sen12builder.errors import InputError
from sen12builder.recipe import checked_size
from sen12builder.sites.mgrs import Tile, morton_code, tile_at, to_utm
from sen12builder.sites.site import PLACE_KEYS, Site, centres, on_sphere_km
from sen12builder.sites.strata import (
    CELL_DEGREES,
    CLIMATES,
    COLUMNS,
    LAND_COVERS,
    SHAPE,
    describe,
    load_strata,
    row_latitudes,
)

MAX_SAMPLED = 1_000_000
MAX_DISTANCE_KM = 20_000
# The land counts as full once fewer than this share of the draws find room.
MIN_YIELD = 0.002
BATCH = 20_000
MIN_SNAPPED_AT_ONCE = 1000
BALANCING_ROUNDS = 50
# A square's diagonal in sides, rounded up.
DIAGONAL = 1.42
# Centres that are closer than this belong to the same cell.
SAME_CELL_KM = 0.01
# The Z curve runs through this many steps of longitude, each about 40 m at the equator.
CURVE_STEPS = 2**20
RANK_BITS = 25
# Sentinel-1 has imaged Europe on every pass, also while one satellite flew. Far north it often takes HH, or nothing.
EUROPE = (-10, 37, 28, 58)
FIRST_IN_EUROPE = 3
FIRST_IN_LOW_LATITUDES = 20
LOW_LATITUDE = 58


class _Candidate(NamedTuple):
    """A site that may still be too close to another. `position_km` is its centre, from the Earth's."""

    site: Site
    position_km: list[float]
    tile: Tile


def sample_sites(
    count: int,
    *,
    seed: int = 0,
    size: int = 512,
    balanced: bool = True,
    min_distance_km: float = 10,
    within: Sequence[Any] | None = None,
) -> list[Site]:
    """`count` sites that do not overlap, ordered so that the first few have radar and are spread out.

    `balanced` gives each climate and each land cover an equal share, as far as the land has room;
    otherwise equal areas are equally likely. `min_distance_km` is between centres, and `within`
    holds shapes in degrees.
    """
    if not 1 <= count <= MAX_SAMPLED or seed < 0 or not 0 <= min_distance_km < MAX_DISTANCE_KM:
        raise InputError(f"Give 1 to {MAX_SAMPLED:,} sites, a seed from 0, and a distance from 0 km.")
    side_km = checked_size(size) * PIXEL_METRES / 1000
    # Cells of one lattice are a side apart and never overlap; across a seam they may be turned.
    spacing = _Spacing(min_distance_km, across_seams_km=side_km * DIAGONAL)
    sites: list[Site] = []
    for places in _places(np.random.default_rng(seed), balanced, within):
        found_before = len(sites)
        tried = 0
        for candidate in _snapped(places, size, wanted=count - found_before):
            tried += 1
            if spacing.admit(candidate):
                sites.append(candidate.site)
            if len(sites) == count:
                return [sites[number] for number in _trial_order(centres(sites))]
        if len(sites) - found_before <= MIN_YIELD * tried:
            break
    raise InputError(
        f"Only about {len(sites):,} sites fit on this land, not {count:,}. "
        "Ask for fewer, or lower `min_distance_km` or `size`."
    )


def write_sites(sites: Sequence[Site], path: Path) -> None:
    """Save sites as GeoJSON points, one a line, with what places each exactly."""
    lines = []
    for site, centre in zip(sites, centres(sites).round(5).tolist(), strict=True):
        place = {key: value for key, value in site.to_json().items() if key in PLACE_KEYS}
        properties = {"name": site.id, **place, **site.properties}
        feature = {"type": "Feature", "properties": properties, "geometry": {"type": "Point", "coordinates": centre}}
        lines.append(json.dumps(feature, separators=(",", ":")))
    path.write_text('{"type":"FeatureCollection","features":[\n' + ",\n".join(lines) + "\n]}\n")


def _places(rng: np.random.Generator, balanced: bool, within: Sequence[Any] | None) -> Iterator[Array]:
    """Batches of random places on usable land, without end."""
    cells = _usable_cells(within)
    cumulative_weight = _weights(cells, balanced)
    np.cumsum(cumulative_weight, out=cumulative_weight)
    shapes = None if within is None else shapely.STRtree(within).geometries
    while True:
        chosen = cumulative_weight.searchsorted(rng.random(BATCH) * cumulative_weight[-1])
        rows, columns = np.divmod(cells[chosen], COLUMNS)
        across_cell, down_cell = rng.random((2, BATCH))
        lon = (columns + across_cell) * CELL_DEGREES - 180
        lat = 90 - (rows + down_cell) * CELL_DEGREES
        places = np.column_stack([lon, lat])
        if shapes is not None:
            _, inside = shapely.STRtree(shapely.points(places)).query(shapes, "intersects")
            places = places[np.unique(inside)]
        yield places


def _usable_cells(within: Sequence[Any] | None) -> Array:
    """Flat indices into the map of strata."""
    usable = load_strata().cells > 0
    if within is not None:
        from rasterio.features import rasterize
        from rasterio.transform import from_origin

        world = from_origin(-180, 90, CELL_DEGREES, CELL_DEGREES)
        usable &= rasterize(within, SHAPE, transform=world, all_touched=True, dtype="uint8") > 0
    cells = np.flatnonzero(usable)
    if not len(cells):
        raise InputError("These regions hold no land that Sentinel-1 sees in VV+VH. Choose others.")
    return cells


def _weights(cells: Array, balanced: bool) -> Array:
    """How likely each cell is to be drawn, in proportion."""
    cell_area_by_row = np.cos(np.radians(row_latitudes()))
    weights: Array = cell_area_by_row[cells // COLUMNS]
    if balanced:
        stratum = load_strata().cells.ravel()[cells] - 1
        stratum_areas = np.bincount(stratum, weights, minlength=len(CLIMATES) * len(LAND_COVERS))
        weights *= _balancing(stratum_areas)[stratum]
    return weights


def _balancing(areas: Array) -> Array:
    """Factors for the strata that make all climates equally likely, and all land covers too.

    They come from iterative proportional fitting.
    """
    never_zero = 1e-30
    shares = areas.reshape(len(CLIMATES), len(LAND_COVERS)).copy()
    for _ in range(BALANCING_ROUNDS):
        for axis in (0, 1):
            shares /= np.maximum(shares.sum(axis, keepdims=True), never_zero)
    return np.asarray(shares.ravel() / np.maximum(areas, never_zero))


def _snapped(places: Array, size: int, wanted: int) -> Iterator[_Candidate]:
    """The lattice cell of each place, if its centre is on usable land too."""
    strata = load_strata()
    # In parts, so that a few sites do not pay for a whole batch.
    at_once = max(2 * wanted, MIN_SNAPPED_AT_ONCE)
    for part in np.array_split(places, max(len(places) // at_once, 1)):
        tiles = []
        sites = []
        epsg, xy = to_utm(part)
        for code, (x, y) in zip(epsg.tolist(), xy.tolist(), strict=True):
            tile = tile_at(code, x, y)
            row, column = tile.cell_at(x, y, size)
            tiles.append(tile)
            sites.append(Site(tile.cell_id(row, column), tile.cell(row, column, size)))
        lonlat = centres(sites)
        positions_km = on_sphere_km(lonlat).tolist()
        site_strata = strata.at(lonlat).tolist()
        for site, position_km, tile, stratum in zip(sites, positions_km, tiles, site_strata, strict=True):
            if stratum >= 0:
                described = Site(site.id, site.grid, properties=describe(stratum))
                yield _Candidate(described, position_km, tile)


class _Spacing:
    """Keeps sites apart, in constant time each: it files them by the cube of space that they lie in."""

    def __init__(self, least_km: float, across_seams_km: float) -> None:
        self._within_tile_km = max(least_km, SAME_CELL_KM)
        self._between_tiles_km = max(least_km, across_seams_km)
        self._cube_km = 2 * self._between_tiles_km
        self._admitted: dict[tuple[int, ...], list[_Candidate]] = defaultdict(list)

    def admit(self, candidate: _Candidate) -> bool:
        """Whether there is room for it. If so, it takes that room."""
        in_cubes = [km / self._cube_km for km in candidate.position_km]
        # Whatever is too close lies in one of the eight cubes round the nearest corner.
        either_side = [(corner - 1, corner) for corner in map(round, in_cubes)]
        for cube in itertools.product(*either_side):
            for other in self._admitted.get(cube, ()):
                least_km = self._within_tile_km if other.tile == candidate.tile else self._between_tiles_km
                if dist(candidate.position_km, other.position_km) < least_km:
                    return False
        own_cube = tuple(map(floor, in_cubes))
        self._admitted[own_cube].append(candidate)
        return True


def _trial_order(lonlat: Array) -> Array:
    """An order that is spread, but starts with the sites that most surely have radar."""
    order = _spread(lonlat)
    lon, lat = lonlat[order].T
    rank = np.zeros(len(order), int)
    rank[np.flatnonzero(abs(lat) < LOW_LATITUDE)[:FIRST_IN_LOW_LATITUDES]] = -1
    rank[np.flatnonzero(shapely.contains_xy(shapely.box(*EUROPE), lon, lat))[:FIRST_IN_EUROPE]] = -2
    return np.asarray(order[np.argsort(rank, kind="stable")])


def _spread(lonlat: Array) -> Array:
    """An order in which any first few lie evenly along a curve through all of them."""
    turns = (lonlat + np.array([180, 90])) / 360
    x, y = (turns * CURVE_STEPS).astype(np.int64).T
    along_curve = np.argsort(morton_code(x % CURVE_STEPS, y), kind="stable")
    return along_curve[_van_der_corput_order(len(lonlat))]


def _van_der_corput_order(count: int) -> Array:
    """The numbers below `count` in the order of start, middle, quarters, eighths and so on."""
    rank = np.arange(count)
    bits_reversed = np.zeros_like(rank)
    for bit in range(RANK_BITS):
        bits_reversed = (bits_reversed << 1) | ((rank >> bit) & 1)
    return np.argsort(np.argsort(bits_reversed, kind="stable"))
