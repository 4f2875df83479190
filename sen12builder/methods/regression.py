"""Learns on the visible pixels of a date how they differ from a guess, and carries that to the hidden ones.

Features are (feature, pixel) and values (band, pixel). No random number is drawn, so a result never varies.
"""

import numpy as np

from sen12builder.bands import Array

RIDGE = 0.03
# In a few fields, many pixels say little more than one. This many count for nothing against the guess.
PRIOR_PIXELS = 100
KERNEL_COMPONENTS = 10
KERNEL_WIDTH = 0.7
KERNEL_NOISE = 0.3
MAX_ANCHORS = 1200
MIN_ANCHORS = 96
# Anchors times hidden pixels, which bounds the time that the kernel takes.
MAX_KERNEL_VALUES = 16_000_000
PIXELS_AT_ONCE = 2048
# Smaller ones would give subnormal numbers, which are slow.
_LEAST_EXPONENT = -30
_LEAST_DEVIATION = 1e-3


def spread(values: Array, most: int) -> Array:
    """At most so many of some values, from all over. The golden ratio keeps clear of an image's rows."""
    if len(values) <= most:
        return values
    shares = np.arange(most) * 0.6180339887 % 1
    return np.asarray(values[np.unique((shares * len(values)).astype(int))])


def anchor_count(hidden_pixels: int) -> int:
    """How many known pixels the kernel can afford."""
    return min(max(MAX_KERNEL_VALUES // hidden_pixels, MIN_ANCHORS), MAX_ANCHORS)


class Regression:
    """A ridge regression, and a kernel regression of what that leaves over.

    Under the kernel, a pixel takes after known ones that look alike and lie near, such as those of its own field.
    `places` are (2, pixel), in units of the distance at which that fades.
    """

    def __init__(self, features: Array, places: Array, values: Array, anchors: int) -> None:
        self._mean = features.mean(1, keepdims=True)
        centred = features - self._mean
        deviation = features.std(1, keepdims=True) + _LEAST_DEVIATION
        # Beyond the range that was seen, a feature counts as at its edge, so that a missed cloud cannot run away.
        self._least = centred.min(1, keepdims=True) - deviation
        self._most = centred.max(1, keepdims=True) + deviation
        standard = centred / deviation
        gram = (standard @ standard.T).astype(np.float64)

        self._level = values.mean(1, keepdims=True)
        damping = (RIDGE * features.shape[1] + PRIOR_PIXELS) * np.eye(len(gram))
        weights = np.linalg.solve(gram + damping, standard @ (values - self._level).T).T
        self._gains = (weights / deviation.T).astype(np.float32)

        main_axes = np.linalg.eigh(gram)[1][:, -KERNEL_COMPONENTS:].T
        self._projection = (main_axes / deviation.T / (KERNEL_WIDTH * len(gram) ** 0.5)).astype(np.float32)
        self._origin = places.mean(1, keepdims=True)
        some = spread(np.arange(features.shape[1]), anchors)
        points = self._points(centred[:, some], places[:, some])
        # With two more rows on either side, one product gives minus the squared distances.
        self._anchors = np.vstack([2 * points, -np.square(points).sum(0), -np.ones_like(points[0])]).T
        left_over = values[:, some] - self._level - self._gains @ centred[:, some]
        noise = KERNEL_NOISE * np.eye(len(some), dtype=np.float32)
        self._anchor_weights = np.linalg.solve(self._kernel(points) + noise, left_over.T).T

    def predict(self, features: Array, places: Array) -> Array:
        """For about `PIXELS_AT_ONCE`, which stay in the processor's cache. It overwrites the `features`."""
        features -= self._mean
        np.maximum(features, self._least, out=features)
        np.minimum(features, self._most, out=features)
        similar = self._anchor_weights @ self._kernel(self._points(features, places))
        return np.asarray(self._level + self._gains @ features + similar)

    def _points(self, centred: Array, places: Array) -> Array:
        return np.vstack([self._projection @ centred, places - self._origin])

    def _kernel(self, points: Array) -> Array:
        exponents = self._anchors @ np.vstack([points, np.ones_like(points[0]), np.square(points).sum(0)])
        np.maximum(exponents, _LEAST_EXPONENT, out=exponents)
        return np.asarray(np.exp(exponents, out=exponents))
