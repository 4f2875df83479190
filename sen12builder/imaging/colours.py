"""How reflectance, backscatter and masks are shown to people."""

import colorsys
from collections.abc import Sequence

import numpy as np

from sen12builder.bands import CLOUD_AND_SHADOW, FLAGGED_CLASSES, MASK_CLASSES, TRUE_COLOUR, Array, Mask

MASK_LEGEND = {kind.label: kind.colour[:3] for kind in FLAGGED_CLASSES}


def true_colour(reflectance: Array) -> Array:
    """uint8 (y, x, 3) from (3, y, x) red, green and blue reflectance. The curve keeps detail in cloud."""
    light = np.moveaxis(reflectance, 0, -1).clip(0, 1)
    return np.asarray(255 * (1.22 * light / (light + 0.22)) ** 0.85).astype(np.uint8)


def radar_colour(decibels: Array) -> Array:
    """uint8 (y, x, 3) from (2, y, x) dB: VV as blue and VH as green. No mask has such colours."""
    vv, vh = np.nan_to_num(decibels, nan=-99)
    blue = (255 / 18 * (vv + 21)).clip(0, 255).astype(np.uint8)
    green = (255 / 18 * (vh + 27)).clip(0, 255).astype(np.uint8)
    # Blue leans to cyan, away from the purple of shadow.
    leaning = np.maximum(green, green // 2 + blue // 2)
    return np.dstack([np.minimum(blue, green) // 4 * 3, leaning, blue])


def mask_colour(mask: Array) -> Array:
    """uint8 (y, x, 4), transparent where the sky is clear."""
    table = np.zeros((256, 4), np.uint8)
    for kind in MASK_CLASSES:
        table[kind.value] = kind.colour
    table[CLOUD_AND_SHADOW] = table[Mask.THICK]
    return np.asarray(table[mask])


def shown_bands(bands: Sequence[str]) -> list[int]:
    """The numbers of red, green and blue, or else of the first band, which is then shown in grey."""
    if set(TRUE_COLOUR) <= set(bands):
        return [bands.index(band) for band in TRUE_COLOUR]
    return [0, 0, 0]


def class_colour(value: int) -> tuple[int, int, int, int]:
    """For a class that has none of its own. Turning the hue by the golden ratio keeps any number of them apart."""
    colour = colorsys.hsv_to_rgb(value * 0.618034 % 1, 0.65, (0.9, 0.7)[value % 2])
    red, green, blue = (round(255 * part) for part in colour)
    return red, green, blue, 255
