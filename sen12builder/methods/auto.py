"""`auto`: each partly visible date teaches how its hidden ground follows from other dates and the radar.

A day without such a date lies on a line between the two nearest, which are completed first. So a cloud's outline
shows in neither, and nor does the border of a site that lacks a date.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from sen12builder.bands import Array
from sen12builder.imaging.filters import box_mean
from sen12builder.methods.composites import LEAST_DAYS, interpolation, line_between, views_around
from sen12builder.methods.regression import PIXELS_AT_ONCE, Regression, anchor_count, spread
from sen12builder.methods.series import Series
from sen12builder.methods.veils import with_veiled_detail

# With less of it clear, what is left of a date is too little to learn from, and often hazy.
LEAST_CLEAR_SHARE = 0.1
LEAST_PIXELS = 200
# Other days rest on a date only if it is mostly clear, or shows so many pixels that some lie far from cloud.
MOSTLY_CLEAR_SHARE = 0.5
TRUSTED_PIXELS = 5000
MAX_TRAINING_PIXELS = 6000
CANDIDATE_DATES = 10
MAX_REFERENCES = 6
MAX_GROUPS = 5
# A date joins a group's references if it shows this share of the group.
LEAST_SHARE_SHOWN = 0.6
RADAR_RADIUS_PX = 2
FADING_PX = 40
EDGE_PX = 2
DARKEST = 0.005
RATIO_QUANTILES = (0.001, 0.999)


def auto(series: Series, day: float) -> Array:
    """The best estimate from the dates before and after, the visible part of the day's own, and the radar."""
    counts = series.clear_counts
    ground = np.count_nonzero(series.has_data)
    can_teach = counts >= max(LEAST_CLEAR_SHARE * ground, LEAST_PIXELS)
    is_mostly_clear = can_teach & (counts >= MOSTLY_CLEAR_SHARE * ground)
    trusted = np.flatnonzero(is_mostly_clear | (can_teach & (counts >= TRUSTED_PIXELS))).tolist()
    own = series.own_date(day)
    if own is not None and can_teach[own]:
        return _completed(series, own, trusted)
    if trusted:
        # A nearer date with a few holes in its cloud is as often misleading as it is useful, so both lines count.
        shares = _line_shares(series, day, trusted)
        shares.update(_line_shares(series, day, np.flatnonzero(is_mostly_clear).tolist()))
        parts = (_completed(series, date, trusted) * (share / shares.total()) for date, share in shares.items())
        estimate: Array = functools.reduce(np.add, parts)
    else:
        estimate = interpolation(series, day)
    return estimate if own is None else with_veiled_detail(estimate, series.optical(own), series.masks[own])


def _line_shares(series: Series, day: float, dates: Sequence[int]) -> Counter[int]:
    """The parts in a thousand of the nearest of these dates on either side."""
    before = [date for date in dates if series.days[date] < day][-1:]
    after = [date for date in dates if series.days[date] >= day][:1]
    nearness = {date: 1 / max(abs(float(series.days[date]) - day), LEAST_DAYS) for date in before + after}
    return Counter({date: round(1000 * own / sum(nearness.values())) for date, own in nearness.items()})


def _completed(series: Series, date: int, trusted: Sequence[int]) -> Array:
    if not (series.has_data & ~series.clear[date]).any():
        return series.optical(date)
    others = [other for other in trusted if other != date]
    if not others:
        others = [other for other in range(len(series.days)) if other != date]
    return series.kept(("completed", date), lambda: _Completion(series, date, others).image())


