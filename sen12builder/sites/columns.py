"""Finds all the columns that make up a row's place, by their names and by what they hold.

A column that may change a place is used only where that is sure. Where it is not, the table is refused.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from sen12builder.errors import InputError
from sen12builder.sites.coordinates import AXES, HEMISPHERES, Axis
from sen12builder.sites.headers import DEGREES, MINUTES, PACKED, PLANAR, SECONDS, Name, coordinate_pair
from sen12builder.sites.numbers import plain_number

Cells: TypeAlias = Sequence[Sequence[Any]]
"""The rows below a header, each as long as that."""

_SHAPES = {"wkt", "geometry", "geom", "geo", "shape"}
_CRS = {"epsg", "epsg code", "srid", "crs"}
_NAMES_HEMISPHERES = re.compile(
    r"\b(lat|long?|lng)(dir\w*|hem\w*|ref|sign|ns|ew)\b|\bhem|\b(n ?(or)? ?s|s ?n|e ?(or)? ?w|w ?e)\b"
)
_MAY_NAME_HEMISPHERES = {"dir", "direction", "cardinal", "quadrant", "sign"}
_NAMES_A_BEARING = re.compile(r"aspect|wind|expos|facing|orient|slope|side|bank")
_NAMES_A_PART = re.compile(r"zone|band|region|size")
_SIGNS = {"+": 1, "-": -1}


@dataclass(frozen=True)
class Coordinate:
    """The columns of one coordinate. `sign` is that of the hemisphere that its name states."""

    column: int
    sign: int = 1
    minutes: int | None = None
    seconds: int | None = None
    hemisphere: int | None = None
    has_packed_minutes: bool = False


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


def find_columns(names: Sequence[Name], rows: Cells) -> Columns:
    """Those of a table whose header names a place."""
    crs = next((name.column for name in names if " ".join(name.words) in _CRS), None)
    pair = coordinate_pair(names)
    if pair is None:
        return Columns(shape=shape_column(names), crs=crs)
    others = [name for name in names if name not in pair.values()]
    hemispheres = _hemisphere_columns(pair, others, rows)
    coordinates = {}
    for axis, name in pair.items():
        minutes, seconds = _minutes_and_seconds(name, others, rows)
        packed = name.has(PACKED | MINUTES)
        coordinates[axis] = Coordinate(name.column, _sign(name), minutes, seconds, hemispheres.get(axis), packed)
    return Columns(coordinates, is_planar=pair["lon"].axis_word in PLANAR, crs=crs)


def hemisphere_signs(cell: Any) -> dict[Axis, int] | None:
    """The sign that a cell such as `W`, `North` or `SE` gives each axis, or None if it holds anything else."""
    text = str(cell).lower().strip("° .")
    if text in _SIGNS:
        return dict.fromkeys(AXES, _SIGNS[text])
    if text == "o":
        return {"lon": 0}
    words = list(text) if re.fullmatch("[ns][ew]", text) else text.split()
    return dict(HEMISPHERES[word] for word in words) if set(words) <= set(HEMISPHERES) else None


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


def _hemisphere_columns(pair: Mapping[Axis, Name], others: Sequence[Name], rows: Cells) -> dict[Axis, int]:
    """By their names, or because there is one for each axis. A slope's aspect holds the same letters."""
    named: dict[Axis, int] = {}
    unsure: dict[Axis, Name] = {}
    for name in others:
        words = " ".join((*name.words, *name.remark))
        if _NAMES_A_PART.search(words) or (_NAMES_A_BEARING.search(words) and not name.axis):
            continue
        axes = _axes_of_hemispheres(name, rows)
        if name.axis or _NAMES_HEMISPHERES.search(words):
            named = dict.fromkeys(axes, name.column) | named
        elif len(axes) == 1 and _holds_mostly_hemispheres(name, rows):
            unsure.setdefault(axes.pop(), name)
    has_both = len({*named, *unsure}) == len(AXES)
    for axis, name in unsure.items():
        follows = name.column == pair[axis].column + 1
        is_likely = has_both or follows or name.has(_MAY_NAME_HEMISPHERES)
        if has_both and follows:
            named.setdefault(axis, name.column)
        elif axis not in named and is_likely and _would_move(name, pair[axis], axis, rows):
            raise InputError(
                f"the column {name.text!r} may hold the hemisphere of {pair[axis].text}. "
                "If so, call it 'hemisphere'. If not, call it 'aspect', or remove it."
            )
    return named


def _axes_of_hemispheres(name: Name, rows: Cells) -> set[Axis]:
    """Those that any of a column's cells is a hemisphere of."""
    axes: set[Axis] = set()
    for cell in {str(row[name.column]) for row in rows}:
        if cell not in _SIGNS:
            axes.update(hemisphere_signs(cell) or ())
        elif name.axis:
            axes.add(name.axis)
    return axes


def _holds_mostly_hemispheres(name: Name, rows: Cells) -> bool:
    filled = [row[name.column] for row in rows if row[name.column] != ""]
    return 2 * sum(hemisphere_signs(cell) is not None for cell in filled) >= len(filled)


def _would_move(name: Name, coordinate: Name, axis: Axis, rows: Cells) -> bool:
    """Whether it puts any number without a minus into the west or the south."""
    for row in rows:
        sign = (hemisphere_signs(row[name.column]) or {}).get(axis, 1)
        if sign < 1 and not str(row[coordinate.column]).startswith("-"):
            return True
    return False
