"""Stored frames as Cloud-Optimized GeoTIFFs that say what their numbers mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rasterio.io import MemoryFile

from sen12builder.bands import DB_SCALE, POLARISATIONS, RADAR_NO_DATA, REFLECTANCE_SCALE, Array, Mask
from sen12builder.grid import Grid
from sen12builder.pictures import MASK_COLOURS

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
    colours = {int(kind): colour if colour[3] else (255,) * 4 for kind, colour in MASK_COLOURS.items()}
    return _cog(mask[None], ["mask"], grid, int(Mask.NO_DATA), 1, colours=colours)


def _cog(
    pixels: Array, names: Sequence[str], grid: Grid, no_data: float, scale: float, unit: str = "", colours: Any = None
) -> bytes:
    with MemoryFile() as memory:
        with memory.open(
            driver="COG", width=grid.width, height=grid.height, count=len(pixels), dtype=pixels.dtype, nodata=no_data,
            crs=f"EPSG:{grid.epsg}", transform=grid.affine, compress="deflate", level=DEFLATE_LEVEL, bigtiff="if_safer",
            predictor="no" if colours else "yes", overview_resampling="nearest" if colours else "average",
        ) as file:  # fmt: skip
            file.write(pixels)
            file.descriptions, file.scales, file.units = names, [scale] * len(pixels), [unit] * len(pixels)
            if colours:
                file.write_colormap(1, colours)
                file.update_tags(1, **{f"CLASS_{int(kind)}": kind.name.lower() for kind in Mask})
        return bytes(memory.read())
