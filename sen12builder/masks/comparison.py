"""One date against what the others show of its ground: how much bluer, darker or snowier it is than usual."""

import functools
from typing import NamedTuple

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array
from sen12builder.imaging.filters import box_mean
from sen12builder.masks import haze
from sen12builder.masks.reference import BLUE, LEAST_WEIGHT, NIR, Look, Reference, snow_like

RECENT_WEIGHT = 0.2
NEAR_METRES = 300
# Against a view of another season, blue must rise this much more to count as haze.
SEASONS_RISE = 0.01


class _Baseline(NamedTuple):
    """Reflectance under a clear sky, where it is `comparable` with today's, and where it is from another season."""

    ground: Array
    comparable: Array
    is_distant: Array


class Comparison:
    """Measures, and decides nothing. Each measure is a (y, x) image, and is worked out when it is first asked for."""

    def __init__(self, look: Look, before: Reference, after: Reference, metres: float) -> None:
        self.look = look
        self.metres = metres
        self.ground = look.ground / np.float32(REFLECTANCE_SCALE)
        self.snow = look.snow
        was_known_on_both_sides = before.known & after.known
        before, after = before.unless_mixed(after), after.unless_mixed(before)
        self._before = before
        self._after = after
        self.known = (before.known | after.known) & look.valid
        # A missing reference is replaced by the other one, or else by the date itself.
        self.earlier = before.ground_or(after.ground_or(self.ground))
        self.later = after.ground_or(self.earlier)
        weight = before.weight + after.weight
        self._later_share = after.weight / np.maximum(weight, LEAST_WEIGHT)
        # Leaves fall and the sun sinks, so darkening shows only against a recent view, or one on each side.
        self.bracketed = (before.known & after.known) | ((weight > RECENT_WEIGHT) & ~was_known_on_both_sides)
        self._usual: dict[int, Array] = {}

    def usual(self, band: int) -> Array:
        """What a band would be today under a clear sky."""
        if band not in self._usual:
            self._usual[band] = self.earlier[band] + self._later_share * (self.later[band] - self.earlier[band])
        return self._usual[band]

    def brighter(self, band: int) -> Array:
        """A band in the brighter of the two references."""
        return np.asarray(np.maximum(self.earlier[band], self.later[band]))

    def darker(self, band: int) -> Array:
        """A band in the darker of the two references."""
        return np.asarray(np.minimum(self.earlier[band], self.later[band]))

    def mean_around(self, values: Array, side_metres: float) -> Array:
        """The mean over a square around each pixel."""
        if values.dtype == bool and not values.any():
            return np.zeros(values.shape, np.float32)
        return box_mean(values, max(round(side_metres / self.metres / 2 - 0.01), 1))

    def share_of(self, flags: Array, side_metres: float) -> Array:
        """The share of the comparable pixels nearby that are flagged."""
        flagged = self.mean_around(flags & self.comparable, side_metres)
        if self.comparable.all():
            return flagged
        return np.asarray(flagged / self.mean_around(self.comparable, side_metres).clip(0.1))

    def amid(self, snowy: Array) -> Array:
        """Snowy, or with so much snow around that some is surely mixed in."""
        return np.asarray(snowy | (self.mean_around(snowy, NEAR_METRES) >= 0.1))

    @functools.cached_property
    def was_snowy(self) -> Array:
        """In either reference."""
        return np.asarray(snow_like(self.earlier) | snow_like(self.later))

    @functools.cached_property
    def comparable(self) -> Array:
        """With a reference, and no snow now or then: snow comes and goes as fast as cloud."""
        return np.asarray(self.known & ~self.amid(self.snow | self.was_snowy))

    @functools.cached_property
    def rise(self) -> Array:
        """How much bluer than usual."""
        rise = box_mean(self.ground[BLUE] - self.usual(BLUE), 1)
        # Where nothing is known, the usual is today's own value, which must not dilute its neighbours' rise.
        return rise if self.known.all() else np.asarray(rise / box_mean(self.known, 1).clip(0.1))

    @functools.cached_property
    def nir_ratio(self) -> Array:
        """The near infrared as a share of the usual."""
        return np.asarray(box_mean(self.ground[NIR], 1) / box_mean(self.usual(NIR), 1).clip(1e-3))

    @functools.cached_property
    def haze(self) -> Array:
        """What haze adds to blue. A lasting change shows in the later reference, and adds nothing."""
        usual, comparable, is_distant = self._baseline
        rise = haze.rise_over_dark_ground(self.ground, usual, comparable, self.metres)
        return np.asarray(rise - is_distant * np.float32(SEASONS_RISE))

    @functools.cached_property
    def haze_at_worst(self) -> Array:
        """The same against the darker reference, which a lasting change also passes."""
        darker = np.minimum(self.earlier[:NIR], self.later[:NIR])
        return haze.rise_over_dark_ground(self.ground, darker, self.comparable, self.metres)

    @functools.cached_property
    def excess(self) -> Array:
        """The haze that the date shows by itself."""
        usable = self.look.valid & ~self.amid(self.snow)
        at_top = self.look.top_of_atmosphere
        return np.asarray(usable * haze.excess_over_plants(self.ground, usable, self.metres, top_of_atmosphere=at_top))

    @functools.cached_property
    def lone_excess(self) -> Array:
        """That where the series cannot measure any. Elsewhere it may be the air that is usual there."""
        alone = self.look.valid & ~self._baseline.comparable
        return np.asarray(alone * self.excess if alone.any() else np.zeros(alone.shape, np.float32))

    @functools.cached_property
    def _baseline(self) -> _Baseline:
        """The brighter of the recent references; or, where there is none, the darker of the distant ones."""
        before, after = self._before, self._after
        recent = np.maximum(self.earlier[:NIR], self.later[:NIR])
        only_distant = ~self.known & self.look.valid & (before.distantly_known | after.distantly_known)
        if not only_distant.any():
            return _Baseline(recent, self.comparable, only_distant)
        is_darker = ~after.distantly_known | (before.ground[BLUE] < after.ground[BLUE])
        distant = np.where(before.distantly_known & is_darker, before.ground, after.ground)
        only_distant &= ~self.amid(self.snow | (snow_like(distant) & only_distant))
        return _Baseline(np.where(only_distant, distant[:NIR], recent), self.comparable | only_distant, only_distant)
