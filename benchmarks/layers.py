"""Times adding a country's raster and a million polygons to 100 and to 1,000 simulated sites of 512 px.

python benchmarks/layers.py FOLDER
"""

import sys
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely

from harness import COMMAND, measure
from sen12builder.grid import Grid
from sen12builder.masks.masker import Masker
from sen12builder.recipe import Recipe
from sen12builder.sites.site import Site
from sen12builder.sites.splits import fit_blocks
from sen12builder.sources.assembly import assembling
from sen12builder.storage.addresses import locate
from sen12builder.store.frames import Acquisition, OpticalFrame, RadarFrame, Timeline
from sen12builder.store.index import refresh
from sen12builder.store.manifest import Manifest
from sen12builder.store.state import Days, SiteState

SIZE, POLYGONS = 512, 1_000_000
# 400 km a side, at 10 m.
COUNTRY = Grid(32632, 300_000, 5_600_000, 40_000, 40_000)


def write_dataset(folder, count):
    """Sites 12.5 km apart with one flat date each. A layer reads none of their pixels."""
    recipe = Recipe(start="2023-01-01", end="2023-12-31", masker="scl")
    grids = (COUNTRY.window(1250 * (number // 32), 1250 * (number % 32), SIZE, SIZE) for number in range(count))
    sites = [Site(f"site-{number}", grid, split="train") for number, grid in enumerate(grids)]
    location, masker, valid = locate(folder), Masker(None), np.ones((SIZE, SIZE), bool)
    Manifest(recipe, fit_blocks(sites, recipe), masker.version).save(location)
    taken, frames = Acquisition(1_680_000_000), None
    for site in sites:
        with assembling(location, site, recipe, masker) as assembler:
            frames = frames or (
                assembler.prepare_optical(
                    OpticalFrame(taken, np.ones((12, SIZE, SIZE), "u2"), valid, 4 * valid.view("u1"))
                ),
                assembler.prepare_radar(RadarFrame(taken, np.ones((2, SIZE, SIZE), "i2"), valid)),
            )
            date, radar = map(assembler.add, frames)
            assembler.writer.publish(assembler.finish(Timeline([date], [radar], [0]), SiteState(Days.asked_by(recipe))))
    refresh(location)


def write_files(folder):
    rng = np.random.default_rng(0)
    strip = rng.integers(1, 9, (16, 1250), "u1").repeat(32, 0).repeat(32, 1)
    shape = {"width": COUNTRY.width, "height": COUNTRY.height, "count": 1, "dtype": "uint8", "nodata": 0}
    place = {"crs": "EPSG:25832", "transform": COUNTRY.affine}
    with rasterio.open(
        folder / "country.tif", "w", tiled=True, compress="zstd", zstd_level=1, **shape, **place
    ) as file:
        for top in range(0, COUNTRY.height - 511, 512):
            file.write(strip, 1, window=((top, top + 512), (0, COUNTRY.width)))
    lon, lat = rng.uniform((6.3, 47), (11.7, 50.5), (POLYGONS, 2)).T
    fields = shapely.buffer(shapely.points(lon, lat), 0.002, quad_segs=2)
    crops = rng.choice(["wheat", "maize", "rye"], POLYGONS)
    geopandas.GeoDataFrame({"crop": crops}, geometry=fields, crs=4326).to_file(
        folder / "fields.gpkg", spatial_index=False
    )


def main(folder):
    folder.mkdir()
    write_files(folder)
    for count in (100, 1000):
        dataset = folder / f"dataset-{count}"
        write_dataset(dataset, count)
        for name, *source in (
            ("raster", folder / "country.tif"),
            ("polygons", folder / "fields.gpkg", "--column=crop"),
        ):
            print(
                f"{count:5} sites, {name:9}",
                measure(*COMMAND, "add", dataset, "--layer", name, "--from", *source),
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
