"""Thin cloud and shadow change the light smoothly, so the detail under them is still the ground's."""

import numpy as np

from sen12builder.bands import Array, Mask
from sen12builder.imaging.filters import block_sums, box_mean, ramp

# Level and contrast are measured on every other pixel, over blocks.
STRIDE = 2
BLOCK_PX = 8
RADIUS_BLOCKS = 1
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
    weights = _sampled(under)

    def local_sum(image: Array) -> Array:
        return box_mean(block_sums(image, BLOCK_PX // STRIDE), RADIUS_BLOCKS)

    counts = local_sum(weights) + np.float32(1e-6)
    rows, columns = np.nonzero(under)
    blocks = rows // BLOCK_PX * counts.shape[1] + columns // BLOCK_PX
    for our_band, their_band in zip(estimate, seen, strict=True):
        ours, theirs = _sampled(our_band) * weights, _sampled(their_band) * weights
        our_mean, their_mean = local_sum(ours) / counts, local_sum(theirs) / counts
        our_variance = np.maximum(local_sum(ours * ours) / counts - our_mean**2, _LEAST_VARIANCE)
        their_variance = np.maximum(local_sum(theirs * theirs) / counts - their_mean**2, _LEAST_VARIANCE)
        covariance = local_sum(ours * theirs) / counts - our_mean * their_mean
        correlation = covariance / np.sqrt(our_variance * their_variance)
        say = box_mean(FULL_SAY * ramp(correlation, *TRUSTED_CORRELATION), 1)
        gain = np.minimum(np.sqrt(our_variance / their_variance), MOST_GAIN)
        unveiled = (say * gain).take(blocks) * their_band[under] + (say * (our_mean - gain * their_mean)).take(blocks)
        our_band[under] = (1 - say).take(blocks) * our_band[under] + unveiled


def _sampled(image: Array) -> Array:
    return image[::STRIDE, ::STRIDE].astype(np.float32)
