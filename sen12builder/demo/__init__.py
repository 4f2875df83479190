"""A simulated provider, and the demo that builds from it through the ordinary path."""

import json
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import rasterio.features
import rasterio.warp

from sen12builder.catalog.profile import DEFAULT_CATALOG, load_profile
from sen12builder.demo.archive import Archive, on_coarse_grid
from sen12builder.demo.landscape import COVERS, Landscape
from sen12builder.demo.simulation import simulate
from sen12builder.errors import InputError, Sen12Error
from sen12builder.pipeline.build import build
from sen12builder.report import report
from sen12builder.sites.mgrs import tile_at, to_utm
from sen12builder.sites.sampling import write_sites
from sen12builder.sites.site import Site
from sen12builder.support.progress import Progress

PLACES = {"loire": (1.2, 47.6), "iowa": (-93.4, 42.2), "punjab": (75.3, 30.6), "parana": (-52.4, -24.1)}
SIZE, DATES, DAYS_APART = 256, 14, 12
FIRST_TIME = datetime(2023, 4, 3, 10, 30, 21, tzinfo=UTC)


def write_catalog(folder: Path) -> None:
    """Write `regions.geojson` with its `cover.geojson`, and a simulated static catalog with its profile."""
    archive = Archive(folder / "catalog", load_profile(DEFAULT_CATALOG))
    sites = []
    for seed, (name, lonlat) in enumerate(PLACES.items()):
        (epsg,), ((x, y),) = (values.tolist() for values in to_utm(np.array([lonlat])))
        tile = tile_at(epsg, x, y)
        sites.append(Site(name, tile.cell(*tile.cell_at(x, y, SIZE), SIZE)))
        area = on_coarse_grid(sites[-1].grid)
        for number, date in enumerate(simulate(area, FIRST_TIME, DATES, seed=seed, days_apart=DAYS_APART)):
            archive.add_optical(area, date.time, date.l2a, baseline=("05.10", "03.01")[number % 2], sun=date.sun)
            archive.add_radar(area, date.radar_time, date.power)
    archive.save()
    write_cover(sites, folder / "cover.geojson")
    write_sites(sites, folder / "regions.geojson")
    (folder / "catalog.toml").write_text(
        f'extends = "{DEFAULT_CATALOG}"\nurl = "catalog/catalog.json"\n'
        'credit = "Simulated by sen12builder: no pixel here is a measurement."\n'
    )


def write_cover(sites: Sequence[Site], path: Path, margin: int = 0) -> None:
    """Write what truly covers the ground that was simulated with this `margin`, as polygons with a `cover`."""
    features = []
    for seed, site in enumerate(sites):
        area = on_coarse_grid(site.grid, margin)
        cover = Landscape(area.width, seed).cover.astype(np.uint8)
        for shape, value in rasterio.features.shapes(cover, transform=area.affine):
            geometry = rasterio.warp.transform_geom(f"EPSG:{area.epsg}", "EPSG:4326", shape, precision=6)
            features.append({"type": "Feature", "geometry": geometry, "properties": {"cover": COVERS[int(value)]}})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def run_demo(folder: Path) -> str:
    """Simulate, build, and return what to try next. A second run reuses what the first one made."""
    if not (folder / "catalog.toml").is_file() or not (folder / "catalog").is_dir():
        if folder.exists() and (
            not folder.is_dir() or {p.name for p in folder.iterdir()} - {"catalog", "regions.geojson", "cover.geojson"}
        ):
            raise InputError(f"{folder} holds something else. Give the demo a new folder with `out`.")
        Progress().note(f"Simulating {DATES} dates of Sentinel-1 and Sentinel-2 over {len(PLACES)} places.")
        write_catalog(folder)
    dataset = folder / "dataset"
    summary = build(
        folder / "regions.geojson",
        dataset,
        catalog=folder / "catalog.toml",
        start="2023-04-01",
        end="2023-09-15",
        size=SIZE,
    )
    if not summary.ok:
        raise Sen12Error(str(summary))
    quoted = shlex.quote(str(dataset))
    return f"""{summary}

Look at it: {report(dataset)}

Try next:
  sen12builder info {quoted}
  sen12builder export {quoted} --out {shlex.quote(str(folder / "geotiff"))}

  from sen12builder.torch import Sen12Dataset
  sample = Sen12Dataset({str(dataset)!r}, split="train", task="multitemporal")[0]

Then real pixels:
  sen12builder build --regions world --start 2021 --end 2021 --limit 3"""
