"""Finds the columns of a table that say north, south, east or west.

Other columns hold the same letters: a slope's aspect, a soil, a flag. So a column is used only where its name or its
position makes that sure. Where it is likely but not sure, and would move a place, the table is refused.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from sen12builder.errors import InputError
from sen12builder.sites.coordinates import AXES, HEMISPHERES, Axis
from sen12builder.sites.headers import Name

Cells: TypeAlias = Sequence[Sequence[Any]]
"""The rows below a header, each as long as that."""

_SIGNS = {"+": 1, "-": -1}
_MISSING = {"", "?", "na", "n/a", "nan", "none", "null", "unknown"}
_NAMES_AN_AXIS: dict[Axis, re.Pattern[str]] = {
    "lat": re.compile(r"\b(n ?(or)? ?s|s ?n|north (or )?south|lat(dir|hem|hemi|ref|sign|ns))\b"),
    "lon": re.compile(r"\b(e ?(or)? ?w|w ?e|east (or )?west|(long?|lng)(dir|hem|hemi|ref|sign|ew))\b"),
}
_HEMISPHERE = {"hem", "hemi", "hemisphere", "hemispheres", "hemisferio", "emisfero", "hemisphare"}
# Beside an axis these name its hemisphere, and alone they may.
_DIRECTION = {"dir", "direction", "cardinal", "quadrant", "sign"}
_BESIDE_AN_AXIS = {*_DIRECTION, "ref", "side", "orientation"}
_NAMES_SOMETHING_ELSE = re.compile(r"aspect|wind|expos|facing|orient|slope|side|bank|zone|band|region|size")


def hemisphere_signs(cell: Any) -> dict[Axis, int] | None:
    """The sign that a cell such as `W`, `North` or `SE` gives each axis, or None if it holds anything else."""
    text = str(cell).lower().removesuffix("hemisphere").strip("° .")
    if text in _SIGNS:
        return dict.fromkeys(AXES, _SIGNS[text])
    if text == "o":
        return {"lon": 0}
    if text in ("nh", "sh"):
        text = text[0]
    words = list(text) if re.fullmatch("[ns][ew]", text) else text.split()
    return dict(HEMISPHERES[word] for word in words) if set(words) <= set(HEMISPHERES) else None


def hemisphere_columns(pair: Mapping[Axis, Name], others: Sequence[Name], rows: Cells) -> dict[Axis, int]:
    """The column for each axis that has one."""
    sure: dict[Axis, int] = {}
    unsure: dict[Axis, Name] = {}
    for name in others:
        if axes := _axes_by_name(name, rows):
            sure = dict.fromkeys(axes, name.column) | sure
        elif axis := _axis_by_cells(name, rows):
            unsure.setdefault(axis, name)

    has_both = len({*sure, *unsure}) == len(AXES)
    for axis, name in unsure.items():
        if axis in sure:
            continue
        follows = name.column == pair[axis].column + 1
        is_likely = has_both or follows or name.axis == axis or name.has(_DIRECTION)
        if has_both and follows and _says_nothing(name):
            sure[axis] = name.column
        elif is_likely and _would_move(name, pair[axis], axis, rows):
            raise InputError(
                f"the column {name.text!r} may hold the hemisphere of {pair[axis].text}. "
                "If so, call it 'hemisphere'. If not, call it 'aspect', or remove it."
            )
    return sure


def has_minus(coordinate: Name, rows: Cells) -> bool:
    """Whether any of a column's numbers carries its own sign."""
    return any(str(row[coordinate.column]).startswith("-") for row in rows)


def _axes_by_name(name: Name, rows: Cells) -> set[Axis]:
    """Those of which a column's name surely promises the hemisphere."""
    words = " ".join((*name.words, *name.remark))
    if named := {axis for axis, pattern in _NAMES_AN_AXIS.items() if pattern.search(words)}:
        is_unrelated = _NAMES_SOMETHING_ELSE.search(words) or not (_axes_in_cells(name, rows) or _is_bare(name))
        return set() if is_unrelated else named
    if name.axis and name.has(_HEMISPHERE | _BESIDE_AN_AXIS):
        return {name.axis} if _axes_in_cells(name, rows) else set()
    if name.has(_HEMISPHERE):
        return _axes_in_cells(name, rows) or {"lat"}
    return set()


def _is_bare(name: Name) -> bool:
    """Such as `EW` or `GPS_EW`, whose cells may be codes. `dip_EW` is a measurement."""
    return set(name.words) <= {"n", "s", "e", "w", "ns", "ew", "or", "gps", "indicator"}


def _axis_by_cells(name: Name, rows: Cells) -> Axis | None:
    """The one of which each filled cell is a hemisphere."""
    if _NAMES_SOMETHING_ELSE.search(" ".join((*name.words, *name.remark))):
        return None
    cells = {str(row[name.column]).lower() for row in rows} - _MISSING
    axes = _axes_in_cells(name, rows)
    is_pure = all(hemisphere_signs(cell) is not None for cell in cells)
    return axes.pop() if is_pure and len(axes) == 1 else None


def _axes_in_cells(name: Name, rows: Cells) -> set[Axis]:
    axes: set[Axis] = set()
    for cell in {str(row[name.column]) for row in rows}:
        if cell not in _SIGNS:
            axes.update(hemisphere_signs(cell) or ())
        elif name.axis:
            axes.add(name.axis)
    return axes


def _says_nothing(name: Name) -> bool:
    """No name at all, one that pandas or Excel has given, or one that only means a direction."""
    words = {word for word in name.words if not word.isdecimal()}
    return words <= {"unnamed", "column", *_DIRECTION}


def _would_move(name: Name, coordinate: Name, axis: Axis, rows: Cells) -> bool:
    """Whether it puts any number without a minus into the west or the south."""
    for row in rows:
        sign = (hemisphere_signs(row[name.column]) or {}).get(axis, 1)
        if sign < 1 and not has_minus(coordinate, [row]):
            return True
    return False
