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
MIN_ANCHORS = 128
# Anchors times hidden pixels, which bounds the time that the kernel takes.
MAX_KERNEL_VALUES = 25_000_000
_PIXELS_AT_ONCE = 1024
_LEAST_DEVIATION = 1e-3


def spread(values: Array, most: int) -> Array:
    """At most so many of some values, from all over. The golden ratio keeps clear of an image's rows."""
    if len(values) <= most:
        return values
    return values[np.unique((np.arange(most) * 0.6180339887 % 1 * len(values)).astype(int))]


def ridge(known: Array, values: Array, wanted: Array) -> tuple[Array, Array]:
    """The values that a straight fit gives for the `known` and for the `wanted` features.

    A feature beyond the range that was seen counts as at its edge, so that a missed cloud cannot run away.
    """
    count = known.shape[1]
    mean = known.mean(1, keepdims=True)
    deviation = known.std(1, keepdims=True) + _LEAST_DEVIATION
    standard = (known - mean) / deviation
    level = values.mean(1, keepdims=True)
    gram = (standard @ standard.T).astype(np.float64) + (RIDGE * count + PRIOR_PIXELS) * np.eye(len(known))
    weights = np.linalg.solve(gram, standard @ (values - level).T).T.astype(np.float32)
    gains = weights / deviation.T
    inside = wanted.clip(known.min(1, keepdims=True) - deviation, known.max(1, keepdims=True) + deviation)
    return weights @ standard + level, gains @ inside + (level - gains @ mean)


def anchor_count(hidden_pixels: int) -> int:
    """How many known pixels the kernel can afford."""
    return min(max(MAX_KERNEL_VALUES // hidden_pixels, MIN_ANCHORS), MAX_ANCHORS)


def from_similar(known: Array, known_places: Array, values: Array, wanted: Array, wanted_places: Array) -> Array:
    """Kernel ridge regression: a pixel takes after known ones that look alike and lie near, such as its own field's.

    Places are (2, pixel), in units of the distance at which that fades.
    """
    mean = known.mean(1, keepdims=True)
    deviation = known.std(1, keepdims=True) + _LEAST_DEVIATION
    standard = (known - mean) / deviation
    _, axes = np.linalg.eigh(standard @ standard.T)
    projection = axes[:, -KERNEL_COMPONENTS:].T / deviation.T / np.float32(KERNEL_WIDTH * len(known) ** 0.5)
    origin = known_places.mean(1, keepdims=True)
    anchors = np.vstack([projection @ (known - mean), known_places - origin])
    points = np.vstack([projection @ wanted - projection @ mean, wanted_places - origin])
    # With two more rows each, one product gives minus the squared distances.
    anchor_terms = np.vstack([2 * anchors, -np.square(anchors).sum(0), -np.ones_like(anchors[0])]).T

    def kernel(some: Array) -> Array:
        exponents = anchor_terms @ np.vstack([some, np.ones_like(some[0]), np.square(some).sum(0)])
        # Smaller ones would give subnormal numbers, which are slow.
        return np.asarray(np.exp(exponents.clip(-30, 0, out=exponents), out=exponents))

    noise = np.eye(len(anchor_terms), dtype=np.float32) * KERNEL_NOISE
    weights = np.linalg.solve(kernel(anchors) + noise, values.T).T
    starts = range(0, points.shape[1], _PIXELS_AT_ONCE)
    return np.hstack([weights @ kernel(points[:, start : start + _PIXELS_AT_ONCE]) for start in starts])
