"""Covers a polygon with sites of the lattice."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import PIXEL_METRES, Array
from sen12builder.grid import LONLAT, transformer
from sen12builder.sites.mgrs import ZONES, Tile, tile_at, zone_boxes, zone_number
from sen12builder.sites.site import EARTH_RADIUS_KM

Cell = tuple[Tile, int, int]
"""A tile, and a row and a column of its lattice."""

# A line that is straight in degrees bends in UTM by a few centimetres over this distance.
STEP_DEGREES = 0.01
# Likewise for a line that is straight in one zone, as seen from another.
STEP_METRES = 2000
# Less than this of a polygon, as where its edge runs along the lattice, is not worth a site.
SLIVER_METRES = 0.5
# Closes the hairline gaps that reprojection leaves between cells.
HAIRLINE_METRES = 0.01
# The zone numbers of cells that overlap differ by at most this: Svalbard has only every second zone.
NEAR_ZONES = 2


def area_km2(shape: Any) -> float:
    """The area of a shape in degrees, on a sphere."""
    on_unit_sphere = shapely.transform(shapely.segmentize(shape, 1), _cylindrical_equal_area)
    return float(on_unit_sphere.area * EARTH_RADIUS_KM**2)


def _cylindrical_equal_area(lonlat: Array) -> Array:
    lon, lat = np.radians(lonlat).T
    return np.column_stack([lon, np.sin(lat)])


def cover(shape: Any, size: int) -> list[Cell]:
    """The cells that cover a valid shape in degrees, less those that others make needless at a seam."""
    parts = _by_zone(shape)
    cells = [cell for epsg, part in parts.items() for cell in _cells_meeting(part, epsg, size)]
    if len({tile for tile, _, _ in cells}) > 1:
        cells = _without_needless(cells, parts, size)
    return cells


@functools.cache
def _zones() -> tuple[list[int], Any]:
    codes, boxes = zip(*zone_boxes(), strict=True)
    return list(codes), shapely.STRtree([shapely.box(*box) for box in boxes])


def _by_zone(shape: Any) -> dict[int, Any]:
    """The shape's part in each zone, in that zone's metres."""
    codes, tree = _zones()
    boxes = defaultdict(list)
    for number in sorted(tree.query(shape, "intersects")):
        boxes[codes[number]].append(tree.geometries[number])
    parts = {}
    for epsg, own in boxes.items():
        part = shapely.segmentize(shape.intersection(shapely.union_all(own)), STEP_DEGREES)
        if not part.is_empty and shapely.get_dimensions(part) == shapely.get_dimensions(shape):
            parts[epsg] = shapely.make_valid(_projected(part, LONLAT, epsg))
    return parts


def _projected(shape: Any, source_epsg: int, target_epsg: int) -> Any:
    return shapely.transform(shape, transformer(source_epsg, target_epsg).transform, interleaved=False)


def _cells_meeting(part: Any, epsg: int, size: int) -> Iterator[Cell]:
    """The cells that meet a shape in a zone's metres, tile by tile from the north-west."""
    # A line, or a polygon that is all sliver, must still get its cells.
    is_wide = part.area > 4 * part.length * SLIVER_METRES
    margin = SLIVER_METRES if is_wide else 0
    west, south, east, north = part.bounds
    first = tile_at(epsg, west, north)
    last = tile_at(epsg, east, south)
    for tile_north in range(first.north, last.north - 1, -1):
        for tile_east in range(first.east, last.east + 1):
            yield from _cells_in_tile(part, Tile(epsg, tile_east, tile_north), size, margin)


