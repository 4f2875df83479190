"""Stored frames as Cloud-Optimized GeoTIFFs that say what their numbers mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import rasterio.shutil
from rasterio.io import MemoryFile

from sen12builder.bands import DB_SCALE, MASK_CLASSES, POLARISATIONS, RADAR_NO_DATA, REFLECTANCE_SCALE, Array, Mask
from sen12builder.grid import Grid

# Sensor noise leaves higher levels little to gain.
DEFLATE_LEVEL = 1


def optical_cog(pixels: Array, bands: Sequence[str], grid: Grid) -> bytes:
    """uint16 reflectance x 10000."""
    return _cog(pixels, bands, grid, 0, 1 / REFLECTANCE_SCALE)


def radar_cog(stored: Array, grid: Grid, *, as_float: bool = False) -> bytes:
    """int16 hundredths of a dB as they are stored, or float32 dB for readers that know no scale."""
    if as_float:
        return _cog(
            np.where(stored == RADAR_NO_DATA, np.nan, stored / DB_SCALE).astype(np.float32),
            POLARISATIONS,
            grid,
            np.nan,
            1,
            "dB",
        )
    return _cog(stored, POLARISATIONS, grid, RADAR_NO_DATA, 1 / DB_SCALE, "dB")


def mask_cog(mask: Array, grid: Grid) -> bytes:
    """uint8 classes with a colour table. TIFF's has no transparency, so clear sky is white."""
    colours = {int(kind.value): kind.colour if kind.colour[3] else (255,) * 4 for kind in MASK_CLASSES}
    return _cog(mask[None], ["mask"], grid, int(Mask.NO_DATA), 1, colours=colours)


def _cog(
    pixels: Array, names: Sequence[str], grid: Grid, no_data: float, scale: float, unit: str = "", colours: Any = None
) -> bytes:
    # A file is padded to whole tiles, and one this small needs no overview.
    small = {"blocksize": 256, "overviews": "none"} if grid.width <= 512 else {}
    with MemoryFile() as memory, rasterio.open(
        "", "w", "MEM", grid.width, grid.height, len(pixels), f"EPSG:{grid.epsg}", grid.affine, pixels.dtype, no_data
    ) as image:  # fmt: skip
        image.write(pixels)
        image.descriptions, image.scales, image.units = names, [scale] * len(pixels), [unit] * len(pixels)
        if colours:
            image.write_colormap(1, colours)
            image.update_tags(1, **{f"CLASS_{int(kind)}": kind.name.lower() for kind in Mask})
        # Unlike closing a file opened as COG, this lets other threads run while it compresses.
        rasterio.shutil.copy(
            image, memory.name, driver="COG", compress="deflate", level=DEFLATE_LEVEL, bigtiff="if_safer", **small,
            predictor="no" if colours else "yes", overview_resampling="nearest" if colours else "average",
        )  # fmt: skip
        return bytes(memory.read())
