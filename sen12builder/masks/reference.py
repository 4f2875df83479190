"""What the ground looked like before and after each date: the mean of its clear pixels, fading with time."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array
from sen12builder.imaging.filters import box_mean
from sen12builder.support.spool import Spool

NEEDED_GROUND_BANDS = ("B02", "B03", "B04", "B08")
GROUND_BANDS = (*NEEDED_GROUND_BANDS, "B11")
BLUE, GREEN, RED, NIR, SWIR = range(5)
FADING_DAYS = 15
# A lone clear view older than this says little about the ground today.
OLDEST_DAYS = 75
# But dark ground that is dark today as well still shows haze against a view this old.
DISTANT_DAYS = 200
# Two overpasses of one morning share their weather.
SAME_SKY_DAYS = 0.25
TRACE_OF_SNOW = 0.01
SNOW_REACH_PX = 15
LEAST_WEIGHT = 1e-9


@dataclass(frozen=True)
class Look:
    """One date at about 20 m. `ground` is uint16 `GROUND_BANDS`, of which B11 may be absent.

    `probabilities` are the detector's, in 255ths.
    """

    day: float
    ground: Array
    probabilities: Array
    valid: Array
    scl: Array | None
    sun: tuple[float, float] | None
    top_of_atmosphere: bool

    @property
    def snow(self) -> Array:
        """Where it looks like snow."""
        return snow_like(self.ground, REFLECTANCE_SCALE)


def snow_like(ground: Array, scale: float = 1) -> Array:
    """Bright in the visible but dark in the shortwave infrared, where even ice cloud is bright."""
    if len(ground) <= SWIR:
        return np.zeros(ground.shape[1:], bool)
    green, swir = ground[GREEN], ground[SWIR]
    is_bright = (green > 0.15 * scale) & (ground[NIR] > 0.11 * scale)
    return np.asarray(is_bright & (swir < 0.22 * scale) & (green > np.float32(1.5) * swir))


@dataclass(frozen=True)
class Reference:
    """Reflectance by band, which means something only where it is known. `weight` is 1 for a view of today."""

    ground: Array
    weight: Array
    snow_share: Array

    def ground_or(self, other: Array) -> Array:
        """Its ground where that is known, and the `other` elsewhere."""
        return self.ground if self.known.all() else np.where(self.known, self.ground, other)

    def unless_mixed(self, other: "Reference") -> "Reference":
        """Unknown where a little snow has brightened it, if the `other` side has none and can serve instead."""
        mixed = (self.snow_share > TRACE_OF_SNOW) & (self.snow_share < 0.5)
        if not mixed.any():
            return self
        replaced = mixed & other.known & (other.snow_share <= TRACE_OF_SNOW)
        return replace(self, weight=self.weight * ~replaced)

    @functools.cached_property
    def known(self) -> Array:
        """From a recent view."""
        return np.asarray(self.weight > math.exp(-OLDEST_DAYS / FADING_DAYS))

    @functools.cached_property
    def distantly_known(self) -> Array:
        """From a view that may be of another season."""
        return np.asarray(self.weight > math.exp(-DISTANT_DAYS / FADING_DAYS))


def references(
    look_at: Callable[[int], Look], count: int, trusted: Callable[[int, Look], Array]
) -> Iterator[tuple[Look, Array, Reference, Reference]]:
    """Each look with its trusted pixels and its references before and after, in two sweeps over the series.

    `trusted` says which pixels of a look may serve the others.
    """
    with Spool[tuple[Array, Array]]() as later:
        sweep = _Sweep()
        for number in reversed(range(count)):
            look = look_at(number)
            serving = trusted(number, look)
            later.append((sweep.step(look, serving), serving))
        sweep = _Sweep()
        for number in range(count):
            look = look_at(number)
            after, serving = later[count - 1 - number]
            before = sweep.step(look, serving)
            yield look, serving, _reference(before), _reference(after)


class _Sweep:
    """Weighted sums of the looks so far, with those of the snowy pixels and of all pixels as the last two layers."""

    def __init__(self) -> None:
        self._sums: Array | None = None
        self._before: Array
        self._day = math.nan

    def step(self, look: Look, serving: Array) -> Array:
        """The sums as seen from `look`, which then joins them."""
        apart_days = abs(look.day - self._day)
        if self._sums is None:
            self._sums = np.zeros((len(look.ground) + 2, *serving.shape), np.float32)
            self._before = self._sums
        elif apart_days > SAME_SKY_DAYS:
            fading = np.float32(math.exp(-min(apart_days / FADING_DAYS, 20)))
            self._sums = self._sums * fading
            # Left to fade on, these would turn into denormal numbers, which are slow.
            if (faded := self._sums[-1] <= LEAST_WEIGHT).any():
                self._sums *= ~faded
            self._before = self._sums
        self._sums = self._sums.copy()
        self._sums[:-2] += look.ground * serving
        if (snow := look.snow).any():
            # Snow that is too patchy to tell lies between the snow that can be told.
            self._sums[-2] += serving & (box_mean(snow, SNOW_REACH_PX) > 0.05)
        self._sums[-1] += serving
        self._day = look.day
        return self._before


def _reference(sums: Array) -> Reference:
    weight = sums[-1]
    divisor = np.maximum(weight, LEAST_WEIGHT)
    return Reference(sums[:-2] / (divisor * REFLECTANCE_SCALE), weight, snow_share=sums[-2] / divisor)
