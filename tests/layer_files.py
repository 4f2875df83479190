"""Rasters and shapes as users have them, and rasterio's own answer for a site."""

import geopandas
import numpy as np
import rasterio
import rasterio.features
import rasterio.warp
from affine import Affine


def write_raster(path, pixels, crs, transform, **options):
    pixels = pixels.reshape(-1, *pixels.shape[-2:])
    count, height, width = pixels.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, pixels.dtype, **options) as file:
        file.write(pixels)
    return path


def around(grid, crs, side=90):
    """The transform of `side` pixels that reach a little beyond a site, in any system."""
    outline = grid.padded(8).outline(crs)
    (left, bottom), (right, top) = outline.min(0), outline.max(0)
    return Affine((right - left) / side, 0, left, 0, (bottom - top) / side, top)


def warped(pixels, crs, transform, grid, method, no_data=None, fill=np.nan):
    out = np.full((*pixels.shape[:-2], *grid.shape), fill, float)
    rasterio.warp.reproject(
        pixels.astype(float),
        out,
        src_crs=f"EPSG:{crs}",
        src_transform=transform,
        src_nodata=no_data,
        dst_crs=f"EPSG:{grid.epsg}",
        dst_transform=grid.affine,
        dst_nodata=fill,
        resampling=rasterio.warp.Resampling[method],
    )
    return out


def burnt(frame: geopandas.GeoDataFrame, codes, grid, fill):
    pairs = zip(frame.to_crs(grid.epsg).geometry, codes, strict=True)
    return rasterio.features.rasterize(pairs, grid.shape, fill=fill, transform=grid.affine, dtype="float64")
