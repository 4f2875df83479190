"""Lays one date's real clouds over another, clear date, so that the target is exact."""

import numpy as np

from sen12builder.bands import Array, Mask
from sen12builder.imaging.filters import box_mean

# Over this radius the lender's ground averages out, and its haze or shade is left.
SMOOTHING_PX = 12
DARKEST_SHADOW = 0.15
# Zero would be no data.
_STORED_RANGE = (1, np.iinfo(np.uint16).max)


def with_clouds(clear: Array, cloudy: Array, mask: Array) -> Array:
    """uint16 (band, y, x). Thick cloud is copied, thin cloud adds its glow, and shadow its darkening."""
    result = np.where(mask == Mask.THICK, cloudy, clear)
    for kind in (Mask.THIN, Mask.SHADOW):
        under = mask == kind
        if not under.any():
            continue
        share_under = box_mean(under, SMOOTHING_PX)[under]
        for band, own, lent in zip(result, clear, cloudy, strict=True):
            own_mean = box_mean(own * under, SMOOTHING_PX)[under] / share_under
            lent_mean = box_mean(lent * under, SMOOTHING_PX)[under] / share_under
            if kind == Mask.THIN:
                glow = (lent_mean - own_mean).clip(0)
                values = own[under] + glow
            else:
                darkening = (lent_mean / np.maximum(own_mean, 1)).clip(DARKEST_SHADOW, 1)
                values = own[under] * darkening
            band[under] = values.clip(*_STORED_RANGE)
    return result
