"""What the ground looked like before and after each date: the mean of its clear pixels, fading with time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array
from sen12builder.support.spool import Spool

NEEDED_GROUND_BANDS = ("B02", "B03", "B04", "B08")
GROUND_BANDS = (*NEEDED_GROUND_BANDS, "B11")
FADING_DAYS = 15
# A lone clear view older than this says little about the ground today.
OLDEST_DAYS = 75
# Two overpasses of one morning share their weather.
SAME_SKY_DAYS = 0.25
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


@dataclass(frozen=True)
class Reference:
    """Reflectance by band, which means something only where `known`. `weight` is 1 for a view of today."""

    ground: Array
    known: Array
    weight: Array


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
    """Weighted sums of the looks so far, with the sum of the weights as a last layer."""

    def __init__(self) -> None:
        self._sums: Array | None = None
        self._before: Array
        self._day = math.nan

    def step(self, look: Look, serving: Array) -> Array:
        """The sums as seen from `look`, which then joins them."""
        apart_days = abs(look.day - self._day)
        if self._sums is None:
            self._sums = np.zeros((len(look.ground) + 1, *serving.shape), np.float32)
            self._before = self._sums
        elif apart_days > SAME_SKY_DAYS:
            fading = np.float32(math.exp(-min(apart_days / FADING_DAYS, 20)))
            self._sums = self._sums * fading
            # Left to fade on, these would turn into denormal numbers, which are slow.
            self._sums *= self._sums[-1] > LEAST_WEIGHT
            self._before = self._sums
        self._sums = self._sums.copy()
        self._sums[:-1] += look.ground * serving
        self._sums[-1] += serving
        self._day = look.day
        return self._before


def _reference(sums: Array) -> Reference:
    weight = sums[-1]
    ground = sums[:-1] / (np.maximum(weight, LEAST_WEIGHT) * REFLECTANCE_SCALE)
    known = weight > math.exp(-OLDEST_DAYS / FADING_DAYS)
    return Reference(ground, known, weight)
