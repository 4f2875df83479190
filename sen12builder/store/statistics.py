"""Sums that are gathered while building, so that scaling never needs a pass over the pixels."""

import numpy as np

from sen12builder.bands import DB_SCALE, Array

# One pixel in nine gives a dataset's mean and deviation to more digits than scaling needs.
STRIDE = 3
CLIPPED_SHARE = 0.02


def optical_moments(pixels: Array, valid: Array) -> Array:
    """The number of pixels, then each band's sum, then each band's sum of squares."""
    kept = valid[1::STRIDE, 1::STRIDE].ravel()
    values = pixels[:, 1::STRIDE, 1::STRIDE].astype(np.float64).reshape(len(pixels), -1)
    values = values if kept.all() else values[:, kept]
    return np.concatenate([[values.shape[1]], values.sum(1), np.einsum("bn,bn->b", values, values)])


def radar_statistics(pixels: Array, valid: Array) -> tuple[Array, list[int]]:
    """Moments in dB, and each polarisation's 2nd and 98th percentile in hundredths of a dB."""
    moments, percentiles = optical_moments(pixels, valid), []
    moments[1:] /= np.repeat([DB_SCALE, DB_SCALE**2], len(pixels))
    for layer in pixels:
        values = layer.ravel() if valid.all() else layer[valid]
        lowest = int(values.min())
        below = np.bincount(np.subtract(values, lowest, dtype=np.intp)).cumsum()
        percentiles += (
            below.searchsorted(np.array([CLIPPED_SHARE, 1 - CLIPPED_SHARE]) * len(values)) + lowest
        ).tolist()
    return moments, percentiles
