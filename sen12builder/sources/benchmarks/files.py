"""Reads a benchmark's GeoTIFFs into the values that are stored. Nothing is resampled."""

import warnings
from typing import Any

import numpy as np

from sen12builder.bands import DB_SCALE, L1C_BANDS, POLARISATIONS, RADAR_NO_DATA, Array
from sen12builder.errors import SourceLostError
from sen12builder.grid import Grid
from sen12builder.recipe import MAX_SIZE, MIN_SIZE

# No patch of land or sea is this dark in every band, in reflectance x 10000.
_LEAST_BRIGHTEST = 10
_MOST_OPTICAL = np.iinfo(np.uint16).max
_MOST_RADAR = np.iinfo(np.int16).max


def read_file(path: str, bands: int, *, crop_px: int | None, side: int | None = None) -> tuple[Array, Grid]:
    """The first `bands` of a square file, or of its middle, and their grid. Any fault is a `SourceLostError`."""
    import rasterio
    from rasterio.errors import NotGeoreferencedWarning, RasterioError

    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            image = rasterio.open(path, driver="GTiff")
        with image:
            height, width = (min(length, crop_px or length) for length in image.shape)
            if height != width or not MIN_SIZE <= width <= MAX_SIZE or side not in (None, width):
                wanted = f"{side} px as the rest of its patch" if side else f"a square of {MIN_SIZE} to {MAX_SIZE} px"
                raise SourceLostError(f"{path} is {image.width} x {image.height} px, not {wanted}")
            if image.count < bands:
                raise SourceLostError(f"{path} has {image.count} of {bands} bands")
            row = image.height // 2 - height // 2
            column = image.width // 2 - width // 2
            pixels = image.read(range(1, bands + 1), window=((row, row + height), (column, column + width)))
            return pixels, _grid_of(image, path).window(row, column, height, width)
    except RasterioError as error:
        raise SourceLostError(f"{path} is missing, cut short or corrupt ({error})") from None


def read_optical(path: str, *, crop_px: int | None, side: int | None = None) -> tuple[Array, Grid]:
    """uint16 reflectance x 10000. Floats are rounded, and NaN becomes no data."""
    pixels, grid = read_file(path, len(L1C_BANDS), crop_px=crop_px, side=side)
    if pixels.dtype == np.uint16:
        return pixels, grid
    values = np.nan_to_num(pixels.astype(np.float32))
    if 0 < values.max() < _LEAST_BRIGHTEST:
        raise SourceLostError(f"{path} holds values up to {values.max():.2g}, not reflectance x 10000")
    return values.round().clip(0, _MOST_OPTICAL).astype(np.uint16), grid


def read_radar(path: str, *, crop_px: int | None, side: int) -> tuple[Array, Grid]:
    """int16 hundredths of a dB, from dB with NaN for no data."""
    decibels, grid = read_file(path, len(POLARISATIONS), crop_px=crop_px, side=side)
    hundredths = (decibels.astype(np.float64) * DB_SCALE).round().clip(-_MOST_RADAR, _MOST_RADAR)
    return np.where(np.isnan(hundredths), RADAR_NO_DATA, hundredths).astype(np.int16), grid


def _grid_of(image: Any, path: str) -> Grid:
    epsg = image.crs.to_epsg() if image.crs else None
    step_x, shear_x, left, shear_y, minus_step_y, top = image.transform[:6]
    if epsg is None or shear_x or shear_y or step_x <= 0 or minus_step_y >= 0:
        raise SourceLostError(f"{path} has lost its georeferencing: it needs an EPSG code, and north at the top")
    return Grid(epsg, left, top, image.width, image.height, step_x, -minus_step_y)
