"""The layout of a tiled GeoTIFF, and the decoding of its tiles."""

import io
import math
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PREDICTOR

from sen12builder.bands import Array
from sen12builder.grid import Grid
from sen12builder.net.fetch import UndecodableError

LITTLE_ENDIAN_MAGIC = (b"II*\0", b"II+\0")
MAGIC = (*LITTLE_ENDIAN_MAGIC, b"MM\0*", b"MM\0+")
JP2_MAGIC = b"\0\0\0\x0cjP  "
MAX_TILE_PIXELS = 4096 * 4096
_INFLATE: dict[int, Any] = {
    COMPRESSION.ADOBE_DEFLATE: imagecodecs.deflate_decode,
    COMPRESSION.DEFLATE: imagecodecs.deflate_decode,
    COMPRESSION.ZSTD: imagecodecs.zstd_decode,
}

# TIFF tags.
_PIXEL_SCALE = 33550
_TIE_POINTS = 33922
_TRANSFORMATION = 34264
_GEO_KEYS = 34735
_NO_DATA = 42113

# GeoTIFF keys, and some of their values.
_MODEL_KEY = 1024
_RASTER_TYPE_KEY = 1025
_GEOGRAPHIC_KEY = 2048
_PROJECTED_KEY = 3072
_GEOGRAPHIC_MODEL = 2
_PIXEL_IS_POINT = 2
_USER_DEFINED = 32767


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
    band_count: int = 1

    @property
    def tiles_across(self) -> int:
        """The number of tiles in a row."""
        return math.ceil(self.shape[1] / self.tile_shape[1])

    @property
    def row_bytes(self) -> int:
        """The length of one row of an inflated tile."""
        return math.ceil(self.tile_shape[1] * self.bits / 8)

    @property
    def is_deflate(self) -> bool:
        """Whether a tile's first rows can be had from its first bytes."""
        return self.compression in (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)

    def corner(self, tile: int) -> tuple[int, int]:
        """The row and column of a tile's first pixel."""
        down, across = divmod(tile, self.tiles_across)
        return down * self.tile_shape[0], across * self.tile_shape[1]

    def span(self, tile: int) -> tuple[int, int]:
        """Where a tile's bytes start and stop in the file."""
        start = int(self.offsets[tile])
        return start, start + int(self.byte_counts[tile])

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
        stop = first + out.shape[1]
        size = self.dtype.itemsize
        if self.bits != 8 * size:
            out[:] = self._unpack_bits(rows, first, stop)
        elif self.predictor == PREDICTOR.FLOATINGPOINT:
            # A row holds the differences of all its highest bytes, then of the next. Gathering only the
            # columns that are wanted takes a fifth of the time of `floatpred_decode`.
            planes = imagecodecs.delta_decode(rows, axis=-1).reshape(len(rows), size, -1)
            for byte in range(size):
                out.view(np.uint8)[:, byte::size] = planes[:, size - 1 - byte, first:stop]
        elif self.predictor == PREDICTOR.HORIZONTAL:
            # The differences are those of the bit patterns, even for floats.
            out[:] = imagecodecs.delta_decode(rows.view(f"u{size}"), axis=-1).view(self.dtype)[:, first:stop]
        else:
            out[:] = rows.view(self.dtype)[:, first:stop]

    def _unpack_bits(self, rows: Array, first: int, stop: int) -> Array:
        # Eight pixels always end on a whole byte.
        first_byte = first // 8 * self.bits
        stop_byte = math.ceil(stop / 8) * self.bits
        packed = np.ascontiguousarray(rows[:, first_byte:stop_byte])
        length = packed.shape[1] * 8 // self.bits
        pixels: Array = imagecodecs.packints_decode(packed.ravel().data, self.dtype, self.bits, runlen=length)
        skipped = first % 8
        return pixels.reshape(len(rows), -1)[:, skipped : skipped + stop - first]


class _Start(io.BytesIO):
    """The first bytes of a file, posing as the whole."""

    def __init__(self, data: bytes, file_bytes: int) -> None:
        super().__init__(data)
        self._held = len(data)
        self._file_bytes = file_bytes

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            return super().seek(self._file_bytes + offset)
        return super().seek(offset, whence)

    def read(self, size: int | None = -1) -> bytes:
        self._require(size or 0)
        return super().read(size)

    def readinto(self, buffer: Any) -> int:
        self._require(memoryview(buffer).nbytes)
        return super().readinto(buffer)

    def _require(self, size: int) -> None:
        stop = min(self.tell() + size, self._file_bytes)
        if stop > self._held:
            raise NeedMoreBytes(stop)


