"""The report's pictures: a world map, and one sheet of thumbnails for each site."""

import io

import numpy as np
from PIL import Image

from sen12builder.bands import DB_SCALE, REFLECTANCE_SCALE, TRUE_COLOUR, Array
from sen12builder.imaging.colours import mask_colour, radar_colour, true_colour
from sen12builder.imaging.filters import shrink
from sen12builder.sites.strata import igbp_classes
from sen12builder.store.dataset import Dataset
from sen12builder.store.record import Record

THUMBNAIL_PX, SHEET_COLUMNS = 256, 16
LAND_COLOUR = (150, 160, 150)


def world_png() -> bytes:
    """Land on a transparent sea, from 180 W to 180 E and from pole to pole."""
    land = igbp_classes()[1::2, 1::2] > 0
    picture = Image.new("RGBA", (1800, 900), LAND_COLOUR)
    picture.putalpha(Image.fromarray(land.astype(np.uint8) * 110).reduce(2))
    return _encoded(picture, "PNG")


def site_sheets(dataset: Dataset, record: Record) -> dict[str, bytes]:
    """True colour, the partner's radar and the mask of each date, as three sheets by file ending."""
    s2, s1, mask = (record.reader(dataset.location, name) for name in ("s2", "s1", "mask"))
    shown, partners = [dataset.recipe.bands.index(band) for band in TRUE_COLOUR], record.frames["s1_index"]
    factor = -(-record.site["size"] // THUMBNAIL_PX)
    optical = [true_colour(shrink(s2.frame(date)[shown], factor) / REFLECTANCE_SCALE) for date in range(len(partners))]
    radar = [
        radar_colour(shrink(s1.frame(n), factor) / DB_SCALE) if n >= 0 else np.zeros_like(optical[0]) for n in partners
    ]
    masks = [mask_colour(mask.frame(date)[::factor, ::factor]) for date in range(len(partners))]
    return {
        "optical.jpg": _sheet(optical, "JPEG"),
        "radar.jpg": _sheet(radar, "JPEG"),
        "mask.png": _sheet(masks, "PNG"),
    }


def _sheet(pictures: list[Array], kind: str) -> bytes:
    side, _, channels = pictures[0].shape
    sheet = np.zeros((-(-len(pictures) // SHEET_COLUMNS) * side, SHEET_COLUMNS * side, channels), np.uint8)
    for number, picture in enumerate(pictures):
        row, column = divmod(number, SHEET_COLUMNS)
        sheet[row * side : (row + 1) * side, column * side : (column + 1) * side] = picture
    return _encoded(Image.fromarray(sheet), kind)


def _encoded(picture: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, quality=85, compress_level=1)
    return file.getvalue()
