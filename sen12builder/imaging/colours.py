"""How reflectance, backscatter and masks are shown to people."""

import numpy as np

from sen12builder.bands import Array, Mask

MASK_COLOURS = {
    Mask.CLEAR: (0, 0, 0, 0),
    Mask.THICK: (230, 97, 1, 255),
    Mask.THIN: (253, 224, 71, 255),
    Mask.SHADOW: (94, 60, 153, 255),
    Mask.NO_DATA: (128, 128, 128, 255),
}
MASK_LEGEND = {kind.name.lower().replace("_", " "): colour[:3] for kind, colour in MASK_COLOURS.items() if colour[3]}


def true_colour(reflectance: Array) -> Array:
    """uint8 (y, x, 3) from (3, y, x) red, green and blue reflectance. The curve keeps detail in cloud."""
    light = np.moveaxis(reflectance, 0, -1).clip(0, 1)
    return np.asarray(255 * (1.22 * light / (light + 0.22)) ** 0.85).astype(np.uint8)


def radar_colour(decibels: Array) -> Array:
    """uint8 (y, x, 3) from (2, y, x) dB: VV as red, VH as green and their ratio as blue."""
    vv, vh = np.nan_to_num(decibels, nan=-99)
    return np.asarray(255 * np.dstack([(vv + 22) / 20, (vh + 28) / 20, (vv - vh) / 18]).clip(0, 1)).astype(np.uint8)


def mask_colour(mask: Array) -> Array:
    """uint8 (y, x, 4), transparent where the sky is clear."""
    table = np.zeros((256, 4), np.uint8)
    table[list(MASK_COLOURS)] = list(MASK_COLOURS.values())
    return np.asarray(table[mask])
