"""The report's pictures: a world map, and one sheet of thumbnails for each site."""

import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from sen12builder.bands import Array
from sen12builder.imaging.colours import mask_colour, radar_colour, shown_bands, true_colour
from sen12builder.imaging.filters import shrink
from sen12builder.sites.strata import igbp_classes
from sen12builder.store.frames import NO_PARTNER
from sen12builder.store.layers import LAYERS, Layer
from sen12builder.store.pictures import LayerPicture, layer_picture
from sen12builder.store.reader import SiteReader

THUMBNAIL_PX = 256
SHEET_COLUMNS = 16
MASK_SHEET = "mask.png"
LAND_COLOUR = (150, 160, 150)
LAND_OPACITY = 110


def world_png() -> bytes:
    """Land on a transparent sea, from 180 W to 180 E and from pole to pole."""
    land = igbp_classes()[1::2, 1::2] > 0
    opacity = Image.fromarray(land.astype(np.uint8) * LAND_OPACITY).reduce(2)
    picture = Image.new("RGBA", opacity.size, LAND_COLOUR)
    picture.putalpha(opacity)
    return _encoded(picture, "PNG")


def site_sheets(stored: SiteReader, bands: Sequence[str]) -> dict[str, bytes]:
    """True colour, the partner's radar and the mask of each date, as three sheets by file ending."""
    size = stored.site.grid.width
    factor = math.ceil(size / THUMBNAIL_PX)
    side = math.ceil(size / factor)
    shown = shown_bands(bands)

    def optical(date: int) -> Array:
        return true_colour(_shrunk_in_units(stored.layer("s2").frame(date)[shown], LAYERS["s2"], factor))

    def radar(partner: int) -> Array:
        if partner == NO_PARTNER:
            return np.zeros((side, side, 3), np.uint8)
        return radar_colour(_shrunk_in_units(stored.layer("s1").frame(partner), LAYERS["s1"], factor))

    def mask(date: int) -> Array:
        return mask_colour(stored.layer("mask").frame(date)[::factor, ::factor])

    dates = range(len(stored.partners))
    return {
        "optical.jpg": _sheet([optical(date) for date in dates], "JPEG"),
        "radar.jpg": _sheet([radar(partner) for partner in stored.partners], "JPEG"),
        MASK_SHEET: _sheet([mask(date) for date in dates], "PNG"),
    }


def layer_images(stored: SiteReader) -> dict[str, tuple[bytes, LayerPicture]]:
    """Each static layer as a PNG, by its name."""
    pictures = {layer.name: layer_picture(layer, stored.layer(layer.name).frame()) for layer in stored.static_layers}
    return {name: (_encoded(Image.fromarray(picture.pixels), "PNG"), picture) for name, picture in pictures.items()}


def _shrunk_in_units(frame: Array, layer: Layer, factor: int) -> Array:
    # `shrink` passes over zeros, so that is where no-data has to be.
    above_no_data = np.subtract(frame, layer.no_data, dtype=np.int32)
    return np.asarray((shrink(above_no_data, factor) + layer.no_data) * layer.scale)


def _sheet(pictures: list[Array], kind: str) -> bytes:
    side, _, channels = pictures[0].shape
    rows = math.ceil(len(pictures) / SHEET_COLUMNS)
    sheet = np.zeros((rows * side, SHEET_COLUMNS * side, channels), np.uint8)
    for number, picture in enumerate(pictures):
        row, column = divmod(number, SHEET_COLUMNS)
        sheet[row * side : (row + 1) * side, column * side : (column + 1) * side] = picture
    return _encoded(Image.fromarray(sheet), kind)


def _encoded(picture: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, quality=85, compress_level=1)
    return file.getvalue()
