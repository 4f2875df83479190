"""Draws sites of the lattice on land, offline."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import dist
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import PIXEL_METRES, Array
from sen12builder.errors import InputError
from sen12builder.recipe import checked_size
from sen12builder.sites.mgrs import morton_code, tile_at, to_utm
from sen12builder.sites.site import Site, centres, on_sphere_km
from sen12builder.sites.strata import CELL_DEGREES, CLIMATES, LAND_COVERS, SHAPE, describe, load_strata

MAX_SAMPLED = 1_000_000
# The land counts as full once fewer than this share of the draws find room.
MIN_YIELD = 0.002
BATCH = 20_000
# The Z curve runs through this many steps of longitude, each about 40 m at the equator.
CURVE_STEPS = 2**20
RANK_BITS = 25


def sample_sites(
    count: int,
    *,
    seed: int = 0,
    size: int = 512,
    balanced: bool = True,
    min_distance_km: float = 10,
    within: Sequence[Any] | None = None,
) -> list[Site]:
    """`count` sites that do not overlap, ordered so that any first few are spread out.

    `balanced` gives each climate and each land cover an equal share, as far as the land has room;
    otherwise equal areas are equally likely. `min_distance_km` is between centres, and `within`
    holds shapes in degrees.
    """
    if not 1 <= count <= MAX_SAMPLED or seed < 0 or not 0 <= min_distance_km < 20_000:
        raise InputError(f"Give 1 to {MAX_SAMPLED:,} sites, a seed from 0, and a distance from 0 km.")
    side_km = checked_size(size) * PIXEL_METRES / 1000
    # Cells of one lattice are a side apart and never overlap; across a seam they may be turned.
    spacing = _Spacing(min_distance_km, side_km * 1.42)
    rng, sites = np.random.default_rng(seed), list[Site]()
    for places in _places(rng, balanced, within):
        before, drawn = len(sites), 0
        for drawn, (site, position, tile) in enumerate(_snapped(places, size, count - before), 1):  # noqa: B007
            if spacing.admit(position, tile):
                sites.append(site)
            if len(sites) == count:
                return [sites[number] for number in _spread(centres(sites))]
        if len(sites) - before <= MIN_YIELD * drawn:
            break
    raise InputError(
        f"Only about {len(sites):,} sites fit on this land, not {count:,}. "
        "Ask for fewer, or lower `min_distance` or `size`."
    )


def write_sites(sites: Sequence[Site], path: Path) -> None:
    """Save sites as GeoJSON points, one a line, with what places each exactly."""
    lines = []
    for site, centre in zip(sites, centres(sites).round(5).tolist(), strict=True):
        place = {key: value for key, value in site.to_json().items() if key in ("epsg", "x", "y", "size")}
        properties = {"name": site.id, **place, **site.properties}
        feature = {"type": "Feature", "properties": properties, "geometry": {"type": "Point", "coordinates": centre}}
        lines.append(json.dumps(feature, separators=(",", ":")))
    path.write_text('{"type":"FeatureCollection","features":[\n' + ",\n".join(lines) + "\n]}\n")


def _places(rng: np.random.Generator, balanced: bool, within: Sequence[Any] | None) -> Iterator[Array]:
    """Batches of random places on usable land, without end."""
    strata = load_strata().cells
    allowed = strata > 0
    if within is not None:
        from rasterio.features import rasterize
        from rasterio.transform import from_origin

        world = from_origin(-180, 90, CELL_DEGREES, CELL_DEGREES)
        allowed &= rasterize(within, SHAPE, transform=world, all_touched=True, dtype="uint8") > 0
    cells = np.flatnonzero(allowed)
    if not len(cells):
        raise InputError("These regions hold no land that Sentinel-1 sees in VV+VH. Choose others.")
    weights = np.cos(np.radians(90 - (np.arange(SHAPE[0]) + 0.5) * CELL_DEGREES))[cells // SHAPE[1]]
    if balanced:
        stratum = strata.ravel()[cells] - 1
        weights *= _balancing(np.bincount(stratum, weights, len(CLIMATES) * len(LAND_COVERS)))[stratum]
    ladder = np.cumsum(weights, out=weights)
    tree = None if within is None else shapely.STRtree(within)
    while True:
        rows, columns = np.divmod(cells[ladder.searchsorted(rng.random(BATCH) * ladder[-1])], SHAPE[1])
        lon, lat = (np.stack([columns, rows]) + rng.random((2, BATCH))) * CELL_DEGREES
        places = np.column_stack([lon - 180, 90 - lat])
        if tree is not None:
            inside = shapely.STRtree(shapely.points(places)).query(tree.geometries, "intersects")[1]
            places = places[np.unique(inside)]
        yield places


def _balancing(areas: Array) -> Array:
    """Factors for the strata that make all climates equally likely, and all land covers too."""
    table = areas.reshape(len(CLIMATES), len(LAND_COVERS)).copy()
    for axis in (0, 1) * 50:
        table /= np.maximum(table.sum(axis, keepdims=True), 1e-30)
    return np.asarray(table.ravel() / np.maximum(areas, 1e-30))


def _snapped(places: Array, size: int, wanted: int) -> Iterator[tuple[Site, list[float], Any]]:
    """The lattice cell of each place, if its centre is on usable land too."""
    strata = load_strata()
    for part in np.array_split(places, max(len(places) // max(2 * wanted, 1000), 1)):
        cells, sites = [], []
        epsg, xy = to_utm(part)
        for code, (x, y) in zip(epsg.tolist(), xy.tolist(), strict=True):
            tile = tile_at(code, x, y)
            row, column = tile.cell_at(x, y, size)
            cells.append(tile)
            sites.append(Site(tile.cell_id(row, column), tile.cell(row, column, size)))
        lonlat = centres(sites)
        found = zip(sites, on_sphere_km(lonlat).tolist(), cells, strata.at(lonlat).tolist(), strict=True)
        for site, position, tile, stratum in found:
            if stratum >= 0:
                yield Site(site.id, site.grid, properties=describe(stratum)), position, tile


class _Spacing:
    """Keeps positions apart, in constant time each."""

    def __init__(self, least_km: float, across_seams_km: float) -> None:
        self._least_km = {True: max(least_km, 0.01), False: max(least_km, across_seams_km)}
        self._box_km = 2 * self._least_km[False]
        self._boxes: dict[tuple[int, ...], list[tuple[list[float], Any]]] = defaultdict(list)

    def admit(self, position: list[float], tile: Any) -> bool:
        scaled = [value / self._box_km for value in position]
        for box in itertools.product(*((round(value) - 1, round(value)) for value in scaled)):
            for other, its_tile in self._boxes.get(box, ()):
                if dist(position, other) < self._least_km[tile == its_tile]:
                    return False
        self._boxes[tuple(int(value // 1) for value in scaled)].append((position, tile))
        return True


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
