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
from sen12builder.sites.mgrs import Tile, tile_at, zone_boxes
from sen12builder.sites.site import EARTH_RADIUS_KM

Cell = tuple[Tile, int, int]
# A line that is straight in degrees bends in UTM by a few centimetres over this distance.
STEP_DEGREES = 0.01
# Less than this of a polygon, as where its edge runs along the lattice, is not worth a site.
SLIVER_METRES = 0.5


def area_km2(shape: Any) -> float:
    """The area of a shape in degrees, on a sphere."""
    equal_area = shapely.transform(
        shapely.segmentize(shape, 1), lambda p: np.column_stack([np.radians(p[:, 0]), np.sin(np.radians(p[:, 1]))])
    )
    return float(equal_area.area * EARTH_RADIUS_KM**2)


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
    west, south, east, north = part.bounds
    first, last, side = tile_at(epsg, west, north), tile_at(epsg, east, south), size * PIXEL_METRES
    for up, across in itertools.product(range(first.north, last.north - 1, -1), range(first.east, last.east + 1)):
        tile = Tile(epsg, across, up)
        inside = part.intersection(shapely.box(*tile.core))
        if inside.is_empty:
            continue
        shapely.prepare(inside)
        west, south, east, north = inside.bounds
        (row0, column0), (row1, column1) = tile.cell_at(west, north, size), tile.cell_at(east, south, size)
        rows, columns = np.mgrid[row0 : row1 + 1, column0 : column1 + 1].reshape(2, -1)
        left, top = tile.origin[0] + columns * side, tile.origin[1] - rows * side
        margin = SLIVER_METRES if part.area > 4 * part.length * SLIVER_METRES else 0
        boxes = shapely.box(left + margin, top - side + margin, left + side - margin, top - margin)
        in_core = (left < tile.core[2]) & (top > tile.core[1])
        meets = shapely.intersects(inside, boxes) & in_core
        yield from (
            (tile, row, column) for row, column in zip(rows[meets].tolist(), columns[meets].tolist(), strict=True)
        )


def _without_needless(cells: list[Cell], parts: dict[int, Any], size: int) -> list[Cell]:
    """Drop a cell where those of other tiles hold all the ground that it was chosen for."""
    tiles = np.unique([tile for tile, _, _ in cells], axis=0, return_inverse=True)[1]
    epsg = np.array([tile.epsg for tile, _, _ in cells])
    boxes = shapely.box(*np.array([tile.cell(row, column, size).bounds for tile, row, column in cells]).T)
    kept = np.ones(len(cells), bool)
    for code in parts:
        # Everything in this zone's metres: its own cells, and those of the zones beside it.
        near = np.flatnonzero(np.isin((epsg % 100 - code % 100) % 60, (0, 1, 2, 58, 59)))
        shapes = _in_zone(boxes[near], epsg[near], code)
        ground = shapely.union_all(_in_zone(np.array(list(parts.values())), np.array(list(parts)), code))
        own = np.flatnonzero(epsg[near] == code)
        inner = shapely.buffer(shapes[own], -SLIVER_METRES, join_style="mitre")
        asking, met = shapely.STRtree(shapes).query(inner, "intersects")
        foreign = tiles[near[own[asking]]] != tiles[near[met]]
        overlapping = defaultdict(list)
        for one, other in zip(asking[foreign], met[foreign], strict=True):
            overlapping[one].append(other)
        for one, others in overlapping.items():
            holders = shapely.union_all([shapes[other] for other in others if kept[near[other]]])
            spare = inner[one].difference(holders.buffer(0.01, join_style="mitre"))
            kept[near[own[one]]] = spare.intersects(ground)
    return list(itertools.compress(cells, kept))


def _in_zone(shapes: Array, epsg: Array, code: int) -> Array:
    moved = shapes.copy()
    for other in set(epsg.tolist()) - {code}:
        if (other % 100 - code % 100) % 60 in (0, 1, 2, 58, 59):
            moved[epsg == other] = shapely.make_valid(
                _projected(shapely.segmentize(shapes[epsg == other], 2000), other, code)
            )
        else:
            moved[epsg == other] = shapely.Polygon()
    return moved
