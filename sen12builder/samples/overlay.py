"""Lays one date's real clouds over another, clear date, so that the target is exact."""

import numpy as np

from sen12builder.bands import Array, Mask
from sen12builder.imaging.filters import box_mean

# Over this radius the lender's ground averages out, and its haze or shade is left.
SMOOTHING_PX = 12
DARKEST_SHADOW = 0.15


def with_clouds(clear: Array, cloudy: Array, mask: Array) -> Array:
    """uint16 (band, y, x). Thick cloud is copied, thin cloud adds its glow, and shadow its darkening."""
    result = np.where(mask == Mask.THICK, cloudy, clear)
    for kind in (Mask.THIN, Mask.SHADOW):
        if not (under := mask == kind).any():
            continue
        share = box_mean(under, SMOOTHING_PX)[under]
        for band, own, lent in zip(result, clear, cloudy, strict=True):
            here, there = (box_mean(image * under, SMOOTHING_PX)[under] / share for image in (own, lent))
            if kind == Mask.THIN:
                values = own[under] + (there - here).clip(0)
            else:
                values = own[under] * (there / np.maximum(here, 1)).clip(DARKEST_SHADOW, 1)
            band[under] = values.clip(1, 65535)
    return result
