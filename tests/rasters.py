"""Writes small rasters, and reads them back through a test server."""

import rasterio

from sen12builder.catalog.profile import load_profile
from sen12builder.catalog.provider import Provider
from sen12builder.grid import Grid
from sen12builder.read.opening import open_raster
from sen12builder.read.raster import RemoteFile
from sen12builder.support import runtime
from sen12builder.support.quota import Quota

GRID = Grid(32633, 500_010, 5_000_040, 0, 0, 20, 20)


def write(path, pixels, area_or_point="Area", **options):
    profile = {"driver": "GTiff", "crs": "EPSG:32633", "transform": GRID.affine, "count": 1, "dtype": pixels.dtype}
    with rasterio.open(path, "w", height=len(pixels), width=pixels.shape[1], **profile | options) as file:
        file.update_tags(AREA_OR_POINT=area_or_point)
        file.write(pixels, 1)


def read(server, name, rows, columns, neighbourhood=None, shared_rows=None, **settings):
    provider = Provider(load_profile(server.profile(**settings)), Quota("test"))
    file = RemoteFile(f"{server.url}/blob/{name}", provider.fetcher, provider.signer("c"))
    raster = runtime.wait(open_raster(file, neighbourhood=neighbourhood))
    return raster, runtime.wait(raster.read(rows, columns, shared_rows))