def _cells_in_tile(part: Any, tile: Tile, size: int, margin: float) -> list[Cell]:
    """The cells of one tile that the shape enters by at least `margin` metres."""
    inside = part.intersection(shapely.box(*tile.core))
    if inside.is_empty:
        return []
    shapely.prepare(inside)
    west, south, east, north = inside.bounds
    first_row, first_column = tile.cell_at(west, north, size)
    last_row, last_column = tile.cell_at(east, south, size)
    rows, columns = np.mgrid[first_row : last_row + 1, first_column : last_column + 1].reshape(2, -1)

    core_left, core_bottom, core_right, core_top = tile.core
    side = size * PIXEL_METRES
    left = core_left + columns * side
    top = core_top - rows * side
    boxes = shapely.box(left + margin, top - side + margin, left + side - margin, top - margin)
    starts_in_core = (left < core_right) & (top > core_bottom)
    meets = shapely.intersects(inside, boxes) & starts_in_core
    return [(tile, row, column) for row, column in zip(rows[meets].tolist(), columns[meets].tolist(), strict=True)]


def _without_needless(cells: list[Cell], parts: dict[int, Any], size: int) -> list[Cell]:
    """Drop a cell where those of other tiles hold all the ground that it was chosen for."""
    tiles = [tile for tile, _, _ in cells]
    _, tile_numbers = np.unique(tiles, axis=0, return_inverse=True)
    cell_epsg = np.array([tile.epsg for tile in tiles])
    bounds = np.array([tile.cell(row, column, size).bounds for tile, row, column in cells])
    boxes = shapely.box(*bounds.T)
    part_shapes = np.array(list(parts.values()))
    part_epsg = np.array(list(parts))
    kept = np.ones(len(cells), bool)
    for epsg in parts:
        # Everything in this zone's metres: its own cells, and those of the zones beside it.
        near = np.flatnonzero(_are_near_zones(cell_epsg, epsg))
        squares = _in_zone(boxes[near], cell_epsg[near], epsg)
        ground = shapely.union_all(_in_zone(part_shapes, part_epsg, epsg))
        own = np.flatnonzero(cell_epsg[near] == epsg)
        for cell, inner, others in _seam_overlaps(squares, tile_numbers[near], own):
            held = shapely.union_all([squares[other] for other in others if kept[near[other]]])
            held_by_no_other = inner.difference(held.buffer(HAIRLINE_METRES, join_style="mitre"))
            kept[near[cell]] = held_by_no_other.intersects(ground)
    return list(itertools.compress(cells, kept))


def _seam_overlaps(squares: Array, tile_numbers: Array, own: Array) -> Iterator[tuple[int, Any, list[int]]]:
    """Those of the `own` squares that overlap another tile's.

    Each comes as its index, its shape without a sliver at the edge, and the indices of what it overlaps.
    """
    inner = shapely.buffer(squares[own], -SLIVER_METRES, join_style="mitre")
    queried, met = shapely.STRtree(squares).query(inner, "intersects")
    across_seam = tile_numbers[own[queried]] != tile_numbers[met]
    overlapping = defaultdict(list)
    for number, other in zip(queried[across_seam], met[across_seam], strict=True):
        overlapping[number].append(other)
    for number, others in overlapping.items():
        yield own[number], inner[number], others


def _are_near_zones(epsg: Any, other_epsg: int) -> Any:
    """Whether a zone, or each in an array, may overlap another. Zone 60 borders zone 1 at the antimeridian."""
    eastwards = (zone_number(epsg) - zone_number(other_epsg)) % ZONES
    return (eastwards <= NEAR_ZONES) | (eastwards >= ZONES - NEAR_ZONES)


def _in_zone(shapes: Array, shape_epsg: Array, target_epsg: int) -> Array:
    """Shapes of several zones in the metres of one. Those of far zones become empty."""
    moved = shapes.copy()
    for source_epsg in set(shape_epsg.tolist()) - {target_epsg}:
        here = shape_epsg == source_epsg
        if _are_near_zones(source_epsg, target_epsg):
            dense = shapely.segmentize(shapes[here], STEP_METRES)
            moved[here] = shapely.make_valid(_projected(dense, source_epsg, target_epsg))
        else:
            moved[here] = shapely.Polygon()
    return moved
