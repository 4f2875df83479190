"""Fetches what a site needs of GRD products and of the DEM."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import POLARISATIONS, Array
from sen12builder.catalog.scene import Scene
from sen12builder.errors import Sen12Error, SourceLostError
from sen12builder.grd.annotation import parse_calibration, parse_noise, parse_product
from sen12builder.grd.backscatter import CALIBRATION_TABLES, Product, Window, calibrated, geocoded, window_under
from sen12builder.grd.geoid import geoid_heights
from sen12builder.grd.terrain import MAX_MARGIN_PX, Block, View, blocks
from sen12builder.grid import LONLAT, Grid
from sen12builder.imaging.resampling import from_nodes, node_coordinates
from sen12builder.read.frames import Frame, Reader, backscatter_frame, mosaic
from sen12builder.read.regrid import Piece
from sen12builder.read.tiled import blended, is_on_land
from sen12builder.support import antimeridian, runtime

# A parsed product takes about 0.4 MB. This holds a long series for the next site.
_products: runtime.Shared[Product] = runtime.Shared(400)


class GrdReader:
    """Reads one site's GRD frames. Its terrain is fetched once, for all dates."""

    def __init__(self, reader: Reader, grid: Grid, dem: Sequence[Scene], geoid: Path, backscatter: str) -> None:
        self._reader = reader
        self._grid = grid
        self._dem = dem
        self._geoid = geoid
        self._backscatter = backscatter
        self._terrain: runtime.Shared[list[Block]] = runtime.Shared(1)

    async def frame(self, scenes: Sequence[Scene]) -> Frame:
        """VV and VH as int16 hundredths of a dB, and the terrain's flags as a third layer."""
        return await mosaic(scenes, self._scene)

    async def _scene(self, scene: Scene) -> Frame:
        key = scene.hrefs["product"], self._backscatter
        parts: list[Any] = [
            self._terrain.get(None, self._read_terrain),
            _products.get(key, lambda: self._annotation(scene)),
            *(self._reader.open(scene, pol) for pol in POLARISATIONS),
        ]
        terrains, product, *rasters = await runtime.together(parts)
        if any(raster.header.shape != product.geometry.shape for raster in rasters):
            raise SourceLostError(f"The images of {scene.id} are not of the size that its annotation gives")
        power = np.zeros((2, *self._grid.shape), np.float32)
        flags = np.zeros((1, *self._grid.shape), np.int16)
        flatten = self._backscatter == "gamma0"

        def put(where: tuple[slice, slice], view: View, numbers: list[Array], window: Window) -> None:
            powers = calibrated(numbers, product, window)
            power[:, *where] = geocoded(powers, view, window, flatten=flatten)
            flags[0, *where] = view.flags[view.terrain.inner]

        for where, terrain in terrains:
            view = await runtime.compute(View, terrain, product.geometry)
            if window := window_under(view, product.geometry.shape):
                numbers = await runtime.together(raster.read(*window) for raster in rasters)
                await runtime.compute(put, where, view, numbers, window)
        frame = await runtime.compute(backscatter_frame, power, scene)
        frame.pixels = np.concatenate([frame.pixels, flags])
        return frame

    async def _annotation(self, scene: Scene) -> Product:
        async def parsed(name: str, parse: Callable[[bytes], Any]) -> Any:
            return await self._reader.file(scene, name).fetch(lambda body: runtime.compute(parse, body.data))

        calibration = functools.partial(parse_calibration, table=CALIBRATION_TABLES[self._backscatter])
        parts = [parsed("product", parse_product)]
        parts += [parsed(f"calibration-{pol}", calibration) for pol in POLARISATIONS]
        parts += [parsed(f"noise-{pol}", parse_noise) for pol in POLARISATIONS]
        geometry, *tables = await runtime.together(parts)
        return Product(geometry, calibrations=tables[:2], noises=tables[2:])

    async def _read_terrain(self) -> list[Block]:
        wide = self._grid.padded(MAX_MARGIN_PX)
        area = shapely.Polygon(wide.outline())
        tiles = [scene for scene in self._dem if not antimeridian.overlap(scene.footprint, area).is_empty]
        try:
            pieces = await runtime.together(self._reader.piece(tile, "height", wide) for tile in tiles)
        except SourceLostError as error:
            # It must not drop frame after frame, nor pass for the sea.
            raise Sen12Error(f"The DEM cannot be read: {error}. Try another `radar_catalog`.") from None

        def in_blocks() -> list[Block]:
            heights = ellipsoid_heights(pieces, wide, self._geoid)
            return list(blocks(self._grid, heights))

        return await runtime.compute(in_blocks)


def ellipsoid_heights(pieces: Sequence[Piece | None], grid: Grid, geoid: Path) -> Array:
    """float32 heights on `grid` from pieces of a DEM above the geoid. Where it has no tile, there is sea."""
    heights, weights = blended(filter(None, pieces), grid)
    lon, lat = node_coordinates(grid, LONLAT)
    absent = weights < 0.01
    if is_on_land(absent, grid):
        # Public copies of the DEM also lack a few countries.
        raise Sen12Error("The DEM has no tile for this land. Use `radar='rtc'`, or another `radar_catalog`.")
    heights[absent] = 0
    undulation = geoid_heights(geoid, lon, lat).astype(np.float32)
    return np.asarray(heights + from_nodes(undulation, grid.shape))
