"""The layout of a tiled GeoTIFF, and the decoding of its tiles."""

import io
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from sen12builder.bands import Array
from sen12builder.grid import Grid
from sen12builder.net.fetch import UndecodableError

MAGIC = (b"II*\0", b"II+\0", b"MM\0*", b"MM\0+")
JP2_MAGIC = b"\0\0\0\x0cjP  "
MAX_TILE_PIXELS = 4096 * 4096
_INFLATE = {8: imagecodecs.deflate_decode, 32946: imagecodecs.deflate_decode, 50000: imagecodecs.zstd_decode}
_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _GEO_KEYS, _NO_DATA = 33550, 33922, 34264, 34735, 42113
_MODEL_KEY, _RASTER_TYPE_KEY, _GEOGRAPHIC_KEY, _PROJECTED_KEY = 1024, 1025, 2048, 3072
_GEOGRAPHIC_MODEL, _PIXEL_IS_POINT, _USER_DEFINED = 2, 2, 32767


class NeedMoreBytes(BaseException):
    """The header goes on up to `stop`. It is no `Exception`, because tifffile would log that and go on."""

    def __init__(self, stop: int) -> None:
        self.stop = stop


@dataclass(frozen=True)
class Layout:
    """Where a file's tiles are and how they are packed. `grid` is None in radar geometry."""

    shape: tuple[int, int]
    grid: Grid | None
    dtype: np.dtype[Any]
    no_data: float | None
    tile_shape: tuple[int, int]
    offsets: Array
    byte_counts: Array
    compression: int
    predictor: int
    bits: int

    @property
    def tiles_across(self) -> int:
        """The number of tiles in a row."""
        return -(-self.shape[1] // self.tile_shape[1])

    @property
    def row_bytes(self) -> int:
        """The length of one row of an inflated tile."""
        return -(-self.tile_shape[1] * self.bits // 8)

    def tiles_under(self, rows: range, columns: range) -> list[int]:
        """The numbers of the tiles that a window meets."""
        height, width = self.tile_shape
        return [
            down * self.tiles_across + across
            for down in range(rows.start // height, (rows.stop - 1) // height + 1)
            for across in range(columns.start // width, (columns.stop - 1) // width + 1)
        ]

    def inflate(self, data: bytes | memoryview) -> Array:
        """A tile's rows as bytes, after checking its length and, where the codec has one, its checksum."""
        rows = np.empty((self.tile_shape[0], self.row_bytes), np.uint8)
        try:
            length = len(_INFLATE[self.compression](data, out=rows.reshape(-1).data))
        except RuntimeError as error:
            raise UndecodableError(f"a tile does not decode ({error})") from None
        if length != rows.size:
            raise UndecodableError(f"a tile holds {length} bytes, not {rows.size}")
        return rows

    def unpack(self, rows: Array, first: int, out: Array) -> None:
        """Fill `out` with the pixels from column `first` on, of some rows of an inflated tile."""
        stop, size = first + out.shape[1], self.dtype.itemsize
        if self.bits != 8 * size:
            # Eight pixels always end on a whole byte.
            packed = np.ascontiguousarray(rows[:, first // 8 * self.bits : -(-stop // 8) * self.bits])
            length = packed.shape[1] * 8 // self.bits
            pixels = imagecodecs.packints_decode(packed.ravel().data, self.dtype, self.bits, runlen=length)
            out[:] = pixels.reshape(len(rows), -1)[:, first % 8 :][:, : stop - first]
        elif self.predictor == 3:
            # A row holds the differences of all its highest bytes, then of the next. Gathering only the
            # columns that are wanted takes a fifth of the time of `floatpred_decode`.
            planes = imagecodecs.delta_decode(rows, axis=-1).reshape(len(rows), size, -1)
            for byte in range(size):
                out.view(np.uint8)[:, byte::size] = planes[:, size - 1 - byte, first:stop]
        elif self.predictor == 2:
            # The differences are those of the bit patterns, even for floats.
            out[:] = imagecodecs.delta_decode(rows.view(f"u{size}"), axis=-1).view(self.dtype)[:, first:stop]
        else:
            out[:] = rows.view(self.dtype)[:, first:stop]


class _Start(io.BytesIO):
    """The first bytes of a file, posing as the whole."""

    def __init__(self, data: bytes, file_bytes: int) -> None:
        super().__init__(data)
        self._held, self._file_bytes = len(data), file_bytes

    def seek(self, offset: int, whence: int = 0) -> int:
        return super().seek(self._file_bytes + offset) if whence == io.SEEK_END else super().seek(offset, whence)

    def read(self, size: int | None = -1) -> bytes:
        self._require(size or 0)
        return super().read(size)

    def readinto(self, buffer: Any) -> int:
        self._require(memoryview(buffer).nbytes)
        return super().readinto(buffer)

    def _require(self, size: int) -> None:
        if (stop := min(self.tell() + size, self._file_bytes)) > self._held:
            raise NeedMoreBytes(stop)


def parse_header(start: bytes, file_bytes: int) -> Layout | None:
    """The layout of a file that begins with `start`, or None if it is one for GDAL."""
    if not start.startswith((*MAGIC, JP2_MAGIC)):
        raise UndecodableError("it is neither a TIFF nor a JP2 file")
    if start[:4] not in MAGIC[:2]:
        return None
    try:
        with tifffile.TiffFile(_Start(start, file_bytes), is_ome=False) as file:
            return _layout(file.pages.first)
    except Exception as error:
        raise UndecodableError(f"its TIFF header does not parse ({error})") from None


def _layout(page: tifffile.TiffPage) -> Layout | None:
    dtype, tags = page.dtype, page.tags
    if not page.is_tiled or page.samplesperpixel != 1 or page.compression not in _INFLATE or dtype is None:
        return None
    packed = page.bitspersample != 8 * dtype.itemsize
    if dtype.kind not in "uif" or (packed and (dtype.kind != "u" or page.predictor != 1 or dtype.itemsize > 2)):
        return None
    if page.fillorder != 1 or _TRANSFORMATION in tags or page.tilelength * page.tilewidth > MAX_TILE_PIXELS:
        return None
    shape = page.imagelength, page.imagewidth
    grid = _grid(tags, shape) if _PIXEL_SCALE in tags else None
    if grid is None and _PIXEL_SCALE in tags:
        return None
    tile_count = -(-shape[0] // page.tilelength) * -(-shape[1] // page.tilewidth)
    if not len(page.dataoffsets) == len(page.databytecounts) == tile_count:
        raise ValueError("its list of tiles is cut short")
    offsets, byte_counts = np.array(page.dataoffsets), np.array(page.databytecounts)
    # A sparse tile has neither. With one of the two zeroed, real pixels would pass for no data.
    if ((offsets == 0) != (byte_counts == 0)).any():
        raise ValueError("its list of tiles is damaged")
    no_data = tags.valueof(_NO_DATA)
    return Layout(
        shape, grid, dtype, None if no_data is None else float(no_data), (page.tilelength, page.tilewidth),
        offsets, byte_counts,
        page.compression, page.predictor, page.bitspersample,
    )  # fmt: skip


def _grid(tags: tifffile.TiffTags, shape: tuple[int, int]) -> Grid | None:
    directory = tags.valueof(_GEO_KEYS, ())
    keys = dict(zip(directory[4::4], directory[7::4], strict=False))
    epsg = keys.get(_GEOGRAPHIC_KEY if keys.get(_MODEL_KEY) == _GEOGRAPHIC_MODEL else _PROJECTED_KEY)
    (step_x, step_y, *_), tie_point = tags[_PIXEL_SCALE].value, tags.valueof(_TIE_POINTS, ())
    if epsg in (None, 0, _USER_DEFINED) or len(tie_point) != 6 or min(step_x, step_y) <= 0:
        return None
    column, row, _, x, y, _ = tie_point
    half = 0.5 * (keys.get(_RASTER_TYPE_KEY) == _PIXEL_IS_POINT)
    return Grid(epsg, x - (column + half) * step_x, y + (row + half) * step_y, *shape[::-1], step_x, step_y)
