"""Sums that are gathered while building, so that scaling never needs a pass over the pixels."""

import numpy as np

from sen12builder.bands import DB_SCALE, Array

# One pixel in nine gives a dataset's mean and deviation to more digits than scaling needs.
STRIDE = 3
CLIPPED_SHARE = 0.02


def moments(pixels: Array, valid: Array) -> Array:
    """The number of pixels, then each channel's sum, then each channel's sum of squares."""
    counted = valid[1::STRIDE, 1::STRIDE].ravel()
    values = pixels[:, 1::STRIDE, 1::STRIDE].astype(np.float64).reshape(len(pixels), -1)
    if not counted.all():
        values = values[:, counted]
    return np.concatenate([[values.shape[1]], values.sum(1), np.einsum("bn,bn->b", values, values)])


def radar_moments(backscatter: Array, valid: Array) -> Array:
    """The `moments` in dB of stored backscatter."""
    sums = moments(backscatter, valid)
    sums[1:] /= np.repeat([DB_SCALE, DB_SCALE**2], len(backscatter))
    return sums


def radar_percentiles(backscatter: Array, valid: Array) -> list[int]:
    """The 2nd and 98th percentile of VV, then of VH, in hundredths of a dB."""
    if not valid.any():
        return [0, 0] * len(backscatter)
    percentiles = []
    for image in backscatter:
        values = image.ravel() if valid.all() else image[valid]
        lowest = int(values.min())
        at_or_below = np.bincount(np.subtract(values, lowest, dtype=np.intp)).cumsum()
        ranks = np.array([CLIPPED_SHARE, 1 - CLIPPED_SHARE]) * len(values)
        percentiles += (at_or_below.searchsorted(ranks) + lowest).tolist()
    return percentiles
