"""How a static layer is shown to people."""

from typing import NamedTuple

import numpy as np

from sen12builder.bands import Array
from sen12builder.imaging.colours import class_colour
from sen12builder.store.layers import Category, Layer

MAX_CLASSES_IN_LEGEND = 16
MAX_UNNAMED_CLASSES = 64
# Short of white, which is the page where there is no data.
LIGHTEST = 225
# A colour table is padded with black, so its black classes are not listed.
_BLACK = (0, 0, 0, 255)


class LayerPicture(NamedTuple):
    """uint8 (y, x, 4) `pixels`, transparent where there is no data, with the classes or the range that they show."""

    pixels: Array
    legend: list[Category]
    caption: str


def layer_picture(layer: Layer, image: Array) -> LayerPicture:
    """Of a layer's first band: classes in their colours, and numbers from dark to light."""
    band = image[0] if layer.channels else image
    present = layer.has_data(band)
    pixels = np.zeros((*band.shape, 4), np.uint8)
    if not present.any():
        return LayerPicture(pixels, [], "no data")
    values, numbers = np.unique(band[present], return_inverse=True)
    # Whole numbers may as well be measurements.
    if layer.classes or (layer.categorical and not layer.channels and len(values) <= MAX_UNNAMED_CLASSES):
        known = {kind.value: kind for kind in layer.classes}
        shown = [
            known.get(value) or Category(value, str(value), _BLACK if known else class_colour(value))
            for value in values.tolist()
        ]
        pixels[present] = np.array([kind.colour for kind in shown], np.uint8)[numbers]
        return LayerPicture(pixels, shown if len(shown) <= MAX_CLASSES_IN_LEGEND else [], "")
    least, most = float(band[present].min()), float(band[present].max())
    pixels[present] = (LIGHTEST * (band[present] - least) / ((most - least) or 1)).astype(np.uint8)[:, None]
    pixels[present, 3] = 255
    return LayerPicture(pixels, [], f"{least:.4g} to {most:.4g} {layer.unit}".strip())
