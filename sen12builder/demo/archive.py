"""Writes pixels as a provider would hold them: one file a band, and STAC items in a profile's own names."""

import json
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pystac
import rasterio
from pystac.layout import TemplateLayoutStrategy

from sen12builder.bands import BAND_METRES, PIXEL_METRES, POLARISATIONS, RADAR_NO_DATA, Array
from sen12builder.catalog.items import FIRST_BASELINE_WITH_OFFSET, OFFSET
from sen12builder.catalog.profile import Profile
from sen12builder.grid import Grid
from sen12builder.sites.mgrs import tile_at

COARSEST_METRES = 60
SCL_METRES = 20
ORBIT_S = 5925
HALF_SLICE = timedelta(seconds=12)
PROJECTION_EXTENSION = "https://stac-extensions.github.io/projection/v1.1.0/schema.json"
_GEOTIFF_OPTIONS = {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1, "sparse_ok": True}
_LOSSLESS_JP2_OPTIONS = {"reversible": "YES", "quality": 100}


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
        rules = self.profile.collection(name)
        left, bottom, right, top = grid.bounds
        tile = tile_at(grid.epsg, (left + right) / 2, (bottom + top) / 2)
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
        }
        if rules.offset_flag:
            item["properties"][rules.offset_flag] = shifted

        # Like the real files, GeoTIFFs start at the tile's corner, so that their own tiles fall where those do.
        origin = None if jp2 else tile.origin
        if jp2:
            creation["driver"] = "JP2OpenJPEG"
        for band, pixels in layers.items():
            metres = BAND_METRES.get(band, SCL_METRES)
            step = metres // PIXEL_METRES
            coarse = pixels[::step, ::step]
            if band != "SCL" and shifted and rules.offset == "baseline":
                coarse = np.where(coarse > 0, coarse + OFFSET, 0).astype(np.uint16)
            height, width = coarse.shape
            coarse_grid = Grid(grid.epsg, grid.left, grid.top, width, height, metres, metres)
            self.add_file(item, band, coarse, coarse_grid, origin, **creation)
        return item

    def add_radar(self, grid: Grid, time: datetime, power: Array, *, orbit: int = 117) -> dict[str, Any]:
        """Add terrain-corrected (2, y, x) linear power of VV and VH, with NaN for no data."""
        item = self.radar_item(self.profile.rtc[0], grid, time, orbit)
        for pol, pixels in zip(POLARISATIONS, np.nan_to_num(power, nan=RADAR_NO_DATA), strict=True):
            self.add_file(item, pol, pixels.astype(np.float32), grid, nodata=RADAR_NO_DATA, predictor=3)
        return item

    def radar_item(self, collection: str, grid: Grid, time: datetime, orbit: int) -> dict[str, Any]:
        """Add a Sentinel-1 item that has no files yet."""
        start = time - HALF_SLICE
        end = time + HALF_SLICE
        number = int(time.timestamp() // ORBIT_S)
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
        options = _LOSSLESS_JP2_OPTIONS if "driver" in creation else _GEOTIFF_OPTIONS
        options = options | {"blockxsize": rules.tile_px, "blockysize": rules.tile_px} | creation
        suffix = "tif" if options["driver"] == "GTiff" else "jp2"
        path = f"{item['id']}/{layer}.{suffix}"
        _write_raster(self.folder / path, pixels, grid, origin, options)
        key = rules.assets.get(layer, layer)
        item["assets"][key] = pystac.Asset(f"{self.base}{path}").to_dict()

    def save(self) -> Path:
        """Write a static catalog of the items, with relative links, and return its path."""
        # pystac takes a path for a URL, and would cut it at a # or a ?. So it never sees `folder`.
        catalog = pystac.Catalog(
            "simulated", "Simulated scenes", href="/catalog.json", catalog_type=pystac.CatalogType.SELF_CONTAINED
        )
        items = [pystac.Item.from_dict(item, migrate=False) for item in self.items]
        # Assets may be relative to `folder`, so the items lie in it too.
        catalog.add_items(items, TemplateLayoutStrategy(item_template="${id}.json"))
        for part in (*items, catalog):
            document = part.to_dict(include_self_link=False)
            (self.folder / Path(part.self_href).name).write_text(json.dumps(document))
        return self.folder / "catalog.json"

    def add_item(self, name: str, collection: str, grid: Grid, time: datetime) -> dict[str, Any]:
        """Add an item over `grid` that has no files yet."""
        ring = grid.outline()
        item = pystac.Item(
            id=f"{name}_{grid.epsg}_{grid.left:.0f}_{grid.top:.0f}_{collection}",
            geometry={"type": "Polygon", "coordinates": [[*ring.tolist(), ring[0].tolist()]]},
            bbox=[*ring.min(0).tolist(), *ring.max(0).tolist()],
            datetime=time.replace(microsecond=0, tzinfo=UTC),
            properties={"proj:epsg": grid.epsg},
            stac_extensions=[PROJECTION_EXTENSION],
            collection=collection,
        ).to_dict()
        self.items.append(item)
        return item


def _write_raster(
    path: Path, pixels: Array, grid: Grid, origin: tuple[int, int] | None, options: dict[str, Any]
) -> None:
    left, top = origin or (grid.left, grid.top)
    row = max(round((top - grid.top) / grid.step_y), 0)
    column = max(round((grid.left - left) / grid.step_x), 0)
    whole = grid.window(-row, -column, row + grid.height, column + grid.width)
    shape = {"width": whole.width, "height": whole.height, "count": 1, "dtype": pixels.dtype}
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", crs=f"EPSG:{grid.epsg}", transform=whole.affine, **shape, **options) as file:
        file.write(pixels, 1, window=((row, whole.height), (column, whole.width)))


def on_coarse_grid(grid: Grid, margin: int = 0) -> Grid:
    """The least square around `grid` and its `margin` that has its edges on Sentinel-2's 60 m grid."""
    left, top = tile_at(grid.epsg, grid.left, grid.top).origin
    step = COARSEST_METRES // PIXEL_METRES
    rows_above = margin + round((top - grid.top) / PIXEL_METRES - margin) % step
    columns_before = margin + round((grid.left - left) / PIXEL_METRES - margin) % step
    least_side = max(rows_above, columns_before) + grid.width + margin
    side = math.ceil(least_side / step) * step
    return grid.window(-rows_above, -columns_before, side, side)