def parse_header(start: bytes, file_bytes: int) -> Layout | None:
    """The layout of a TIFF that begins with `start`, or None if it is one for GDAL."""
    if not start.startswith(MAGIC):
        raise UndecodableError("it is neither a TIFF nor a JP2 file")
    if not start.startswith(LITTLE_ENDIAN_MAGIC):
        return None
    try:
        with tifffile.TiffFile(_Start(start, file_bytes), is_ome=False) as file:
            return _layout(file.pages.first)
    except Exception as error:
        raise UndecodableError(f"its TIFF header does not parse ({error})") from None


def _layout(page: tifffile.TiffPage) -> Layout | None:
    if page.dtype is None or not _is_supported(page, page.dtype):
        return None
    shape = page.imagelength, page.imagewidth
    grid = None
    if _PIXEL_SCALE in page.tags:
        grid = _grid(page.tags, shape)
        if grid is None:
            return None
    offsets, byte_counts = _tile_list(page)
    no_data = page.tags.valueof(_NO_DATA)
    return Layout(
        shape=shape,
        grid=grid,
        dtype=page.dtype,
        no_data=None if no_data is None else float(no_data),
        tile_shape=(page.tilelength, page.tilewidth),
        offsets=offsets,
        byte_counts=byte_counts,
        compression=page.compression,
        predictor=page.predictor,
        bits=page.bitspersample,
    )


def _is_supported(page: tifffile.TiffPage, dtype: np.dtype[Any]) -> bool:
    if not page.is_tiled or page.tilelength * page.tilewidth > MAX_TILE_PIXELS:
        return False
    if page.samplesperpixel != 1 or page.compression not in _INFLATE:
        return False
    if page.fillorder != 1 or _TRANSFORMATION in page.tags:
        return False
    bit_packed = page.bitspersample != 8 * dtype.itemsize
    if bit_packed:
        return dtype.kind == "u" and dtype.itemsize <= 2 and page.predictor == PREDICTOR.NONE
    return dtype.kind in "uif"


def _tile_list(page: tifffile.TiffPage) -> tuple[Array, Array]:
    """The offsets and the byte counts."""
    tiles_down = math.ceil(page.imagelength / page.tilelength)
    tiles_across = math.ceil(page.imagewidth / page.tilewidth)
    if not len(page.dataoffsets) == len(page.databytecounts) == tiles_down * tiles_across:
        raise ValueError("its list of tiles is cut short")
    offsets = np.array(page.dataoffsets)
    byte_counts = np.array(page.databytecounts)
    # A sparse tile has neither. With one of the two zeroed, real pixels would pass for no data.
    if ((offsets == 0) != (byte_counts == 0)).any():
        raise ValueError("its list of tiles is damaged")
    return offsets, byte_counts


def _grid(tags: tifffile.TiffTags, shape: tuple[int, int]) -> Grid | None:
    # After a header of four numbers, each key has four: its id comes first and its value last.
    directory = tags.valueof(_GEO_KEYS, ())
    keys = dict(zip(directory[4::4], directory[7::4], strict=False))
    is_geographic = keys.get(_MODEL_KEY) == _GEOGRAPHIC_MODEL
    epsg = keys.get(_GEOGRAPHIC_KEY if is_geographic else _PROJECTED_KEY)
    step_x, step_y, *_ = tags[_PIXEL_SCALE].value
    tie_point = tags.valueof(_TIE_POINTS, ())
    if epsg in (None, 0, _USER_DEFINED) or len(tie_point) != 6 or min(step_x, step_y) <= 0:
        return None
    column, row, _, x, y, _ = tie_point
    inset = 0.5 if keys.get(_RASTER_TYPE_KEY) == _PIXEL_IS_POINT else 0.0
    left = x - (column + inset) * step_x
    top = y + (row + inset) * step_y
    height, width = shape
    return Grid(epsg, left, top, width, height, step_x, step_y)
