"""Finds all the columns that make up a row's place, by their names and by what they hold.

A column that may change a place is used only where that is sure. Where it is not, the table is refused.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sen12builder.errors import InputError
from sen12builder.sites.coordinates import AXES, HEMISPHERES, Axis
from sen12builder.sites.headers import (
    DEGREES,
    MINUTES,
    PACKED,
    PLANAR,
    SECONDS,
    Name,
    coordinate_pair,
    geographic_pairs,
    several_places,
)
from sen12builder.sites.hemispheres import Cells, has_minus, hemisphere_columns
from sen12builder.sites.numbers import plain_number

# Two columns that differ by less hold the same place.
ROUNDING_DEGREES = 0.01
_SHAPES = {"wkt", "geometry", "geom", "geo", "shape"}
_CRS = {"epsg", "epsg code", "srid", "crs"}
WKT = re.compile(r"\b(?:MULTI)?(?:POINT|LINESTRING|POLYGON) ?[ZM ]*\(", re.IGNORECASE)
_SHAPE = re.compile(rf"\{{|(SRID=\d+;)?(GEOMETRYCOLLECTION|{WKT.pattern})", re.IGNORECASE)


@dataclass(frozen=True)
class Coordinate:
    """The columns of one coordinate. `sign` is that of the hemisphere that its name states.

    If it `is_signed`, some of its numbers have a minus, so the table does not rely on its column of hemispheres.
    """

    column: int
    sign: int = 1
    minutes: int | None = None
    seconds: int | None = None
    hemisphere: int | None = None
    has_packed_minutes: bool = False
    is_signed: bool = False


@dataclass(frozen=True)
class Columns:
    """Where a row has its place: in two `coordinates`, or else as a `shape`."""

    coordinates: Mapping[Axis, Coordinate] = field(default_factory=dict)
    is_planar: bool = False
    shape: int | None = None
    crs: int | None = None


def shape_column(names: Sequence[Name]) -> int | None:
    """The one whose name promises WKT or GeoJSON."""
    shapes = [name for name in names if name.has(_SHAPES) and set(name.words) <= {*_SHAPES, "the"}]
    shapes += [name for name in names if "wkt" in name.words]
    return shapes[0].column if shapes else None


def holds_shapes(column: int, rows: Iterable[Sequence[Any]]) -> bool:
    """Whether its first filled cell begins as WKT or GeoJSON does."""
    cells = (str(row[column]) for row in rows if row[column:])
    return bool(_SHAPE.match(next(filter(None, cells), "")))


def find_columns(names: Sequence[Name], rows: Cells) -> Columns:
    """Those of a table whose header names a place."""
    crs = next((name.column for name in names if " ".join(name.words) in _CRS), None)
    pair = coordinate_pair(names)
    shape = shape_column(names)
    # A row's shape is its own, and a pair such as `station_lat` may be the place of something else.
    if pair is None or (pair["lat"].subject and shape is not None and holds_shapes(shape, rows)):
        return Columns(shape=shape, crs=crs)
    if pair["lon"].axis_word in PLANAR and crs is None:
        _require_no_rival(pair, names, rows)
    others = [name for name in names if name not in pair.values()]
    hemispheres = hemisphere_columns(pair, others, rows)
    coordinates = {}
    for axis, name in pair.items():
        minutes, seconds = _minutes_and_seconds(name, others, rows)
        coordinates[axis] = Coordinate(
            column=name.column,
            sign=_sign(name),
            minutes=minutes,
            seconds=seconds,
            hemisphere=hemispheres.get(axis),
            has_packed_minutes=name.has(PACKED | MINUTES),
            is_signed=has_minus(name, rows),
        )
    return Columns(coordinates, is_planar=pair["lon"].axis_word in PLANAR, crs=crs)


def _require_no_rival(planar: Mapping[Axis, Name], names: Sequence[Name], rows: Cells) -> None:
    """Beside `plot_lat` and `plot_lon`, x and y may be a tree's place in its plot."""
    for rival in geographic_pairs(names):
        columns = [(planar[axis].column, rival[axis].column) for axis in AXES]
        if any(_differ(row[one], row[other]) for row in rows for one, other in columns):
            raise several_places([planar, rival])


def _differ(one: Any, other: Any) -> bool:
    numbers = plain_number(one), plain_number(other)
    return numbers[0] is not None and numbers[1] is not None and abs(numbers[0] - numbers[1]) > ROUNDING_DEGREES


def _sign(name: Name) -> int:
    if name.side == "o":
        raise InputError(f"the O of {name.text!r} is east or west by the language. Write E or W.")
    sign = HEMISPHERES[name.side][1] if name.side else 1
    if sign < 0 and not name.is_side_sure:
        raise InputError(
            f"{name.text!r} may name the hemisphere of its numbers. If so, call it '{name.axis} ({name.side})'. "
            f"If not, call it '{name.axis}'."
        )
    return sign


def _minutes_and_seconds(degrees: Name, others: Sequence[Name], rows: Cells) -> tuple[int | None, int | None]:
    """Only whole degrees have any. Other rows of the same table may be in decimals."""
    in_decimals = [row for row in rows if not (plain_number(row[degrees.column]) or 0.0).is_integer()]
    if len(in_decimals) == len(rows):
        return None, None
    of_axis = [name for name in others if name.axis == degrees.axis]
    minutes = _part_of_angle({*MINUTES, "m"}, degrees, of_axis)
    seconds = _part_of_angle({*SECONDS, "s"}, degrees, of_axis)
    if minutes is None:
        following = next((name for name in others if name.column == degrees.column + 1), None)
        if following and not in_decimals and _may_be_minutes(following, degrees, others, rows):
            raise InputError(
                f"{degrees.text} is whole, and the next column may be its minutes. "
                "If so, call such columns 'lat_min' and 'lon_min'. If not, move or rename that column."
            )
        return None, None

    if not degrees.has(DEGREES):
        has_maximum = any(name.has({"max", "maximum"}) for name in of_axis)
        if has_maximum or any(plain_number(row[minutes]) for row in in_decimals):
            # Then "min" is a minimum.
            return None, None
        if minutes != degrees.column + 1:
            raise InputError(f"{degrees.text} is whole, and may have minutes. If so, call it '{degrees.axis}_deg'.")
    if seconds is None:
        seconds = next((name.column for name in others if name.column == minutes + 1 and name.has(SECONDS)), None)
    return minutes, seconds


def _part_of_angle(words: set[str], degrees: Name, of_axis: Sequence[Name]) -> int | None:
    """The column with one of these words. `min_lat` is a minimum, unless the degrees are called `deg_lat`."""
    units_come_first = degrees.has(DEGREES) and DEGREES.isdisjoint(degrees.after_axis)
    for name in of_axis:
        if words.intersection(name.words if units_come_first else name.after_axis):
            return name.column
    return None


def _may_be_minutes(name: Name, degrees: Name, others: Sequence[Name], rows: Cells) -> bool:
    has_maximum = any(other.has({"max"}) for other in others)
    is_a_minimum = "min" in name.words and (has_maximum or "min" not in name.after_axis)
    is_vague = not name.text or name.axis_word == degrees.axis_word or (name.has(MINUTES) and not name.subject)
    numbers = [plain_number(row[name.column]) or 0 for row in rows]
    return is_vague and not is_a_minimum and any(numbers) and all(0 <= number < 60 for number in numbers)
