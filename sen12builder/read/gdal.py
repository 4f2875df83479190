"""The slow path, for JP2 and whatever else the fast one does not know.

GDAL only decodes. Its bytes come through our fetcher, so it has the same retries and never sees a token.
"""

import asyncio
import io
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, TypeVar

import numpy as np
import rasterio
from rasterio.errors import RasterioError

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.grid import Grid
from sen12builder.net.fetch import Body, raw
from sen12builder.net.retry import PassingFaultError, retrying
from sen12builder.read.raster import RemoteFile
from sen12builder.read.tiff import JP2_MAGIC
from sen12builder.support import runtime

T = TypeVar("T")

BLOCK_BYTES = 64 << 10
# GDAL's own threads cannot reach a Python file, and would compete with the pool.
_OPTIONS = {"GDAL_NUM_THREADS": "1", "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}


@runtime.per_process
def _decoders() -> asyncio.Semaphore:
    """They wait on the loop's threads, which must not run out, because it also looks up hosts on them."""
    return asyncio.Semaphore(min(2 * runtime.cores(), 32))


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, int]
    grid: Grid | None
    dtype: np.dtype[Any]
    no_data: float | None
    band_count: int


class GdalRaster:
    """One band of a file that GDAL decodes."""

    header: _Header

    def __init__(self, file: "GdalFile", band: int) -> None:
        self._file = file
        self._band = band

    @classmethod
    async def open(cls, file: RemoteFile, start: Body, band: int) -> "GdalRaster":
        """Read the header of the file that begins with `start`."""
        raster = cls(GdalFile.fetched(file, start), band)
        raster.header = await raster._file.with_dataset(raster._describe)
        return raster

    async def read(self, rows: range, columns: range, shared_rows: int | None = None) -> Array:
        """A window that lies inside the file."""
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        return await self._file.with_dataset(lambda dataset: np.asarray(dataset.read(self._band, window=window)))

    def _describe(self, dataset: Any) -> _Header:
        if self._band > dataset.count:
            raise InputError(f"{self._file.name} has no band {self._band}, only {dataset.count}. Correct its number.")
        index = self._band - 1
        dtype = np.dtype(dataset.dtypes[index])
        return _Header(dataset.shape, _grid(dataset), dtype, dataset.nodatavals[index], dataset.count)


class GdalFile:
    """A file of `size` bytes that begins with `start`, and of which `read_span` gives any part.

    It keeps the blocks that it has fetched until it is dropped.
    """

    def __init__(
        self, name: str, start: bytes, size: int, read_span: Callable[[int, int], bytes], patience_s: float
    ) -> None:
        self.name = name
        self.start = start
        self.size = size
        self.read_span = read_span
        self._patience_s = patience_s
        self._blocks: dict[int, bytes] = {}
        self._failure: Exception | None = None

    @classmethod
    def fetched(cls, file: RemoteFile, start: Body) -> "GdalFile":
        """One whose bytes come through our fetcher."""

        def read_span(first: int, stop: int) -> bytes:
            return runtime.wait(file.fetch(raw, (first, stop), start.version)).data

        return cls(str(file), start.data, start.file_bytes, read_span, file.fetcher.limits.patience_s)

    async def with_dataset(self, use: Callable[[Any], T]) -> T:
        """What `use` makes of rasterio's dataset. A read that failed raises, whatever GDAL made of it."""

        async def attempt() -> T:
            try:
                async with _decoders():
                    return await asyncio.to_thread(self._decode, use)
            except RasterioError:
                fetched = b"".join(block for _, block in sorted(self._blocks.items()))
                self._blocks.clear()
                raise PassingFaultError("GDAL cannot decode it", damage=zlib.crc32(fetched)) from None

        return await retrying(attempt, self.name, self._patience_s)

    def _decode(self, use: Callable[[Any], T]) -> T:
        name = f"/{id(self)}{PurePosixPath(self.name).suffix}"

        def opener(path: str, mode: str = "rb") -> _File:
            if path != name:
                raise FileNotFoundError(path)
            return _File(self._read, self.size)

        # Only formats that are whole in one file: a VRT could name any other address.
        driver = "JP2OpenJPEG" if self.start.startswith(JP2_MAGIC) else "GTiff"
        self._failure = None
        try:
            with rasterio.Env(**_OPTIONS), rasterio.open(name, driver=driver, opener=opener) as dataset:
                return use(dataset)
        finally:
            # GDAL may swallow a failed read and give zeros.
            if self._failure is not None:
                raise self._failure

    def _read(self, start: int, stop: int) -> bytes:
        numbers = range(start // BLOCK_BYTES, (stop - 1) // BLOCK_BYTES + 1)
        missing = [number for number in numbers if number not in self._blocks]
        if missing and self._failure is None:
            try:
                self._fetch_blocks(missing)
            except Exception as error:
                self._failure = error
        if self._failure is not None:
            return b""
        data = b"".join(self._blocks[number] for number in numbers)
        first = start % BLOCK_BYTES
        return data[first : first + stop - start]

    def _fetch_blocks(self, numbers: list[int]) -> None:
        start = numbers[0] * BLOCK_BYTES
        data = self.read_span(start, min((numbers[-1] + 1) * BLOCK_BYTES, self.size))
        for number in numbers:
            first = number * BLOCK_BYTES - start
            self._blocks[number] = data[first : first + BLOCK_BYTES]


class _File(io.RawIOBase):
    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read = read
        self._size = size
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        stop = self._size if size < 0 else min(self._position + size, self._size)
        data = self._read(self._position, stop) if stop > self._position else b""
        self._position += len(data)
        return data


def grid_in_jp2_header(start: bytes) -> tuple[Grid | None, float | None]:
    """The grid and the no-data value of the JP2 file that begins with `start`, if that much tells them."""
    with (
        suppress(RasterioError),
        rasterio.Env(**_OPTIONS),
        rasterio.MemoryFile(start, ext=".jp2") as memory,
        memory.open(driver="JP2OpenJPEG") as dataset,
    ):
        return _grid(dataset), dataset.nodata
    return None, None


def _grid(dataset: Any) -> Grid | None:
    step_x, skew_x, left, skew_y, step_y, top = tuple(dataset.transform)[:6]
    epsg = dataset.crs and dataset.crs.to_epsg()
    north_up = step_x > 0 > step_y and not skew_x and not skew_y
    return Grid(epsg, left, top, dataset.width, dataset.height, step_x, -step_y) if epsg and north_up else None
