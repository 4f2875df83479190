"""Days as people write them."""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from sen12builder.errors import InputError

_YEAR_FIRST = re.compile(r"(\d{4})(?:([-/.])(\d{1,2})(?:\2(\d{1,2}))?)?")
_COUNT_OF_DAYS = re.compile(r"([1-9]\d{0,3}) ?(d|days?)?")
# Frames go by their times. Those whose source has no dates count up from here, and so stay negative.
_FIRST_UNDATED = -1000


def undated_time(position: Any) -> Any:
    """What stands in for the time of a site's frame, or of an array of them, that has no date."""
    return position + _FIRST_UNDATED


def undated_position(time: int) -> int:
    """The inverse of `undated_time`."""
    return time - _FIRST_UNDATED


def first_day(value: object) -> date:
    """A day, or the first of a month or a year."""
    return _days(value)[0]


def last_day(value: object) -> date:
    """A day, or the last of a month or a year."""
    return _days(value)[1]


def count_of_days(value: object) -> int | None:
    """Of 12, "12d" or "12 days". None for anything else."""
    found = _COUNT_OF_DAYS.fullmatch(str(value).strip().lower())
    return int(found[1]) if found else None


def _days(value: object) -> tuple[date, date]:
    if type(value).__name__ == "datetime64":
        # Told by its name, so that a command's help need not wait for NumPy.
        value = str(value).partition("T")[0]
    if isinstance(value, date):
        day = value.date() if isinstance(value, datetime) else value
        return day, day
    # TOML reads 2023.10 as a number, which is then January.
    text = "" if isinstance(value, float) else str(value).strip()
    with suppress(ValueError):
        parts = _YEAR_FIRST.fullmatch(text)
        if parts is None:
            return date.fromisoformat(text), date.fromisoformat(text)
        year = int(parts[1])
        if parts[3] is None:
            return date(year, 1, 1), date(year, 12, 31)
        month = int(parts[3])
        if parts[4] is None:
            _, length = calendar.monthrange(year, month)
            return date(year, month, 1), date(year, month, length)
        day = date(year, month, int(parts[4]))
        return day, day
    raise InputError(f"{value!r} is not a day. Write it as YYYY-MM-DD, or give a month or a year, such as 2023-01.")
