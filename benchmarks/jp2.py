"""Times a year of one L1C site from JP2 files beside the same from GeoTIFFs, behind 50 ms of latency.

python benchmarks/jp2.py [SIZE]

The scenes are simulated, and fill whole tiles of 110 km, as that decides how far a reader has to search.
"""

import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np

from harness import COMMAND, START, Provider, later, measure
from sen12builder.bands import BAND_METRES, L1C_BANDS
from sen12builder.demo.simulation import simulate
from sen12builder.grid import Grid
from sen12builder.sites.mgrs import Tile
from sen12builder.sites.sampling import write_sites
from sen12builder.sites.site import Site, square

DATES, DAYS_APART = 30, 12
TILE_PX, SIMULATED_PX = 10980, 768
TILE = Tile(32631, 4, 50)
# As ESA writes them before baseline 05.12: without a list of tiles.
ESA = {"jp2": True, "resolutions": 5, "precincts": "{256,256}," * 4 + "{256,256}", "plt": "ON", "progression": "LRCP"}
JP2_TILE_PX = {10: 1024, 20: 640, 60: 192}


def stock(optical, radar, grid, *, jp2):
    (date,) = simulate(Grid(TILE.epsg, *TILE.origin, SIMULATED_PX, SIMULATED_PX), START, 1)
    area = Grid(TILE.epsg, *TILE.origin, TILE_PX, TILE_PX)
    # Brightness varies across the tile, and so does the room that each part takes.
    gain = np.linspace(0.3, 1.5, TILE_PX, dtype="float32")[:, None]
    image = (np.pad(date.bands["B04"], (0, TILE_PX - SIMULATED_PX), "symmetric") * gain).astype("uint16") + 1
    assets = {}
    for metres, tile_px in JP2_TILE_PX.items():
        band, *others = (band for band in L1C_BANDS if BAND_METRES[band] == metres)
        options = ESA | {"blockxsize": tile_px, "blockysize": tile_px} if jp2 else {}
        item = optical.archive.add_optical(area, START, {band: image}, collection="sentinel-2-l1c", **options)
        # The bands of one resolution link to one file.
        href = item["assets"][band]["href"]
        file = optical.folder / href.removeprefix(optical.archive.base)
        for other in others:
            file.with_stem(other).symlink_to(file)
        assets |= {other: {"href": href.replace(f"/{band}.", f"/{other}.")} for other in (band, *others)}
    optical.archive.items[:] = [item | {"assets": assets}]
    power = np.pad(date.power, ((0, 0), (0, grid.width), (0, grid.width)), "symmetric")[:, : grid.width, : grid.width]
    radar.archive.add_radar(grid, date.radar_time, power)
    for archive in (optical.archive, radar.archive):
        archive.items += [later(archive, archive.items[0], timedelta(n * DAYS_APART)) for n in range(1, DATES)]


def main(size=512):
    left, top = TILE.origin
    grid = square(TILE.epsg, left + 58_000, top - 59_000, size)
    usages = {}
    for name in ("GeoTIFF", "JP2"):
        with (
            tempfile.TemporaryDirectory() as folder,
            Provider(Path(folder, "optical"), "copernicus-google") as optical,
            Provider(Path(folder, "radar")) as radar,
        ):
            stock(optical, radar, grid, jp2=name == "JP2")
            write_sites([Site("site", grid)], Path(folder, "site.geojson"))
            for server in (optical, radar):
                server.latency, server.page = 0.05, 100
            options = "--catalog", optical.profile(), "--radar-catalog", radar.profile(), "--product", "l1c"
            options += "--regions", Path(folder, "site.geojson"), "--out", Path(folder, "out")
            usage = usages[name] = measure(*COMMAND, "build", *options, "--start", "2023-05", "--end", "2024-04")
        traffic = (
            f"{optical.counts['requests'] / DATES / 13:4.1f} requests a file {optical.counts['bytes'] / 1e6:5.0f} MB"
        )
        print(f"{name:<8}{usage} {traffic} {usage.wall_s / usages['GeoTIFF'].wall_s:4.1f}x", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
