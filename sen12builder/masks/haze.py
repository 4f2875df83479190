"""Haze as a field: measured where the ground is dark and steady, and carried across the rest."""

import numpy as np

from sen12builder.bands import Array
from sen12builder.imaging.fields import smooth_field
from sen12builder.imaging.filters import ramp
from sen12builder.masks.reference import BLUE, NIR, RED

NEAREST_METRES = 160
FARTHEST_METRES = 1600
# A field means nothing where less of it rests on measurements.
LEAST_SUPPORT = 0.5
# Bright cloud must not count for more than haze does, or it would spread over the clear ground beside it.
RISE_RANGE = (-0.01, 0.045)
# Its least is above 0, which stands for no measurement.
EXCESS_RANGE = (0.001, 0.06)
# The ground brightens here and there by itself, but nothing dark stays dark under haze.
WEIGHT_OF_UNLIFTED = 3
# What clear air adds to the excess of blue at the top of the atmosphere, under a low sun.
CLEAR_AIR_EXCESS = 0.065


def rise_over_dark_ground(ground: Array, usual: Array, comparable: Array, metres: float) -> Array:
    """How much haze adds to blue, from (band, y, x) reflectance today and as `usual`. It is 0 where nothing tells."""
    blue_rise = ground[BLUE] - usual[BLUE]
    red_rise = ground[RED] - usual[RED]
    # Haze lifts blue about as much as red. Bare soil and ripe crops lift red twice as much, which is taken off.
    from_ground = (red_rise - 1.3 * blue_rise).clip(0)
    rise = (blue_rise - from_ground).clip(*RISE_RANGE)
    is_dark = ramp(usual[RED], 0.25, 0.05)
    trust = 1 + (WEIGHT_OF_UNLIFTED - 1) * ramp(blue_rise, 0.015, 0.005)
    return _field(rise, comparable * is_dark * trust, metres)


def excess_over_plants(ground: Array, usable: Array, metres: float, *, top_of_atmosphere: bool) -> Array:
    """How much blue exceeds half of red over green plants, on one date alone.

    Leaves absorb both, so under a clear sky that is about 0.01, and haze adds over half its own brightness.
    """
    red, nir = ground[RED], ground[NIR]
    is_green = ramp(nir - red, 0.1, 0.2) * ramp(nir / red.clip(1e-3), 1.6, 2.4)
    excess = ground[BLUE] - red / 2 - np.float32(CLEAR_AIR_EXCESS if top_of_atmosphere else 0)
    return _field(excess.clip(*EXCESS_RANGE), usable * is_green, metres)


def _field(values: Array, weights: Array, metres: float) -> Array:
    nearest_px, farthest_px = round(NEAREST_METRES / metres), round(FARTHEST_METRES / metres)
    field, support = smooth_field(values, weights, nearest_px=nearest_px, farthest_px=farthest_px)
    return np.asarray(field * (support > LEAST_SUPPORT))
