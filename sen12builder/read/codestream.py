"""The structure of a JPEG 2000 file, as far as it takes to find one tile and cut it out (ITU-T T.800, annex A)."""

import itertools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sen12builder.read.tiff import NeedMoreBytes

START_OF_TILE_BYTES = 12
MIN_TILE_PX = 64
_START = b"\xff\x4f"
_END = b"\xff\xd9"
_SIZE = b"\xff\x51"
_TILE_LENGTHS = b"\xff\x55"
_START_OF_TILE = b"\xff\x90"
# Packet lengths and packet headers in the main header would have to be cut out with the tile.
_ABOUT_ALL_TILES = (b"\xff\x57", b"\xff\x60")
# Coded data never has a byte over 8F after an FF. This marker has a tile's number and length, as its only part.
_WHOLE_TILE = re.compile(rb"\xff\x90\x00\x0a(..)(....)\x00\x01", re.DOTALL)


@dataclass(frozen=True)
class Codestream:
    """An image of one band in many tiles. The first starts at `start` in the file, and the last ends at `stop`.

    `segments` are those of its main header that every tile needs. `tile_lengths` are there if it lists them.
    """

    shape: tuple[int, int]
    tile_shape: tuple[int, int]
    dtype: np.dtype[np.unsignedinteger]
    size_segment: bytes
    segments: bytes
    tile_lengths: tuple[int, ...]
    start: int
    stop: int

    @property
    def tiles_across(self) -> int:
        """The number of tiles in a row."""
        return -(-self.shape[1] // self.tile_shape[1])

    @property
    def tile_count(self) -> int:
        """The number of all."""
        return self.tiles_across * -(-self.shape[0] // self.tile_shape[0])

    def extent(self, tile: int) -> tuple[range, range]:
        """A tile's rows and columns in the image."""
        down, across = divmod(tile, self.tiles_across)
        height, width = self.tile_shape
        rows = range(down * height, min((down + 1) * height, self.shape[0]))
        return rows, range(across * width, min((across + 1) * width, self.shape[1]))

    def alone(self, tile: int, data: bytes) -> bytes:
        """A codestream of one tile, which keeps its place, because its wavelets depend on that."""
        rows, columns = self.extent(tile)
        height, width = self.tile_shape
        corner = columns.start, rows.start
        geometry = struct.pack(">8I", columns.stop, rows.stop, *corner, width, height, *corner)
        size = self.size_segment[:6] + geometry + self.size_segment[6 + len(geometry) :]
        as_first_tile = data[:4] + struct.pack(">HI", 0, len(data)) + data[10:]
        return _START + size + self.segments + as_first_tile + _END


def parse_codestream(start: bytes, file_bytes: int) -> Codestream | None:
    """That of the JP2 file that begins with `start`, or None if it is one for GDAL."""
    box = _codestream_box(start, file_bytes)
    if box is None or _take(start, box.start, 2) != _START:
        return None
    position = box.start + 2
    segments = []
    while (marker := _take(start, position, 2)) != _START_OF_TILE:
        if not marker.startswith(b"\xff") or marker in _ABOUT_ALL_TILES:
            return None
        segments.append(_take(start, position, 2 + int.from_bytes(_take(start, position + 2, 2))))
        position += len(segments[-1])
    if not segments or len(segments[0]) != 43 or not _WHOLE_TILE.match(_take(start, position, START_OF_TILE_BYTES)):
        return None

    size, *others = segments
    width, height, *corner, tile_width, tile_height, tile_left, tile_top, _, depth, step_x, step_y = struct.unpack(
        ">8IH3B", size[6:]
    )
    is_plain = size.startswith(_SIZE) and not any((*corner, tile_left, tile_top)) and step_x == step_y == 1
    # The highest bit of the depth marks signed numbers.
    if not is_plain or depth >= 16 or min(tile_width, tile_height) < MIN_TILE_PX:
        return None
    return Codestream(
        shape=(height, width),
        tile_shape=(tile_height, tile_width),
        dtype=np.dtype(np.uint8 if depth < 8 else np.uint16),
        size_segment=size,
        segments=b"".join(segment for segment in others if not segment.startswith(_TILE_LENGTHS)),
        tile_lengths=tuple(itertools.chain(*(_lengths(one) for one in others if one.startswith(_TILE_LENGTHS)))),
        start=position,
        stop=box.stop - len(_END),
    )


def tiles_in(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The number, offset and length of each tile that starts in some bytes. The last may give its length as 0."""
    for found in _WHOLE_TILE.finditer(data):
        yield int.from_bytes(found[1]), found.start(), int.from_bytes(found[2])


def _codestream_box(start: bytes, file_bytes: int) -> range | None:
    """Where the codestream lies, unless a palette comes before it."""
    position = 0
    while position + 8 <= file_bytes:
        length, kind = struct.unpack(">I4s", _take(start, position, 8))
        content = position + 8
        if length == 1:
            length = int.from_bytes(_take(start, content, 8))
            content += 8
        if kind == b"jp2c":
            return range(content, position + length if length else file_bytes)
        if length < 8 or (kind == b"jp2h" and b"pclr" in _take(start, position, length)):
            return None
        position += length
    return None


def _lengths(segment: bytes) -> list[int]:
    """Each entry has a tile's number in 0 to 2 bytes, and then its length in 2 or 4."""
    number_bytes = segment[5] >> 4 & 3
    entry_bytes = number_bytes + (4 if segment[5] & 0x40 else 2)
    return [int.from_bytes(segment[at + number_bytes : at + entry_bytes]) for at in range(6, len(segment), entry_bytes)]


def _take(start: bytes, position: int, length: int) -> bytes:
    if position + length > len(start):
        raise NeedMoreBytes(position + length)
    return start[position : position + length]
