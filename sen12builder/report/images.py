"""The report's pictures: a world map, and each date of a site at full resolution."""

import functools
import io
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from sen12builder.bands import DB_SCALE, REFLECTANCE_SCALE, Array, Scl
from sen12builder.imaging.colours import mask_colour, radar_colour, shown_bands, true_colour
from sen12builder.sites.strata import igbp_classes
from sen12builder.store.frames import NO_PARTNER
from sen12builder.store.layers import Layer
from sen12builder.store.pictures import LayerPicture, layer_picture
from sen12builder.store.reader import SiteReader

# A larger site also gets small copies, for the page that shows all its dates.
MAX_TILE_PX = 768
SMALL_PX = 384
SMALL = "small-"
TILED_VIEWS = ("optical", "radar", "mask")
LAND_COLOUR = (150, 160, 150)
LAND_OPACITY = 110
SCL_LEGEND = {
    Scl.NO_DATA: ("no data", (0, 0, 0)),
    Scl.DEFECTIVE: ("defective", (220, 30, 30)),
    Scl.DARK: ("dark", (70, 70, 70)),
    Scl.SHADOW: ("shadow", (110, 60, 10)),
    Scl.VEGETATION: ("plants", (40, 150, 50)),
    Scl.BARE: ("bare", (205, 190, 130)),
    Scl.WATER: ("water", (30, 70, 220)),
    Scl.UNCLASSIFIED: ("unclassified", (130, 130, 130)),
    Scl.CLOUD_LIKELY: ("cloud, likely", (200, 200, 200)),
    Scl.CLOUD: ("cloud", (255, 255, 255)),
    Scl.CIRRUS: ("cirrus", (110, 205, 250)),
    Scl.SNOW: ("snow", (250, 150, 250)),
}

Draw = Callable[[], Image.Image]


def world_png() -> bytes:
    """Land on a transparent sea, from 180 W to 180 E and from pole to pole."""
    land = igbp_classes()[1::2, 1::2] > 0
    return encoded(
        _paletted(land.astype(np.uint8), np.array([(0, 0, 0, 0), (*LAND_COLOUR, LAND_OPACITY)])), "world.png"
    )


def views_of(stored: SiteReader, date: int) -> dict[str, str]:
    """The file of each view that a date has."""
    files = {"optical": f"{date}-optical.jpg"}
    if (partner := stored.partners[date]) != NO_PARTNER:
        files["radar"] = f"{partner}-radar.jpg"
    files |= {"mask": f"{date}-mask.png", "doubt": f"{date}-doubt.png"}
    if stored.record.frames["scl_cloud"][date] is not None:
        files["scl"] = f"{date}-scl.png"
    return files


def site_pictures(stored: SiteReader, bands: Sequence[str]) -> dict[str, Draw]:
    """What draws each file of a site."""

    def optical(date: int) -> Image.Image:
        pixels = np.empty((3, *stored.site.grid.shape), np.uint16)
        stored.layer("s2").window_into(date, 0, 0, pixels, shown_bands(bands))
        return Image.merge("RGB", [Image.fromarray(_brightness().take(band)) for band in pixels])

    def radar(date: int) -> Image.Image:
        return Image.fromarray(radar_colour(stored.layer("s1").frame(stored.partners[date]) / np.float32(DB_SCALE)))

    def classes(layer: str, palette: Array, date: int) -> Image.Image:
        return _paletted(stored.layer(layer).frame(date), palette)

    doubt = np.linspace(255, 0, 101)[:, None].repeat(3, 1)
    drawers: dict[str, Callable[[int], Image.Image]] = {
        "optical": optical,
        "radar": radar,
        "mask": functools.partial(classes, "mask", mask_colour(np.arange(256))),
        "doubt": functools.partial(classes, "clear_sky", doubt),
        "scl": functools.partial(classes, "scl", np.array([colour for _, colour in SCL_LEGEND.values()])),
    }
    pictures: dict[str, Draw] = {}
    for date in range(len(stored.partners)):
        for view, name in views_of(stored, date).items():
            pictures[name] = functools.partial(drawers[view], date)
            if view in TILED_VIEWS and stored.site.grid.width > MAX_TILE_PX:
                pictures[SMALL + name] = functools.partial(_small, pictures[name])
    for layer in stored.static_layers:
        pictures[f"layer-{layer.name}.png"] = functools.partial(_layer_image, stored, layer)
    return pictures


def picture_of(stored: SiteReader, layer: Layer) -> LayerPicture:
    """A static layer, with its legend."""
    return layer_picture(layer, stored.layer(layer.name).frame())


def encoded(picture: Image.Image, name: str) -> bytes:
    """In the format that its name says."""
    file = io.BytesIO()
    picture.save(file, "JPEG" if name.endswith(".jpg") else "PNG", quality=88, subsampling=0, compress_level=1)
    return file.getvalue()


@functools.cache
def _brightness() -> Array:
    """That of each stored value."""
    return true_colour(np.arange(1 << 16).reshape(1, 1, -1) / REFLECTANCE_SCALE).ravel()


def _paletted(values: Array, palette: Array) -> Image.Image:
    picture = Image.fromarray(values)
    picture.putpalette(palette.astype(np.uint8).tobytes(), "RGBA"[: palette.shape[1]])
    return picture


def _small(draw: Draw) -> Image.Image:
    return draw().resize((SMALL_PX, SMALL_PX), Image.Resampling.BOX)


def _layer_image(stored: SiteReader, layer: Layer) -> Image.Image:
    return Image.fromarray(picture_of(stored, layer).pixels)
