"""The c-factor of Roy et al. (2016, 2017), which turns reflectance into what a view from straight above would show.

It uses fixed parameters of the Ross-Thick and Li-Sparse model for each band, and keeps the sun where it was.
"""

import math

import numpy as np

from sen12builder.bands import Array

# The isotropic, geometric and volumetric weights. B8A has none of its own, and lies within B08.
_WEIGHTS = {
    "B02": (0.0774, 0.0079, 0.0372),
    "B03": (0.1306, 0.0178, 0.0580),
    "B04": (0.1690, 0.0227, 0.0574),
    "B05": (0.2085, 0.0256, 0.0845),
    "B06": (0.2316, 0.0273, 0.1003),
    "B07": (0.2599, 0.0294, 0.1197),
    "B08": (0.3093, 0.0330, 0.1535),
    "B8A": (0.3093, 0.0330, 0.1535),
    "B11": (0.3430, 0.0453, 0.1154),
    "B12": (0.2658, 0.0387, 0.0639),
}
CORRECTED_BANDS = tuple(_WEIGHTS)
ANGLES = tuple(f"{whose}_{angle}" for whose in ("sun", *CORRECTED_BANDS) for angle in ("zenith", "azimuth"))
"""What is stored of each date, in degrees."""
# ESA gives angles every 5 km.
MAX_NODE_SPACING_PX = 128
# The height of a crown's centre over its radius, in the geometric kernel.
_CROWN_HEIGHT = 2


def angle_nodes(size: int) -> int:
    """How many nodes lie along a site's side, from edge to edge."""
    return math.ceil(size / MAX_NODE_SPACING_PX) + 1


def nadir_factors(angles: Array) -> dict[str, Array]:
    """(y, x) factors for each of the `CORRECTED_BANDS`, from (angle, y, x) `ANGLES`."""
    (sun_zenith, sun_azimuth), *views = np.radians(angles, dtype=float).reshape(-1, 2, *angles.shape[1:])
    factors = {}
    for band, (zenith, azimuth) in zip(CORRECTED_BANDS, views, strict=True):
        between = sun_azimuth - azimuth
        from_above = _reflectance(band, sun_zenith, 0 * zenith, between)
        factors[band] = (from_above / _reflectance(band, sun_zenith, zenith, between)).astype(np.float32)
    return factors


def node_weights(size: int, first: int, length: int) -> Array:
    """float32 (pixel, node): how much each node bears on `length` pixels from the `first`, along one side."""
    nodes = angle_nodes(size)
    positions = (np.arange(first, first + length) + 0.5) / size * (nodes - 1)
    return np.asarray((1 - abs(positions[:, None] - np.arange(nodes))).clip(0), np.float32)


def _reflectance(band: str, sun: Array, view: Array, between: Array) -> Array:
    """The model's, for two zenith angles and the azimuth between them, in radians."""
    isotropic, geometric, volumetric = _WEIGHTS[band]
    cos_phase = (np.cos(sun) * np.cos(view) + np.sin(sun) * np.sin(view) * np.cos(between)).clip(-1, 1)
    phase = np.arccos(cos_phase)
    ross_thick = ((np.pi / 2 - phase) * cos_phase + np.sin(phase)) / (np.cos(sun) + np.cos(view)) - np.pi / 4

    secants = 1 / np.cos(sun) + 1 / np.cos(view)
    tangents = np.tan(sun) * np.tan(view)
    distance_squared = np.tan(sun) ** 2 + np.tan(view) ** 2 - 2 * tangents * np.cos(between)
    cos_overlap = _CROWN_HEIGHT * np.sqrt(distance_squared.clip(0) + (tangents * np.sin(between)) ** 2) / secants
    angle = np.arccos(cos_overlap.clip(-1, 1))
    overlap = (angle - np.sin(angle) * np.cos(angle)) * secants / np.pi
    li_sparse = overlap - secants + (1 + cos_phase) / (2 * np.cos(sun) * np.cos(view))
    return np.asarray(isotropic + geometric * li_sparse + volumetric * ross_thick)
