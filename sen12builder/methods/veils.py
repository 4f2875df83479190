"""Thin cloud and shadow change the light smoothly, so the detail under them is still the ground's."""

import numpy as np

from sen12builder.bands import Array, Mask
from sen12builder.imaging.filters import block_sums, box_mean, enlarge, ramp

BLOCK_PX = 4
RADIUS_BLOCKS = 2
# Between these correlations with the estimate, what the date shows goes from no say to its full one.
TRUSTED_CORRELATION = (0.3, 0.9)
FULL_SAY = 0.8
MOST_GAIN = 4
_LEAST_VARIANCE = 1e-7


def with_veiled_detail(estimate: Array, seen: Array, mask: Array) -> Array:
    """Level and contrast stay the `estimate`'s, and the pattern comes partly from what was `seen`. It overwrites it."""
    for kind in (Mask.THIN, Mask.SHADOW):
        under = mask == int(kind)
        if not under.any():
            continue
        rows, columns = (np.flatnonzero(under.any(axis)) for axis in (1, 0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        _add_detail(estimate[:, *box], seen[:, *box], under[box])
    return estimate


def _add_detail(estimate: Array, seen: Array, under: Array) -> None:
    weights = under.astype(np.float32)

    def local_sum(image: Array) -> Array:
        return box_mean(block_sums(image, BLOCK_PX), RADIUS_BLOCKS)

    def in_full(field: Array) -> Array:
        return enlarge(field, BLOCK_PX, under.shape)

    counts = local_sum(weights) + np.float32(1e-6)
    for ours, theirs in zip(estimate, seen, strict=True):
        ours_under, theirs_under = ours * weights, theirs * weights
        our_mean, their_mean = local_sum(ours_under) / counts, local_sum(theirs_under) / counts
        our_variance = (local_sum(ours_under * ours) / counts - our_mean**2).clip(_LEAST_VARIANCE)
        their_variance = (local_sum(theirs_under * theirs) / counts - their_mean**2).clip(_LEAST_VARIANCE)
        covariance = local_sum(ours_under * theirs) / counts - our_mean * their_mean
        correlation = covariance / np.sqrt(our_variance * their_variance)
        say = box_mean(FULL_SAY * ramp(correlation, *TRUSTED_CORRELATION), 1)
        gain = np.sqrt(our_variance / their_variance).clip(max=MOST_GAIN)
        unveiled = in_full(say * gain) * theirs + in_full(say * (our_mean - gain * their_mean))
        ours += (unveiled - in_full(say) * ours) * weights
