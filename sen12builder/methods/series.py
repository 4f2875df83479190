"""The views of one window that a method may draw on. Images are read when they are needed."""

import functools
import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sen12builder.bands import Array, Mask
from sen12builder.imaging.filters import box_mean

IMAGES_KEPT = 24
MAX_RADAR_DAYS = 6
# Times closer than this are the same overpass.
SAME_TIME_DAYS = 1e-4


@dataclass
class Series:
    """Days count from any origin, and are in order. Nobody may change an image that it gives.

    Attributes:
        days: (date,) when each optical date was taken.
        masks: (date, y, x) their classes.
        read_optical: Gives a date's float32 (band, y, x) reflectance.
        radar_days: (pass,) when each radar pass was taken.
        read_radar: Gives a pass's float32 (2, y, x) dB, with NaN for no data.
        partners: (date,) the number of each date's pass, or -1.
        period_days: The length of the period round a day that `mosaic` and `median` take.
        orbits: (pass,) the relative orbit of each, for models that were trained on one at a time.
        layers: Static layers by name, for models that read them.
    """

    days: Array
    masks: Array
    read_optical: Callable[[int], Array]
    radar_days: Array
    read_radar: Callable[[int], Array]
    partners: Array
    period_days: float = math.inf
    orbits: Array | None = None
    layers: Mapping[str, Array] = field(default_factory=dict)
    _kept: OrderedDict[Hashable, Array] = field(default_factory=OrderedDict)

    @functools.cached_property
    def clear(self) -> Array:
        """(date, y, x): where the ground was seen."""
        return np.asarray(self.masks == int(Mask.CLEAR))

    @functools.cached_property
    def clear_counts(self) -> Array:
        """(date,) clear pixels."""
        return np.array([np.count_nonzero(flags) for flags in self.clear])

    @functools.cached_property
    def has_data(self) -> Array:
        """(y, x): where any date has."""
        return np.asarray(self.masks.min(0) != int(Mask.NO_DATA))

    def kept(self, key: Hashable, make: Callable[[], Array]) -> Array:
        """An image that is made once, and kept while it is in use, as neighbouring days share most of theirs."""
        if key not in self._kept:
            self._kept[key] = make()
            if len(self._kept) > IMAGES_KEPT:
                self._kept.popitem(last=False)
        self._kept.move_to_end(key)
        return self._kept[key]

    def forget(self) -> None:
        """Give up the images that are kept."""
        self._kept.clear()

    def optical(self, date: int) -> Array:
        """A date's reflectance."""
        return self.kept(("optical", date), lambda: self.read_optical(date))

    def smoothed_radar(self, number: int, radius_px: int) -> Array:
        """A pass's dB with less speckle. Its mean stands in for no data."""
        decibels = self.read_radar(number)
        means = [band[np.isfinite(band)].mean() if np.isfinite(band).any() else 0 for band in decibels]
        filled = (np.where(np.isfinite(band), band, mean) for band, mean in zip(decibels, means, strict=True))
        return np.stack([box_mean(band, radius_px) for band in filled])

    def own_date(self, day: float) -> int | None:
        """The date that was taken at this very time, if one was. Of several, the clearest."""
        same = np.flatnonzero(abs(self.days - day) < SAME_TIME_DAYS)
        return int(same[self.clear_counts[same].argmax()]) if len(same) else None

    def by_nearness(self, day: float, dates: Sequence[int] | None = None) -> list[int]:
        """All dates or some, the nearest first."""
        return sorted(range(len(self.days)) if dates is None else dates, key=lambda date: abs(self.days[date] - day))

    def partner(self, date: int) -> int | None:
        """The number of a date's pass, if it has one."""
        number = int(self.partners[date])
        return number if number >= 0 else None

    def pass_near(self, day: float) -> int | None:
        """The partner of the day's own date, or else the nearest pass within a few days."""
        own = self.own_date(day)
        if own is not None and self.partner(own) is not None:
            return self.partner(own)
        gaps = abs(self.radar_days - day)
        return int(gaps.argmin()) if len(gaps) and gaps.min() <= MAX_RADAR_DAYS else None

    def days_to_clear(self, day: float) -> Array:
        """(y, x) days to each pixel's nearest clear view, and infinity where it has none."""
        gaps = np.full(self.masks.shape[1:], np.inf, np.float32)
        for date, pixels in self.first_clear_views(self.by_nearness(day)):
            gaps[pixels] = abs(self.days[date] - day)
        return gaps

    def first_clear_views(self, dates: Sequence[int]) -> Iterator[tuple[int, Array]]:
        """Each of these dates that is the first of them to show some pixels, and (y, x) which those are."""
        lacking = self._is_ever_clear.copy()
        for date in dates:
            shown = lacking & self.clear[date]
            if shown.any():
                yield date, shown
                lacking ^= shown
                if not lacking.any():
                    return

    @functools.cached_property
    def _is_ever_clear(self) -> Array:
        return np.asarray(self.clear.any(0))
