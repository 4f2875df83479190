"""Fields that are smooth over kilometres, such as haze, from the few pixels that show them."""

import numpy as np

from sen12builder.bands import Array
from sen12builder.imaging.filters import block_sums, box_mean, enlarge

# A field is worked out on blocks of this many pixels a side.
BLOCK_PX = 4
# Each wider neighbourhood has this many times the radius of the one before.
WIDENING = 3
# A neighbourhood speaks for itself once this share of it shows the field. With less, a wider one has its say.
ENOUGH_SHARE = 0.15
_TINY = np.float32(1e-6)


def smooth_field(values: Array, weights: Array, *, nearest_px: int, farthest_px: int) -> tuple[Array, Array]:
    """The weighted mean of the `values` around each pixel, and from 0 to 1 how well that is supported.

    The neighbourhood has a radius of `nearest_px` where there is enough weight, and else widens to `farthest_px`.
    """
    block_totals = block_sums(values * weights, BLOCK_PX) / BLOCK_PX**2
    block_weights = block_sums(weights, BLOCK_PX) / BLOCK_PX**2
    field = np.zeros_like(block_totals)
    support = np.zeros_like(block_totals)
    radius = max(round(nearest_px / BLOCK_PX), 1)
    while radius * BLOCK_PX <= max(farthest_px, BLOCK_PX):
        share = box_mean(block_weights, radius)
        say = (1 - support) * (share / ENOUGH_SHARE).clip(0, 1) ** 2
        field += say * box_mean(block_totals, radius) / (share + _TINY)
        support += say
        radius *= WIDENING
    field /= support + _TINY
    return box_mean(enlarge(field, BLOCK_PX, values.shape), BLOCK_PX // 2), enlarge(support, BLOCK_PX, values.shape)
