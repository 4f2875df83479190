"""Compares raw GRD processing with sarsen, and gives the cost of a GRD date beside an RTC date.

python benchmarks/terrain_correction.py FOLDER GEOID

FOLDER has the annotation of sarsen's test product over Rome (iw-vv, calibration-iw-vv, noise-iw-vv and
manifest.safe, each gzipped) and Rome-30m-DEM.tif. GEOID is an EGM96 grid, which that DEM is above.
The measurement is simulated: fields of backscatter with speckle, plus the product's own noise for us.
"""

import gzip
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import rasterio
import sarsen
import shapely
from scipy import ndimage
from skimage.registration import phase_cross_correlation

from harness import START
from sen12builder.catalog.profile import load_profile
from sen12builder.catalog.provider import Provider
from sen12builder.catalog.scene import Scene
from sen12builder.demo.archive import Archive
from sen12builder.demo.landscape import Landscape
from sen12builder.grd import reading
from sen12builder.grd.annotation import parse_noise, parse_product
from sen12builder.grd.backscatter import window_under
from sen12builder.grd.terrain import MAX_MARGIN_PX, View
from sen12builder.grid import Grid
from sen12builder.read.frames import Reader
from sen12builder.support import runtime
from sen12builder.support.quota import Quota

SITE, MARGIN_PX = Grid(32633, 290_400, 4_655_400, 512, 512), 24
warnings.simplefilter("ignore")


def write_product(source, folder):
    """The SAFE folder that sarsen reads, and the addresses that we do."""
    manifest = gzip.decompress((source / "manifest.safe.gz").read_bytes())
    stem = re.search(rb'measurement/([^"]*-vv-[^"]*)\.tiff', manifest)[1].decode()
    paths = {"iw-vv": f"annotation/{stem}.xml"} | {
        f"{k}-iw-vv": f"annotation/calibration/{k}-{stem}.xml" for k in ("calibration", "noise")
    }
    for part in ("annotation/calibration", "measurement"):
        (folder / part).mkdir(parents=True)
    (folder / "manifest.safe").write_bytes(manifest)
    for name, path in paths.items():
        (folder / path).write_bytes(gzip.decompress((source / f"{name}.xml.gz").read_bytes()))
    hrefs = {
        f"{kind}-{pol}": str(folder / paths[f"{kind}-iw-vv"])
        for kind in ("calibration", "noise")
        for pol in ("VV", "VH")
    }
    return hrefs | {"product": str(folder / paths["iw-vv"])}, folder / f"measurement/{stem}.tiff"


def write_measurement(path, shape, window, squared_numbers):
    with rasterio.open(
        path,
        "w",
        "GTiff",
        shape[1],
        shape[0],
        1,
        dtype="uint16",
        tiled=True,
        blockxsize=1024,
        blockysize=1024,
        compress="deflate",
        sparse_ok=True,
    ) as file:
        file.write(
            np.sqrt(squared_numbers).round().astype("uint16"), 1, window=tuple((r.start, r.stop) for r in window)
        )


def timed(function, repeats=3):
    """The last result, and the least wall and CPU seconds."""
    spent = []
    for _ in range(repeats):
        began = np.array([time.monotonic(), time.process_time()])
        result = function()
        spent.append(np.array([time.monotonic(), time.process_time()]) - began)
    return result, np.min(spent, 0)


