"""The fast reader as a driver for odc-stac, for scripts that load with `odc.stac.load`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.catalog.profile import DEFAULT_CATALOG, load_profile
from sen12builder.catalog.provider import Provider
from sen12builder.errors import InputError
from sen12builder.grid import Grid
from sen12builder.read.opening import LONG_HEADER_BYTES, SHORT_HEADER_BYTES, open_raster
from sen12builder.read.raster import RemoteFile
from sen12builder.read.regrid import Resampling, place, read_piece
from sen12builder.support import runtime
from sen12builder.support.quota import Quota

__all__ = ["Driver"]


@dataclass(frozen=True)
class Driver:
    """Give it as `odc.stac.load(..., driver=Driver(collection))`.

    It signs at read time, retries and checks each tile as a build does. It leaves the values as the files
    have them: removing the offset is up to the script. Of a file with several bands, it reads the one that
    odc-stac asks for, such as `data.2`.
    """

    collection: str
    catalog: str | Path = DEFAULT_CATALOG
    md_parser = dask_reader = aux_reader = None

    def new_load(self, geobox: Any, *, chunks: Any = None) -> None:
        """A load has no state of its own."""

    def finalise_load(self, load_state: None) -> None:
        """And so nothing to end."""

    def capture_env(self) -> dict[str, Any]:
        """Workers need no settings of GDAL's."""
        return {}

    @contextmanager
    def restore_env(self, env: dict[str, Any], load_state: None) -> Iterator[None]:
        """And so have none to restore."""
        yield

    def open(self, src: Any, ctx: None) -> "_Reader":
        """The reader of one asset."""
        provider = _provider(self.catalog)
        href = provider.address(src.uri.removeprefix("file://"))
        file = RemoteFile(href, provider.fetcher, provider.signer(self.collection))
        header_bytes = LONG_HEADER_BYTES if self.collection in provider.profile.rtc else SHORT_HEADER_BYTES
        return _Reader(file, header_bytes, src.band)


@runtime.per_process
def _providers() -> dict[str | Path, Provider]:
    return {}


def _provider(catalog: str | Path) -> Provider:
    providers = _providers()
    if catalog not in providers:
        providers[catalog] = Provider(load_profile(catalog), Quota("odc"))
    return providers[catalog]


@dataclass(frozen=True)
class _Reader:
    file: RemoteFile
    header_bytes: int
    band: int

    def read(self, cfg: Any, dst_geobox: Any, *, dst: Array | None = None, selection: Any = None) -> tuple[Any, Array]:
        step_x, skew_x, left, skew_y, step_y, top = tuple(dst_geobox.affine)[:6]
        is_north_up = skew_x == 0 and skew_y == 0 and step_y <= 0
        if not is_north_up or not dst_geobox.crs.epsg or cfg.resampling not in ("nearest", "bilinear"):
            raise InputError("This driver takes north-up grids with an EPSG code, and nearest or bilinear resampling.")
        grid = Grid(dst_geobox.crs.epsg, left, top, dst_geobox.width, dst_geobox.height, step_x, -step_y)
        pixels = runtime.wait(self._read(grid, cfg.resampling, np.dtype(cfg.dtype), cfg.fill_value))
        if dst is not None:
            dst[:] = pixels
        return np.s_[0 : grid.height, 0 : grid.width], pixels

    async def _read(self, grid: Grid, resampling: Resampling, dtype: np.dtype[Any], fill: float | None) -> Array:
        raster = await open_raster(self.file, self.header_bytes, band=self.band)
        if raster.header.grid is None:
            raise InputError(f"{self.file} has no north-up grid with an EPSG code.")
        piece = await read_piece(raster, raster.header.grid, grid)
        usual_no_data = np.nan if dtype.kind == "f" else 0
        no_data = usual_no_data if fill is None else fill

        def placed() -> Array:
            out = np.full(grid.shape, no_data, dtype)
            if piece is not None:
                pixels = piece.pixels.astype(dtype, copy=False)
                if piece.no_data not in (None, no_data):
                    pixels[piece.pixels == piece.no_data] = no_data
                place(pixels, piece.grid, grid, out, resampling, no_data)
            return out

        return await runtime.compute(placed)
