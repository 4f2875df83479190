"""Gives a model a day of a series as a batch like those of `Sen12Dataset`, so with the inputs that it knows."""

from collections.abc import Sequence

import numpy as np

from sen12builder.bands import DAY_S, DB_SCALE, RADAR_NO_DATA, REFLECTANCE_SCALE, Array, Mask
from sen12builder.errors import InputError
from sen12builder.fill.days import day_of
from sen12builder.methods.series import Series
from sen12builder.samples.scaling import Scaling
from sen12builder.samples.selection import Selection
from sen12builder.store.statistics import radar_percentiles

DEFAULT_LENGTH = 10
TRAINING_ONLY_LIMITS = (
    "months",
    "platforms",
    "max_snow",
    "max_snow_change",
    "max_change",
    "max_shift",
    "max_sensor_shift",
)
"""Those that `input_dates` does not go by."""
Input = int | None
"""A date of the series, or the wanted day where that has none."""


def input_dates(series: Series, day: float, selection: Selection) -> list[Input]:
    """In time order. As in fixed samples, they are chosen by the limits, then by orbit, and then by nearness."""
    own = series.own_date(day)
    if selection.task in ("sar2optical", "unpaired"):
        return [own]
    if selection.task == "sequence":
        others = [date for date in series.by_nearness(day) if date != own][: (selection.length or DEFAULT_LENGTH) - 1]
        return sorted([own, *others], key=lambda date: day if date is None else series.days[date])
    # A model of one date clears the day's own.
    if selection.overlay_clouds or (selection.task == "monotemporal" and own is not None):
        return [series.by_nearness(day)[0]] * selection.input_count

    candidates = [date for date in series.by_nearness(day) if date != own]
    if selection.past_only:
        candidates = [date for date in candidates if series.days[date] < day]
    if len(candidates) < selection.input_count:
        raise InputError(
            f"The model takes {selection.input_count} other dates, and {day_of(day)} has {len(candidates)}. "
            "Give another day, or extend the dataset."
        )
    orbit = _orbit(series, series.pass_near(day))

    def rank(date: int) -> tuple[bool, bool]:
        is_other_orbit = selection.same_orbit != "ignore" and _orbit(series, series.partner(date)) != orbit
        return not _is_usable(series, date, day, selection), is_other_orbit

    return [*sorted(sorted(candidates, key=rank)[: selection.input_count])]


def batch_of(
    series: Series, day: float, dates: Sequence[Input], selection: Selection, scaling: Scaling
) -> dict[str, Array]:
    """One sample of the whole window, without its batch axis."""
    wanted_pass = series.pass_near(day)
    is_from_radar = selection.task in ("sar2optical", "unpaired")
    if is_from_radar and wanted_pass is None:
        raise InputError(f"The model needs radar, and {day_of(day)} has none within days. Give another day.")
    times = np.array([day if date is None else series.days[date] for date in dates])
    passes = [wanted_pass if date is None or is_from_radar else series.partner(date) for date in dates]
    radar, percentiles = zip(*(_radar(series, number, scaling) for number in passes), strict=True)
    sample = {
        "s1": np.stack(radar),
        "s1_percentiles": np.stack(percentiles),
        "time": np.rint(times * DAY_S).astype(np.int64),
        "s1_time": np.array([_radar_time(series, number) for number in passes]),
        "days": (times - day).astype(np.float32),
        **series.layers,
    }
    if not is_from_radar:
        optical, masks = zip(*(_optical(series, date, scaling) for date in dates), strict=True)
        sample |= {"s2": np.stack(optical), "mask": np.stack(masks)}
    if selection.task == "sequence":
        has_radar = np.array([number is not None for number in passes])
        return sample | {"present": np.ones(len(dates), bool), "has_radar": has_radar}
    sample["target_s1"], sample["target_s1_percentiles"] = _radar(series, wanted_pass, scaling)
    return sample | {
        "target_time": np.array(round(day * DAY_S)),
        "target_s1_time": np.array(_radar_time(series, wanted_pass)),
    }


def _is_usable(series: Series, date: int, day: float, selection: Selection) -> bool:
    mask = series.masks[date][series.has_data]
    no_data = np.mean(mask == Mask.NO_DATA)
    cloud = np.mean(mask != Mask.CLEAR) - no_data
    least, most = (0, selection.max_target_cloud) if selection.reference else selection.cloud_range
    is_near = abs(series.days[date] - day) <= selection.max_days
    is_whole = no_data <= selection.max_no_data
    return bool(is_near and is_whole and least <= cloud <= most and _has_radar(series, date, selection))


def _has_radar(series: Series, date: int, selection: Selection) -> bool:
    partner = series.partner(date)
    if partner is None:
        return False
    gap_days = abs(series.radar_days[partner] - series.days[date])
    return selection.max_radar_days is None or bool(gap_days <= selection.max_radar_days)


def _orbit(series: Series, number: int | None) -> int | None:
    return None if series.orbits is None or number is None else int(series.orbits[number])


def _radar_time(series: Series, number: int | None) -> int:
    return 0 if number is None else round(series.radar_days[number] * DAY_S)


def _optical(series: Series, date: Input, scaling: Scaling) -> tuple[Array, Array]:
    """A day without a date is all thick cloud."""
    if date is None:
        white = np.full_like(series.optical(0), REFLECTANCE_SCALE)
        return scaling.optical(white), np.full_like(series.masks[0], Mask.THICK)
    return scaling.optical(np.rint(series.optical(date) * REFLECTANCE_SCALE)), series.masks[date]


def _radar(series: Series, number: int | None, scaling: Scaling) -> tuple[Array, Array]:
    stored = np.full((2, *series.has_data.shape), RADAR_NO_DATA, np.int16)
    if number is not None:
        hundredths = np.rint(series.read_radar(number) * DB_SCALE)
        np.copyto(stored, hundredths, "unsafe", np.isfinite(hundredths))
    percentiles = np.array(radar_percentiles(stored, (stored != RADAR_NO_DATA).all(0)), np.float32).reshape(2, 2)
    return scaling.radar(stored, percentiles / DB_SCALE), percentiles / DB_SCALE