class _Completion:
    """Fills the hidden pixels of one date. Pixels go by their numbers in the flattened window."""

    def __init__(self, series: Series, date: int, others: Sequence[int]) -> None:
        self._series = series
        self._date = date
        day = float(series.days[date])
        self._own = series.optical(date)
        self._candidates = series.by_nearness(day, others)[:CANDIDATE_DATES]
        before, after = views_around(series, day, others)
        self._guess, is_seen = line_between(before, after)
        self._is_seen = is_seen.ravel()
        np.copyto(before.image, self._guess, where=np.isinf(before.days_away))
        np.copyto(after.image, self._guess, where=np.isinf(after.days_away))
        self._nearest_views = [before.image, after.image]
        number = series.pass_near(day)
        self._radar = [] if number is None else [series.smoothed_radar(number, RADAR_RADIUS_PX)]

    def image(self) -> Array:
        """The date with its hidden pixels estimated."""
        series = self._series
        clear = series.clear[self._date]
        hidden = (series.has_data & ~clear).ravel()
        # A mask misses some of a cloud's edge.
        inner = clear & (box_mean(series.has_data & ~clear, EDGE_PX) == 0)
        visible = (inner if np.count_nonzero(inner) >= LEAST_PIXELS else clear).ravel()
        anchors = anchor_count(int(np.count_nonzero(hidden)))

        result = self._own.copy()
        pixels = result.reshape(len(result), -1)
        shown_elsewhere = np.flatnonzero(visible & self._is_seen)
        can_compare = len(shown_elsewhere) >= LEAST_PIXELS
        for references, known, wanted in self._groups(shown_elsewhere, np.flatnonzero(hidden & self._is_seen)):
            if can_compare:
                optical = [*map(series.optical, references)]
                images = [*optical, *(self._nearest_views if len(optical) < MAX_REFERENCES else []), *self._radar]
                pixels[:, wanted] = self._corrected_guess(images, known, wanted, anchors)
            else:
                pixels[:, wanted] = _at(self._guess, wanted)
        if len(never_seen := np.flatnonzero(hidden & ~self._is_seen)):
            images = self._radar or [np.zeros_like(self._own[:1])]
            known = spread(np.flatnonzero(visible), MAX_TRAINING_PIXELS)
            pixels[:, never_seen] = self._learnt(_at(self._own, known), images, known, never_seen, anchors).clip(0)
        return with_veiled_detail(result, self._own, series.masks[self._date])

    def _groups(self, visible: Array, hidden: Array) -> Iterator[tuple[list[int], Array, Array]]:
        """Dates that all show some of the `hidden` pixels, with the `visible` and the hidden ones that they show.

        The last group takes all that is left, and has only each pixel's own nearest views to go by.
        """
        for _ in range(MAX_GROUPS - 1):
            references: list[int] = []
            known, wanted = visible, hidden
            for date in self._candidates:
                shows = self._series.clear[date].ravel()
                still_known, still_wanted = known[shows[known]], wanted[shows[wanted]]
                has_enough = len(still_known) >= max(LEAST_PIXELS, min(len(visible) / 4, MAX_TRAINING_PIXELS))
                if has_enough and len(still_wanted) >= LEAST_SHARE_SHOWN * len(wanted):
                    references.append(date)
                    known, wanted = still_known, still_wanted
                if len(references) == MAX_REFERENCES:
                    break
            if not references or len(hidden) < LEAST_PIXELS:
                break
            yield references, known, wanted
            hidden = hidden[~np.isin(hidden, wanted, kind="table")]
        if len(hidden):
            yield [], visible, hidden

    def _corrected_guess(self, images: Sequence[Array], known: Array, wanted: Array, anchors: int) -> Array:
        """The guess, plus what is learnt of its error."""
        known = spread(known, MAX_TRAINING_PIXELS)
        own = _at(self._own, known)
        guessed = _at(self._guess, known)
        errors = self._learnt(own - guessed, images, known, wanted, anchors)
        # A lake that no visible pixel resembles must not change by more, for its brightness, than any of those did.
        ratios = (own + DARKEST) / (guessed + DARKEST)
        least, most = np.quantile(ratios, RATIO_QUANTILES, axis=1, keepdims=True).astype(np.float32)
        lifted = _at(self._guess, wanted) + DARKEST
        return np.asarray(np.maximum((lifted + errors).clip(least * lifted, most * lifted) - DARKEST, 0))

    def _learnt(self, values: Array, images: Sequence[Array], known: Array, wanted: Array, anchors: int) -> Array:
        """A straight fit of the `known` pixels' `values` on `images`, plus what that fit leaves on similar pixels."""

        def features(pixels: Array) -> Array:
            return np.vstack([_at(image, pixels) for image in images])

        regression = Regression(features(known), self._places(known), values, anchors)
        runs = np.array_split(wanted, math.ceil(len(wanted) / PIXELS_AT_ONCE))
        return np.hstack([regression.predict(features(run), self._places(run)) for run in runs])

    def _places(self, pixels: Array) -> Array:
        return np.array(np.divmod(pixels, self._own.shape[-1]), np.float32) / FADING_PX


def _at(image: Array, pixels: Array) -> Array:
    return image.reshape(len(image), -1).take(pixels, 1)
