"""The report's pictures: a world map, and one sheet of thumbnails for each site."""

import io
import math

import numpy as np
from PIL import Image

from sen12builder.bands import TRUE_COLOUR, Array
from sen12builder.imaging.colours import mask_colour, radar_colour, true_colour
from sen12builder.imaging.filters import shrink
from sen12builder.sites.strata import igbp_classes
from sen12builder.store.dataset import Dataset
from sen12builder.store.layers import LAYERS, Layer
from sen12builder.store.record import Record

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


def site_sheets(dataset: Dataset, record: Record) -> dict[str, bytes]:
    """True colour, the partner's radar and the mask of each date, as three sheets by file ending."""
    factor = math.ceil(record.site["size"] / THUMBNAIL_PX)
    return {
        "optical.jpg": _sheet(_optical_thumbnails(dataset, record, factor), "JPEG"),
        "radar.jpg": _sheet(_radar_thumbnails(dataset, record, factor), "JPEG"),
        MASK_SHEET: _sheet(_mask_thumbnails(dataset, record, factor), "PNG"),
    }


def _optical_thumbnails(dataset: Dataset, record: Record, factor: int) -> list[Array]:
    layer = LAYERS["s2"]
    reader = record.reader(dataset.location, layer.name)
    bands = layer.channel_names(dataset.recipe.bands)
    shown = [bands.index(band) for band in TRUE_COLOUR]
    return [true_colour(_shrunk_in_units(reader.frame(date)[shown], layer, factor)) for date in _dates(record)]


def _radar_thumbnails(dataset: Dataset, record: Record, factor: int) -> list[Array]:
    """One for each optical date: its partner, or black."""
    layer = LAYERS["s1"]
    reader = record.reader(dataset.location, layer.name)
    side = math.ceil(record.site["size"] / factor)
    black = np.zeros((side, side, 3), np.uint8)
    return [
        radar_colour(_shrunk_in_units(reader.frame(partner), layer, factor)) if partner >= 0 else black
        for partner in record.frames["s1_index"]
    ]


def _mask_thumbnails(dataset: Dataset, record: Record, factor: int) -> list[Array]:
    reader = record.reader(dataset.location, "mask")
    return [mask_colour(reader.frame(date)[::factor, ::factor]) for date in _dates(record)]


def _dates(record: Record) -> range:
    return range(len(record.frames["s1_index"]))


def _shrunk_in_units(stored: Array, layer: Layer, factor: int) -> Array:
    # float32 holds 10,000 exactly, but not 0.0001.
    stored_per_unit = 1 / layer.scale
    return shrink(stored, factor) / stored_per_unit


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
