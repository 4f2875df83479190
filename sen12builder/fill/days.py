"""The days that are to be filled."""

from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any

import numpy as np

from sen12builder.errors import InputError
from sen12builder.support.days import count_of_days, first_day, last_day
from sen12builder.support.settings import listed

DaysLike = str | date | np.datetime64 | Iterable[Any]
EPOCH = date(1970, 1, 1)


def wanted_days(
    given: DaysLike | None, every: str | int | None, start: Any, end: Any, first: date, last: date
) -> list[date]:
    """Those that were `given`, or those `every` so many days. All must lie from the `first` to the `last` date."""
    if (given is None) == (every is None):
        raise InputError("Give either `date`, with one day or several, or `every`, with a step such as 10d.")
    if given is not None:
        if start or end:
            raise InputError("`start` and `end` bound the steps of `every`. Leave them out, or give that for `date`.")
        days = sorted({_day(one) for one in _each(given)})
    else:
        # A month or a year means as much of it as there is.
        begin = first if start is None or first_day(start) <= first <= last_day(start) else first_day(start)
        stop = last if end is None or first_day(end) <= last <= last_day(end) else last_day(end)
        days = [begin + timedelta(offset) for offset in range(0, (stop - begin).days + 1, _step_days(every))]
    if not days:
        raise InputError(f"That gives no day. Give some from {first} to {last}, the earlier first.")
    if outside := [day for day in days if not first <= day <= last]:
        raise InputError(
            f"{outside[0]} lies outside the data, which runs from {first} to {last}. "
            "Give a day in that span, or extend the dataset."
        )
    return days


def day_of(days_since_epoch: float) -> date:
    """In UTC."""
    return EPOCH + timedelta(int(days_since_epoch))


def _each(given: DaysLike) -> list[Any]:
    """Of a day, a text with commas, a list or an array."""
    values = np.atleast_1d(np.asarray(given))
    plain = (values.astype("M8[D]") if values.dtype.kind == "M" else values).tolist()
    return [part for value in plain for part in (listed(value) if isinstance(value, str) else [value])]


def _day(value: Any) -> date:
    if first_day(value) != last_day(value):
        raise InputError(f"{value} is more than a day. Give YYYY-MM-DD, or give `every` with `start` and `end`.")
    return first_day(value)


def _step_days(every: str | int | None) -> int:
    days = count_of_days(every)
    if days is None:
        raise InputError(f"{every!r} is not a step. Give a number of days, such as 10d.")
    return days
