"""Stored frames as Cloud-Optimized GeoTIFFs that say what their numbers mean."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sen12builder.bands import DB_SCALE, Array
from sen12builder.grid import Grid
from sen12builder.store.layers import LAYERS, Layer

# Sensor noise leaves higher levels little to gain.
DEFLATE_LEVEL = 1
# A file is padded to whole tiles, and one this small needs no overview.
SMALL_PX = 512
_LARGEST_UINT16 = 65535
_WHITE = (255, 255, 255, 255)


def layer_cog(layer: Layer, frame: Array, bands: Sequence[str], grid: Grid) -> bytes:
    """A frame in its stored integers. `bands` are those of the optical layer."""
    written = as_exported(layer)
    if written is not layer:
        frame = np.where(frame == layer.no_data, written.no_data, frame).astype(written.dtype)
    return _cog(written, frame.reshape(-1, *grid.shape), layer.channel_names(bands), grid, written.no_data)


def as_exported(layer: Layer) -> Layer:
    """Only an unsigned type can have a colour table, so classes of another take 16 bits if they fit."""
    fits = layer.classes and all(0 <= kind.value < _LARGEST_UINT16 for kind in layer.classes)
    if fits and layer.dtype not in ("uint8", "uint16"):
        return replace(layer, dtype="uint16", no_data=_LARGEST_UINT16)
    return layer


def decibel_cog(stored: Array, grid: Grid) -> bytes:
    """Radar as float32 dB, for readers that know no scale."""
    radar = LAYERS["s1"]
    decibels = np.where(stored == radar.no_data, np.nan, stored / DB_SCALE).astype(np.float32)
    return _cog(replace(radar, scale=1), decibels, radar.channel_names(()), grid, np.nan)


@contextmanager
def write_cog(path: Path, layer: Layer, names: Sequence[str], grid: Grid, tags: Mapping[str, str]) -> Iterator[Any]:
    """A rasterio dataset of any size to write windows into. It becomes the file when the block ends."""
    import rasterio.shutil

    draft = path.with_suffix(".draft")
    profile = _profile(grid, len(names), layer.dtype, layer.no_data)
    with rasterio.open(draft, "w", "GTiff", tiled=True, sparse_ok=True, interleave="band", **profile) as image:
        _describe(image, layer, names)
        image.update_tags(**tags)
        yield image
    rasterio.shutil.copy(draft, path, driver="COG", **_creation_options(layer, grid))
    draft.unlink()


def _cog(layer: Layer, pixels: Array, names: Sequence[str], grid: Grid, no_data: float) -> bytes:
    # Imported late, so that a build which exports nothing does not wait for GDAL.
    import rasterio.shutil

    profile = _profile(grid, len(pixels), pixels.dtype, no_data)
    with rasterio.MemoryFile() as memory, rasterio.open("", "w", "MEM", **profile) as image:
        image.write(pixels)
        _describe(image, layer, names)
        # Unlike closing a file opened as COG, this lets other threads run while it compresses.
        rasterio.shutil.copy(image, memory.name, driver="COG", **_creation_options(layer, grid))
        return bytes(memory.read())


def _profile(grid: Grid, count: int, dtype: Any, no_data: float) -> dict[str, Any]:
    place = {"width": grid.width, "height": grid.height, "crs": f"EPSG:{grid.epsg}", "transform": grid.affine}
    return place | {"count": count, "dtype": dtype, "nodata": no_data}


def _describe(image: Any, layer: Layer, names: Sequence[str]) -> None:
    image.descriptions = names
    image.scales = [layer.scale] * len(names)
    image.units = [layer.unit] * len(names)
    if layer.classes:
        _name_classes(image, layer)


def _name_classes(image: Any, layer: Layer) -> None:
    """TIFF's colour table has no transparency, so a transparent class is white. Only unsigned types can have one."""
    if layer.dtype in ("uint8", "uint16") and image.count == 1:
        image.write_colormap(1, {kind.value: kind.colour if kind.colour[3] else _WHITE for kind in layer.classes})
    image.update_tags(1, **{f"CLASS_{kind.value}": kind.name for kind in layer.classes})


def _creation_options(layer: Layer, grid: Grid) -> dict[str, Any]:
    options: dict[str, Any] = {"compress": "deflate", "level": DEFLATE_LEVEL, "bigtiff": "if_safer"}
    if layer.categorical:
        options |= {"predictor": "no", "overview_resampling": "nearest"}
    else:
        options |= {"predictor": "yes", "overview_resampling": "average"}
    if max(grid.shape) <= SMALL_PX:
        options |= {"blocksize": 256, "overviews": "none"}
    return options
