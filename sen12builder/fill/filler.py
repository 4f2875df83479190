"""Fills one window on one day, by any method, and says what was filled."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Real
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array
from sen12builder.errors import InputError
from sen12builder.fill.days import EPOCH
from sen12builder.fill.models import MODEL_OPTIONS, Model
from sen12builder.methods import METHODS
from sen12builder.methods.series import Series
from sen12builder.samples.scaling import Scaling
from sen12builder.support.settings import as_choice
from sen12builder.support.wording import unknown

MethodLike: TypeAlias = str | Callable[[dict[str, Any]], Any]

DEFAULT_PERIOD_DAYS = 90
_OWN_OPTIONS = ("date", "every", "sites", "bands", "period_days")
KEPT = 0
FILLED = 1
NEVER_CLEAR = 2
UNKNOWN = 65535
"""In both planes of `Filled.gaps`: no data, or no clear view."""
GAP_PLANES = ("filled", "days_to_clear")


class Filled(NamedTuple):
    """uint16 `pixels` as (band, y, x) reflectance x 10000 with 0 for no data, and the uint16 `GAP_PLANES`."""

    pixels: Array
    gaps: Array


@dataclass(frozen=True)
class Filler:
    """A method under a `name`. The same `key` means the same pixels, and an empty one that nobody can tell."""

    name: str
    key: str
    method: Callable[[Series, float], Array]
    period_days: float

    @classmethod
    def of(
        cls,
        method: MethodLike,
        period_days: float | None,
        options: Mapping[str, Any],
        resolve_scaling: Callable[[str | Scaling], Scaling],
    ) -> Self:
        """From a user's arguments. `options` are for a model."""
        name = "" if callable(method) else as_choice(method)
        is_a_length = isinstance(period_days, Real) and 0 < period_days < math.inf
        if period_days is not None and not (name in ("mosaic", "median") and is_a_length):
            raise InputError("`period_days` is for the methods mosaic and median. Give it a number above 0.")
        period_days = period_days or DEFAULT_PERIOD_DAYS
        if strays := [option for option in options if option not in MODEL_OPTIONS]:
            raise InputError(unknown("setting", strays[0], (*_OWN_OPTIONS, *MODEL_OPTIONS)))
        if callable(method):
            model = Model.of(method, options, resolve_scaling)
            return cls(model.name, model.key, model, period_days)
        if name not in METHODS:
            raise InputError(unknown("method", method, METHODS))
        if options:
            raise InputError(
                f"`{min(options)}` is no option here, unless the method is a model of your own. Leave it out."
            )
        return cls(name, name, METHODS[name], period_days)

    @property
    def layers(self) -> Sequence[str]:
        """The static layers that it reads."""
        return self.method.layers if isinstance(self.method, Model) else ()

    @property
    def needs_accelerator(self) -> bool:
        """Whether it is a model that runs elsewhere than on the processor."""
        return isinstance(self.method, Model) and self.method.device not in (None, "cpu")

    def fill(self, series: Series, day: float) -> Filled:
        """Ground that the day's own date shows clearly stays as it is."""
        series.period_days = self.period_days
        own = series.own_date(day)
        kept = np.zeros_like(series.has_data) if own is None else series.clear[own]
        if own is not None and np.array_equal(kept, series.has_data):
            reflectance = series.optical(own)
        else:
            reflectance = self.method(series, day)
            if own is not None:
                reflectance = np.where(kept, series.optical(own), reflectance)
        scaled = reflectance * np.float32(REFLECTANCE_SCALE)
        pixels = np.rint(scaled, out=scaled).clip(1, UNKNOWN, out=scaled).astype(np.uint16)
        pixels *= series.has_data

        days_away = series.days_to_clear(day)
        filled = np.select([~series.has_data, kept, np.isinf(days_away)], [UNKNOWN, KEPT, NEVER_CLEAR], FILLED)
        return Filled(pixels, np.stack([filled, np.rint(days_away).clip(max=UNKNOWN)]).astype(np.uint16))


def time_on(series: Series, day: date) -> float:
    """When on a day the ground is wanted: when its clearest date was taken, or else at noon."""
    number = (day - EPOCH).days
    own = np.flatnonzero(np.floor(series.days) == number)
    return float(series.days[own[series.clear_counts[own].argmax()]]) if len(own) else number + 0.5
