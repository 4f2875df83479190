"""Reads a coordinate in the ways in which people write one into a cell."""

import math
import re
from typing import Any, Literal

from sen12builder.errors import InputError
from sen12builder.sites.numbers import MINUS_SIGNS, is_ambiguous, plain_number, typed

Axis = Literal["lon", "lat"]
AXES: tuple[Axis, Axis] = ("lon", "lat")
HEMISPHERES: dict[str, tuple[Axis, int]] = {
    **dict.fromkeys(("n", "north", "northern", "nord", "norte"), ("lat", 1)),
    **dict.fromkeys(("s", "south", "southern", "sud", "sur", "sul"), ("lat", -1)),
    **dict.fromkeys(("e", "east", "eastern", "est", "este", "leste", "ost"), ("lon", 1)),
    **dict.fromkeys(("w", "west", "western", "ouest", "oeste", "ovest"), ("lon", -1)),
}
"""The axis that each word is about, and its sign."""

_NUMBER = r"\d+(?:[.,]\d+)?"
_MINUTE_MARK = "['\N{PRIME}\N{RIGHT SINGLE QUOTATION MARK}\N{ACUTE ACCENT}]"
_SECOND_MARK = f'(?:{_MINUTE_MARK}{{2}}|["\N{DOUBLE PRIME}\N{RIGHT DOUBLE QUOTATION MARK}])'
_DEGREE_MARK = "[°º\N{RING ABOVE}]"
_ANGLE = re.compile(
    rf"(?P<before>[a-z]*) ?(?P<sign>[-+]?) ?(?P<degrees>{_NUMBER}) ?{_DEGREE_MARK}?"
    rf"(?:(?:(?<={_DEGREE_MARK})|[ :]) ?(?P<minutes>{_NUMBER}) ?{_MINUTE_MARK}?"
    rf"(?:(?:(?<={_MINUTE_MARK})|[ :]) ?(?P<seconds>{_NUMBER}) ?{_SECOND_MARK}?)?)?"
    r" ?(?P<after>[a-z]*)"
)


def degrees(cell: Any, axis: Axis) -> tuple[float, int | None]:
    """Signed degrees, and the sign of the hemisphere if the cell names one."""
    if (number := plain_number(cell)) is not None:
        return number, None
    parts = _ANGLE.fullmatch(" ".join(str(cell).translate(MINUS_SIGNS).lower().split()))
    word = parts["before"] + parts["after"] if parts else ""
    if parts is None or (word and word not in HEMISPHERES):
        raise InputError(f"is {cell!r}. Write degrees, such as -3.25 or 3°15'W, or remove the line.")
    whole, minutes, seconds = (plain_number(parts[part]) for part in ("degrees", "minutes", "seconds"))
    assert whole is not None
    number = with_minutes(-whole if parts["sign"] == "-" else whole, minutes, seconds)
    if not word:
        return number, None
    its_axis, sign = HEMISPHERES[word]
    if its_axis != axis:
        raise InputError(f"is {cell!r}, which is a hemisphere of the other axis. Swap the columns' names.")
    return in_hemisphere(number, sign), sign


def with_minutes(whole: float, minutes: float | None, seconds: float | None) -> float:
    """Degrees with their minutes and seconds. Under one degree, the sign may stand on either of those."""
    if not (minutes or seconds):
        return whole
    minutes = minutes or 0.0
    seconds = seconds or 0.0
    if abs(minutes) >= 60 or abs(seconds) > 60:
        raise InputError(f"has {minutes:g} minutes and {seconds:g} seconds, over 59. Correct them.")
    if not whole.is_integer() or (seconds and not minutes.is_integer()):
        raise InputError("has both decimals and minutes or seconds. Keep one of the two.")
    is_negative = math.copysign(1, whole) < 0 or minutes < 0 or seconds < 0
    size = abs(whole) + abs(minutes) / 60 + abs(seconds) / 3600
    return -size if is_negative else size


def in_hemisphere(number: float, sign: int) -> float:
    """A number that its own row says to be north, south, east or west."""
    if number < 0 < sign:
        raise InputError(f"is {number:g}, but in the north or east. Remove the minus, or correct the hemisphere.")
    return sign * abs(number)


def metres(cell: Any) -> float:
    """A coordinate in a projected system."""
    if is_ambiguous(cell):
        raise InputError(f"is {cell!r}, which could be thousands. Write it with no mark between those.")
    number = plain_number(typed(cell, None))
    if number is None:
        raise InputError(f"is {cell!r}. Write a number, such as 500020, or remove the line.")
    return number
