"""Methods that look at each pixel's own clear views alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sen12builder.bands import Array, Mask
from sen12builder.methods.series import Series

LEAST_DAYS = 1e-6
"""Stands in for no time at all, to keep a division finite."""
# For the median, a few rows of all dates are sorted at a time.
_ROWS_AT_ONCE = 32


class NearestViews(NamedTuple):
    """Each pixel's first clear view among some dates, and the days to it. Without one they are 0 and infinity."""

    image: Array
    days_away: Array


def interpolation(series: Series, day: float) -> Array:
    """A straight line in time between each pixel's nearest clear views. With one side only, it is that view."""
    line, is_seen = line_between(*views_around(series, day, range(len(series.days))))
    return with_fallback(series, day, line, is_seen)


def mosaic(series: Series, day: float) -> Array:
    """The mean of each pixel's clear views in the period round the day."""
    total = np.zeros_like(series.optical(series.by_nearness(day)[0]))
    dates = _in_period(series, day)
    for date in dates:
        total += series.optical(date) * series.clear[date]
    counts = series.clear[dates].sum(0, np.float32)
    return _with_interpolation(series, day, total / counts.clip(1), counts > 0)


def median(series: Series, day: float) -> Array:
    """Their median, band by band."""
    dates = _in_period(series, day)
    if not dates:
        return interpolation(series, day)
    images = [series.optical(date) for date in dates]
    counts = series.clear[dates].sum(0)
    result = np.empty_like(images[0])
    for top in range(0, len(counts), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        views = np.where(series.clear[dates, None, rows], [image[:, rows] for image in images], np.float32(np.inf))
        views.sort(0)
        middles = np.stack([(counts[rows] - 1).clip(0) // 2, counts[rows] // 2])
        result[:, rows] = np.take_along_axis(views, middles[:, None], 0).mean(0)
    return _with_interpolation(series, day, result, counts > 0)


def views_around(series: Series, day: float, dates: Sequence[int]) -> tuple[NearestViews, NearestViews]:
    """Among these dates, those before the day and those from it on."""
    ordered = series.by_nearness(day, dates)
    before = [date for date in ordered if series.days[date] < day]
    after = [date for date in ordered if series.days[date] >= day]
    return _nearest_views(series, day, before), _nearest_views(series, day, after)


def line_between(before: NearestViews, after: NearestViews) -> tuple[Array, Array]:
    """The image on the day, and where either side has a view."""
    nearness_before, nearness_after = (1 / views.days_away.clip(LEAST_DAYS) for views in (before, after))
    total = nearness_before + nearness_after
    is_seen = total > 0
    total[~is_seen] = 1
    line = before.image * (nearness_before / total)
    line += after.image * (nearness_after / total)
    return line, is_seen


def with_fallback(series: Series, day: float, image: Array, is_seen: Array) -> Array:
    """Ground that no date shows takes the least cloudy date that has data there. It overwrites `image`."""
    lacking = ~is_seen & series.has_data
    for date in sorted(series.by_nearness(day), key=lambda date: -series.clear_counts[date]):
        if not lacking.any():
            break
        taken = lacking & (series.masks[date] != int(Mask.NO_DATA))
        if taken.any():
            np.copyto(image, series.optical(date), where=taken)
            lacking &= ~taken
    return image


def _nearest_views(series: Series, day: float, dates: Sequence[int]) -> NearestViews:
    image = np.zeros(series.optical(series.by_nearness(day)[0]).shape, np.float32)
    days_away = np.full(image.shape[1:], np.inf, np.float32)
    for date, pixels in series.first_clear_views(dates):
        np.copyto(image, series.optical(date), where=pixels)
        days_away[pixels] = abs(series.days[date] - day)
    return NearestViews(image, days_away)


def _in_period(series: Series, day: float) -> list[int]:
    is_near = abs(series.days - day) <= series.period_days / 2
    return list(np.flatnonzero(is_near & (series.clear_counts > 0)).tolist())


def _with_interpolation(series: Series, day: float, image: Array, is_seen: Array) -> Array:
    """For ground that the period does not show."""
    if not is_seen.all():
        np.copyto(image, interpolation(series, day), where=~is_seen)
    return image
