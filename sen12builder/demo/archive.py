"""Writes pixels as a provider would hold them: one file a band, and STAC items in a profile's own names."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from sen12builder.bands import BAND_METRES, POLARISATIONS, RADAR_NO_DATA, Array
from sen12builder.catalog.items import FIRST_BASELINE_WITH_OFFSET, OFFSET
from sen12builder.catalog.profile import Profile
from sen12builder.grid import Grid
from sen12builder.sites.mgrs import tile_at

COARSEST_METRES = 60


@dataclass
class Archive:
    """Files under `folder`, which items link to as `base` followed by their path."""

    folder: Path
    profile: Profile
    base: str = "./"
    items: list[dict[str, Any]] = field(default_factory=list)

    def add_optical(
        self,
        grid: Grid,
        time: datetime,
        layers: dict[str, Array],
        *,
        collection: str | None = None,
        baseline: str = "05.10",
        sun: tuple[float, float] = (150, 40),
        jp2: bool = False,
        **creation: Any,
    ) -> dict[str, Any]:
        """Add reflectance x 10000 by band, and SCL. `grid` is at 10 m, with its corner on the 60 m grid."""
        name = collection or self.profile.l2a[0]
        rules, tile = (self.profile.collection(name), tile_at(grid.epsg, *np.mean(np.reshape(grid.bounds, (2, 2)), 0)))
        level = "L2A" if "SCL" in layers else "L1C"
        shifted = float(baseline) >= FIRST_BASELINE_WITH_OFFSET
        item = self.add_item(f"S2A_{level}_{time:%Y%m%dT%H%M%S}_T{tile.name}_N{baseline}", name, grid, time)
        item["properties"] |= {
            "platform": "sentinel-2a",
            "s2:datatake_id": f"GS2A_{time:%Y%m%dT%H%M%S}_000001_N{baseline}",
            "s2:processing_baseline": baseline,
            "sat:relative_orbit": 65,
            "view:sun_azimuth": sun[0],
            "view:sun_elevation": 90 - sun[1],
        } | ({rules.offset_flag: shifted} if rules.offset_flag else {})
        for band, pixels in layers.items():
            metres = BAND_METRES.get(band, 20)
            coarse = pixels[:: metres // 10, :: metres // 10]
            if band != "SCL" and shifted and rules.offset == "baseline":
                coarse = np.where(coarse > 0, coarse + OFFSET, 0).astype(np.uint16)
            own = Grid(grid.epsg, grid.left, grid.top, coarse.shape[1], len(coarse), metres, metres)
            # Like the real files, these start at the tile's corner, so that their own tiles fall where those do.
            origin = None if jp2 else tile.origin
            self.add_file(item, band, coarse, own, origin, **({"driver": "JP2OpenJPEG"} if jp2 else {}), **creation)
        return item

    def add_radar(self, grid: Grid, time: datetime, power: Array, *, orbit: int = 117) -> dict[str, Any]:
        """Add terrain-corrected (2, y, x) linear power of VV and VH, with NaN for no data."""
        item = self.radar_item(self.profile.rtc[0], grid, time, orbit)
        for pol, pixels in zip(POLARISATIONS, np.nan_to_num(power, nan=RADAR_NO_DATA), strict=True):
            self.add_file(item, pol, pixels.astype(np.float32), grid, nodata=RADAR_NO_DATA, predictor=3)
        return item

    def radar_item(self, collection: str, grid: Grid, time: datetime, orbit: int) -> dict[str, Any]:
        """Add a Sentinel-1 item that has no files yet."""
        start, end, number = (time - timedelta(seconds=12), time + timedelta(seconds=12), int(time.timestamp() // 5925))
        name = f"S1A_IW_GRDH_1SDV_{start:%Y%m%dT%H%M%S}_{end:%Y%m%dT%H%M%S}_{number:06}_{number:06X}"
        item = self.add_item(name, collection, grid, time)
        item["properties"] |= {
            "platform": "sentinel-1a",
            "sar:instrument_mode": "IW",
            "sat:relative_orbit": orbit,
            "sat:orbit_state": "ascending" if orbit % 2 else "descending",
        }
        return item

    def add_file(
        self,
        item: dict[str, Any],
        layer: str,
        pixels: Array,
        grid: Grid,
        origin: tuple[int, int] | None = None,
        **creation: Any,
    ) -> None:
        """Write an item's layer. From an `origin` up and to the left of `grid`, the file is sparse."""
        rules = self.profile.collection(item["collection"])
        left, top = origin or (grid.left, grid.top)
        row, column = (max(round((top - grid.top) / grid.step_y), 0), max(round((grid.left - left) / grid.step_x), 0))
        whole = grid.window(-row, -column, row + grid.height, column + grid.width)
        options = {"reversible": "YES", "quality": 100} if "driver" in creation else {
            "driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1, "sparse_ok": True,
        }  # fmt: skip
        options |= {"blockxsize": rules.tile_px, "blockysize": rules.tile_px} | creation
        path = f"{item['id']}/{layer}.{'tif' if options['driver'] == 'GTiff' else 'jp2'}"
        (self.folder / item["id"]).mkdir(parents=True, exist_ok=True)
        with rasterio.open(
            self.folder / path, "w", width=whole.width, height=whole.height, count=1, dtype=pixels.dtype,
            crs=f"EPSG:{grid.epsg}", transform=whole.affine, **options,
        ) as file:  # fmt: skip
            file.write(pixels, 1, window=((row, whole.height), (column, whole.width)))
        item["assets"][rules.assets.get(layer, layer)] = {"href": f"{self.base}{path}"}

    def save(self) -> Path:
        """Write a static catalog of the items, and return its path."""
        links = [{"rel": "item", "href": f"./{item['id']}.json"} for item in self.items]
        for item in self.items:
            (self.folder / f"{item['id']}.json").write_text(json.dumps(item))
        described = {"type": "Catalog", "stac_version": "1.0.0", "id": "simulated", "description": "Simulated scenes"}
        (self.folder / "catalog.json").write_text(json.dumps(described | {"links": links}))
        return self.folder / "catalog.json"

    def add_item(self, name: str, collection: str, grid: Grid, time: datetime) -> dict[str, Any]:
        """Add an item over `grid` that has no files yet."""
        ring = grid.outline()
        item: dict[str, Any] = {
            "type": "Feature",
            "stac_version": "1.0.0",
            "stac_extensions": ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"],
            "id": f"{name}_{grid.epsg}_{grid.left:.0f}_{grid.top:.0f}_{collection}",
            "collection": collection,
            "geometry": {"type": "Polygon", "coordinates": [[*ring.tolist(), ring[0].tolist()]]},
            "bbox": [*ring.min(0).tolist(), *ring.max(0).tolist()],
            "properties": {"datetime": f"{time:%Y-%m-%dT%H:%M:%SZ}", "proj:epsg": grid.epsg},
            "links": [],
            "assets": {},
        }
        self.items.append(item)
        return item


def on_coarse_grid(grid: Grid, margin: int = 0) -> Grid:
    """The least square around `grid` and its `margin` that has its edges on Sentinel-2's 60 m grid."""
    left, top = tile_at(grid.epsg, grid.left, grid.top).origin
    step = COARSEST_METRES // 10
    row, column = (margin + round(inset / 10 - margin) % step for inset in (top - grid.top, grid.left - left))
    side = -(-(max(row, column) + grid.width + margin) // step) * step
    return grid.window(-row, -column, side, side)
