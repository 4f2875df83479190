"""The peer for building: pystac-client, odc-stac and Dask, tuned, with SCL as the mask.

python benchmarks/odc_script.py PROFILE SITES OUT [--fast-driver]

Neighbouring sites are loaded as one area. With --fast-driver, odc-stac reads through sen12builder's reader.
"""

import json
import operator
import sys
import tomllib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path
from urllib.request import urlopen

import dask
import numpy as np
import odc.stac
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from pystac_client import ItemSearch
from zarr.codecs import BloscCodec

from sen12builder.bands import L2A_BANDS

PROFILE, SITES, OUT = map(Path, sys.argv[1:4])
ADDRESSES = tomllib.loads(PROFILE.read_text())
MASK_OF_SCL = np.array([255, 0, 0, 3, 0, 0, 0, 0, 1, 1, 2, 0], "uint8")


def load(collection, bands, area, **options):
    items = ItemSearch(
        f"{ADDRESSES['url']}/search", collections=[collection], bbox=area.geographic_extent.boundingbox.bbox
    ).item_collection()
    for asset in (asset for item in items for asset in item.assets.values()):
        asset.media_type = "image/tiff; application=geotiff"
    if "--fast-driver" in sys.argv:
        from sen12builder.odc import Driver

        options["driver"] = Driver(collection, PROFILE)
    else:
        token = json.load(urlopen(f"{ADDRESSES['token_url']}/{collection}"))["token"]
        options["patch_url"] = lambda href: f"{href}?{token}"
    return odc.stac.load(items, bands, geobox=area, chunks={}, groupby="solar_day", **options)


def build(sites):
    area = reduce(operator.or_, sites.values())
    optical, radar = dask.compute(
        load("sentinel-2-l2a", [*L2A_BANDS, "SCL"], area, dtype="uint16", nodata=0),
        load("sentinel-1-rtc", ["vv", "vh"], area, dtype="float32"),
        scheduler="threads",
        num_workers=32,
    )
    s2 = np.stack([optical[band].values for band in L2A_BANDS], 1)
    for frame in s2:
        np.subtract(np.maximum(frame, 1001), 1000, out=frame, where=frame > 0)
    layers = {
        "s2": (("time", "band", "y", "x"), s2),
        "s1": (("s1_time", "pol", "y", "x"), 10 * np.log10(np.stack([radar.vv.values, radar.vh.values], 1))),
        "scl": (("time", "y", "x"), optical.SCL.values.astype("uint8")),
        "mask": (("time", "y", "x"), MASK_OF_SCL[optical.SCL.values]),
    }
    cube = xr.Dataset(layers, {"time": optical.time.values, "s1_time": radar.time.values})
    codec = BloscCodec(cname="lz4", shuffle="shuffle")
    encoding = {name: {"chunks": (1, *cube[name].shape[1:-2], 256, 256), "compressors": codec} for name in layers}
    for name, grid in sites.items():
        rows, columns = area.overlap_roi(grid)
        cube.isel(y=rows, x=columns).to_zarr(OUT / f"{name}.zarr", encoding=encoding, consolidated=False)


odc.stac.configure_rio(cloud_defaults=True)
by_zone = defaultdict(dict)
for site in (feature["properties"] for feature in json.loads(SITES.read_text())["features"]):
    by_zone[site["epsg"]][site["name"]] = GeoBox(
        (site["size"],) * 2, Affine(10, 0, site["x"], 0, -10, site["y"]), site["epsg"]
    )
with ThreadPoolExecutor(2) as pool:
    list(pool.map(build, by_zone.values()))
