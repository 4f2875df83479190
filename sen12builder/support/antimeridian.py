"""Longitudes and shapes that cross the antimeridian, at 180 degrees.

Inside the package a shape is unbroken: its longitudes run on past 180 without a jump. It is cut only where
it leaves, for a search or a file. shapely is imported late, because loading samples must not need it.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]
"""West, south, east and north in degrees."""

WORLD: Box = (-180, -90, 180, 90)
# The same ground one turn of the globe to the west, where it is, and one turn to the east.
TURNS = (-360, 0, 360)
# A radar slice is about 300 km across.
SCENE_REACH_AT_EQUATOR = 2.8
MAX_SCENE_REACH = 30


def scene_reach_degrees(south: float, north: float) -> float:
    """How far in longitude a scene that crosses at these latitudes can reach to either side."""
    shrinking = math.cos(math.radians(max(abs(south), abs(north))))
    return SCENE_REACH_AT_EQUATOR / max(shrinking, SCENE_REACH_AT_EQUATOR / MAX_SCENE_REACH)


def wrapped(lon: Any) -> Any:
    """The same longitude, or an array of them, from -180 up to 180."""
    return (lon + 180) % 360 - 180


def unwrapped(lon: NDArray[Any]) -> NDArray[Any]:
    """Longitudes of nearby places, each on the same side as the one before it."""
    return np.unwrap(lon, period=360)


def turn_towards(lon: float, other_lon: float) -> int:
    """The whole turns, in degrees, that bring `lon` nearest to `other_lon`."""
    return 360 * round((other_lon - lon) / 360)


def unbroken(vertices: NDArray[Any]) -> NDArray[Any]:
    """The (lon, lat) rows of a line or ring, with each edge taking the short way round."""
    steps = np.diff(vertices[:, 0])
    jumps = np.where(abs(steps) > 180, -np.sign(steps), 0)
    # An edge from -180 to 180 spans the whole map, as that of a band round the globe does.
    turns = np.where(abs(steps) == 360, 0, jumps)
    is_ring = (vertices[0] == vertices[-1]).all()
    if _keeps_to_the_antimeridian(vertices[:, 0]) or (is_ring and turns.sum()):
        # That edge has no length: it joins a vertex on the antimeridian to itself, under the other side's sign.
        turns = jumps
    if is_ring and turns.sum():
        # It would not close: it goes round a pole.
        return vertices
    result = vertices.copy()
    result[1:, 0] += 360 * turns.cumsum()
    return result


def unbroken_shape(shape: Any) -> Any:
    """A valid shape whose edges all take the short way round."""
    import shapely

    if hasattr(shape, "geoms"):
        return shapely.GeometryCollection([unbroken_shape(part) for part in shape.geoms if not part.is_empty])
    if shape.geom_type == "Point":
        return shape
    if shape.geom_type != "Polygon":
        return shapely.make_valid(shapely.LineString(unbroken(shapely.get_coordinates(shape))))
    shell, *holes = [unbroken(shapely.get_coordinates(ring)) for ring in shapely.get_rings(shape)]
    middle = (shell[:, 0].min() + shell[:, 0].max()) / 2
    for hole in holes:
        hole[:, 0] += turn_towards(hole[0, 0], middle)
    return shapely.make_valid(shapely.Polygon(shell, holes), method="structure")


def _keeps_to_the_antimeridian(lon: NDArray[Any]) -> bool:
    """Whether there are vertices on both sides of it, and none on the far side of the globe."""
    beside = lon[abs(lon) != 180]
    return bool((beside > 0).any() and (beside < 0).any() and (abs(beside) > 90).all())


def turned_boxes(box: Box) -> list[Box]:
    """A box at each of the `TURNS`."""
    west, south, east, north = box
    return [(west + turn, south, east + turn, north) for turn in TURNS]


def cut_box(box: Box) -> Iterator[Box]:
    """The parts of a box on either side, with longitudes from -180 to 180."""
    for west, south, east, north in turned_boxes(box):
        if west < 180 and east > -180:
            yield max(west, -180), south, min(east, 180), north


def cut_shape(shape: Any) -> list[Any]:
    """The parts of an unbroken shape on either side, with longitudes from -180 to 180."""
    import shapely

    parts = [_turned(shape, turn).intersection(shapely.box(*WORLD)) for turn in TURNS]
    # A shape that only touches the antimeridian leaves a line or a point on the other side.
    dimensions = shapely.get_dimensions(shape)
    return [part for part in parts if not part.is_empty and shapely.get_dimensions(part) == dimensions]


def overlap(shape: Any, area: Any) -> Any:
    """The part of `area` under `shape`, on the side where `area` lies. Both are unbroken."""
    import shapely

    area_west, _, area_east, _ = area.bounds
    west, _, east, _ = shape.bounds
    meeting = [turn for turn in TURNS if west + turn <= area_east and east + turn >= area_west]
    parts = [area.intersection(_turned(shape, turn)) for turn in meeting]
    return parts[0] if len(parts) == 1 else shapely.union_all(parts)


def _turned(shape: Any, turn: int) -> Any:
    from shapely.affinity import translate

    return translate(shape, turn) if turn else shape