def main(source, geoid, folder):
    # The DEM is too small for the widest margin, which this gentle relief does not need.
    reading._require_sea = lambda *_: None
    profile = load_profile("planetary-computer")
    reader = Reader(dict.fromkeys(("grd", "dem", "rtc"), Provider(profile, Quota(""))))
    dem = Scene("dem", "", "dem", "", START, {"height": str(folder / "dem.tif")}, shapely.box(12, 41, 13, 43))
    with rasterio.open(source / "Rome-30m-DEM.tif") as file:
        layout = file.profile | {
            "crs": "EPSG:4326",
            "tiled": True,
            "blockxsize": 256,
            "blockysize": 256,
            "compress": "deflate",
        }
        with rasterio.open(dem.hrefs["height"], "w", **layout) as copy:
            copy.write(file.read())
    wide = SITE.padded(MAX_MARGIN_PX)
    heights = reading.ellipsoid_heights([runtime.wait(reader.piece(dem, "height", wide))], wide, geoid)
    inset = MAX_MARGIN_PX - MARGIN_PX
    with rasterio.open(
        folder / "heights.tif",
        "w",
        "GTiff",
        *SITE.padded(MARGIN_PX).shape,
        1,
        "EPSG:32633",
        SITE.padded(MARGIN_PX).affine,
        "float32",
    ) as file:
        file.write(heights[inset:-inset, inset:-inset], 1)

    hrefs, measurement = write_product(source, folder / "S1B.SAFE")
    geometry = parse_product(Path(hrefs["product"]).read_bytes())
    rows, columns = window_under(View(next(reading.blocks(SITE, heights))[1], geometry), geometry.shape)
    window = tuple(range(span.start - 64, span.start + 832) for span in (rows, columns))
    power = Landscape(896, 0).backscatter(180, np.random.default_rng(0))
    signal = ndimage.gaussian_filter(power[0], 0.6) * 474**2
    write_measurement(measurement, geometry.shape, window, signal)
    write_measurement(
        folder / "noisy.tif",
        geometry.shape,
        window,
        signal + parse_noise(Path(hrefs["noise-VV"]).read_bytes()).over(*window),
    )
    scene = Scene("grd", "", "grd", "", START, hrefs | dict.fromkeys(("VV", "VH"), str(folder / "noisy.tif")), None)

    def theirs():
        product = sarsen.Sentinel1SarProduct(str(folder / "S1B.SAFE"), "IW/VV")
        sarsen.terrain_correction(
            product,
            str(folder / "heights.tif"),
            str(folder / "sarsen.tif"),
            correct_radiometry="gamma_bilinear",
            interp_method="linear",
        )
        sarsen.Sentinel1SarProduct.beta_nought.cache_clear()
        with rasterio.open(folder / "sarsen.tif") as file:
            return 10 * np.log10(
                file.read(1)[:: -1 if file.transform.e > 0 else 1][MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
            )

    def ours(grd=None):
        reading._products = runtime.Shared(1)
        return (
            runtime.wait((grd or reading.GrdReader(reader, SITE, [dem], geoid, "gamma0")).frame([scene])).pixels[0]
            / 100
        )

    (expected, their_s), (got, our_s) = timed(theirs), timed(ours)
    quarters = [np.s_[top : top + 256, left : left + 256] for top in (0, 256) for left in (0, 256)]
    apart_px = max(np.hypot(*phase_cross_correlation(got[q], expected[q], upsample_factor=100)[0]) for q in quarters)
    print(
        f"positions differ by at most {apart_px:.2f} px, gamma0 by a median of {np.median(abs(got - expected)):.2f} dB"
    )
    print(
        f"wall and CPU s: sarsen {their_s.round(2)} for VV, "
        f"ours {our_s.round(3)} for VV and VH: {(their_s / our_s).round(1)} times"
    )

    kept = reading.GrdReader(reader, SITE, [dem], geoid, "gamma0")
    assets = Archive(folder, profile, f"{folder}/").add_radar(SITE.padded(192), START, power)["assets"]
    rtc = Scene("rtc", "", "rtc", "", START, {pol: assets[pol.lower()]["href"] for pol in ("VV", "VH")}, None)
    costs = timed(lambda: ours(kept))[1][1], timed(lambda: runtime.wait(reader.radar([rtc], SITE)))[1][1]
    print(f"CPU s for a further date of 512 px: GRD {costs[0]:.3f} with its annotation, RTC {costs[1]:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*map(Path, (*sys.argv[1:3], scratch)))
