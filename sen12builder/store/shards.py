"""Zarr v3 shards, written and read directly: a chunk is one date of all bands over a small square."""

import functools
import math
import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import google_crc32c
import imagecodecs
import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import DamagedError
from sen12builder.storage.location import Location, Span
from sen12builder.store.keys import damaged
from sen12builder.store.layers import Layer

CHUNK_PX = 128
"""A random crop of 256 px decodes 2.25 times its own pixels. With the chunks of format 1, it is 4 times."""
FORMAT_1_CHUNK_PX = 256
BLOSC_LEVEL = 5
CHECKSUM_BYTES = 4
# A chunk's offset and length, as two uint64.
_INDEX_ENTRY_BYTES = 16
# The CRC32C of any bytes followed by their own CRC32C.
_CRC_RESIDUE = 0x48674BC7
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
PLAIN_CODECS = [_LITTLE_ENDIAN, {"name": "crc32c"}]


Chunk = tuple[bytes, bytes]
"""A compressed chunk, and its checksum."""
Fetch = Callable[[Sequence[Span]], list[bytes]]
Cached = Callable[[str, Sequence[Span], Fetch], list[bytes]]
"""Gives some spans of the file with a key, and has those fetched that it lacks."""


@dataclass(frozen=True)
class Shard:
    """An array of square frames in one file. `stamp` is the checksum of its index, which ends the file.

    The first axis of `shape` counts the frames, unless it is `static`: then it is one frame, without that axis.
    """

    name: str
    shape: tuple[int, ...]
    dtype: str
    length: int = 0
    stamp: int = 0
    static: bool = False
    max_chunk_px: int = FORMAT_1_CHUNK_PX

    def to_json(self) -> dict[str, Any]:
        """Plain values, as a record holds them."""
        values = asdict(self)
        if not self.static:
            del values["static"]
        if self.max_chunk_px == FORMAT_1_CHUNK_PX:
            del values["max_chunk_px"]
        return values

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        return replace(cls(**values), shape=tuple(values["shape"]))

    @property
    def frame_count(self) -> int:
        """How many frames it holds."""
        return 1 if self.static else self.shape[0]

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The shape of one of them."""
        return self.shape if self.static else self.shape[1:]

    @property
    def key(self) -> str:
        """Its file inside the site."""
        return f"{self.name}/c{'/0' * len(self.shape)}"

    @functools.cached_property
    def chunk_px(self) -> int:
        """A chunk's side."""
        return min(self.max_chunk_px, self.shape[-1])

    @property
    def across(self) -> int:
        """The chunks along a frame's side."""
        return math.ceil(self.shape[-1] / self.chunk_px)

    @functools.cached_property
    def chunk_shape(self) -> tuple[int, ...]:
        """A chunk, without its time axis."""
        return *self.frame_shape[:-2], self.chunk_px, self.chunk_px

    @property
    def padded_shape(self) -> tuple[int, ...]:
        """The array's shape in whole chunks."""
        side = self.across * self.chunk_px
        return *self.shape[:-2], side, side

    @property
    def codecs(self) -> list[dict[str, Any]]:
        """What tells any Zarr reader how to read it."""
        blosc = {"cname": "lz4", "clevel": BLOSC_LEVEL, "shuffle": "shuffle", "blocksize": 0}
        blosc["typesize"] = np.dtype(self.dtype).itemsize
        sharding = {
            "chunk_shape": self.chunk_shape if self.static else (1, *self.chunk_shape),
            "codecs": [_LITTLE_ENDIAN, {"name": "blosc", "configuration": blosc}, {"name": "crc32c"}],
            "index_codecs": PLAIN_CODECS,
            "index_location": "end",
        }
        return [{"name": "sharding_indexed", "configuration": sharding}]


def checksum(data: bytes) -> bytes:
    """The four bytes that the `crc32c` codec appends."""
    return struct.pack("<I", google_crc32c.value(data))


def is_intact(data: bytes) -> bool:
    """Whether bytes end in their own checksum."""
    return bool(google_crc32c.value(data) == _CRC_RESIDUE)


def encode(frame: Array, max_chunk_px: int = CHUNK_PX) -> list[Chunk]:
    """The chunks of a (..., y, x) frame, row by row."""
    size = frame.shape[-1]
    side = min(max_chunk_px, size)
    starts = range(0, size, side)
    return [_encode_block(frame[..., top : top + side, left : left + side], side) for top in starts for left in starts]


def _encode_block(block: Array, side: int) -> Chunk:
    *channels, height, width = block.shape
    if (height, width) != (side, side):
        padded = np.zeros((*channels, side, side), block.dtype)
        padded[..., :height, :width] = block
        block = padded
    # As an array: given plain bytes, older imagecodecs ignores `typesize` and so shuffles nothing.
    packed = imagecodecs.blosc_encode(
        np.ascontiguousarray(block),
        BLOSC_LEVEL,
        compressor="lz4",
        shuffle="shuffle",
        typesize=block.itemsize,
        numthreads=1,
    )
    data = bytes(packed)
    return data, checksum(data)


class ShardWriter:
    """Appends frames as they come, and settles at the end which are kept and in what order."""

    def __init__(self, site_folder: Path, layer: Layer, frame_shape: tuple[int, ...], max_chunk_px: int) -> None:
        static = layer.axis is None
        shape = frame_shape if static else (0, *frame_shape)
        self._shard = Shard(layer.name, shape, layer.dtype, static=static, max_chunk_px=max_chunk_px)
        self._path = site_folder / self._shard.key
        self._path.parent.mkdir(parents=True)
        self._length = 0
        self._spans_by_slot: list[list[tuple[int, int]]] = []
        self.fingerprint = 0
        """A number that depends on every byte that was added."""

    def start_from(self, stored: "ShardReader", fingerprint: int) -> None:
        """Begin with a stored shard's bytes, undecoded, so that its frames are the first slots.

        No byte moves, not even of its index. Whoever opened the old shard reads on in the new file.
        """
        stored.download(self._path)
        self._length = stored.shard.length
        self._spans_by_slot = [stored.spans(frame) for frame in range(stored.shard.frame_count)]
        self.fingerprint = fingerprint

    def holds(self, slot: int, chunks: Sequence[Chunk]) -> bool:
        """Whether the frame in a slot is made of these very chunks."""
        with self._path.open("rb") as file:
            for (start, length), (data, crc) in zip(self._spans_by_slot[slot], chunks, strict=True):
                file.seek(start)
                if file.read(length) != data + crc:
                    return False
        return True

    def add(self, chunks: Sequence[Chunk]) -> int:
        """Append an encoded frame, and return its slot."""
        spans = []
        with self._path.open("ab") as file:
            for data, crc in chunks:
                file.writelines((data, crc))
                spans.append((self._length, len(data) + CHECKSUM_BYTES))
                self._length += len(data) + CHECKSUM_BYTES
                self.fingerprint = google_crc32c.extend(self.fingerprint, crc)
        self._spans_by_slot.append(spans)
        return len(self._spans_by_slot) - 1

    def finish(self, slots: Sequence[int] | None = None) -> Shard:
        """Write the index that makes `slots`, or all frames, the time axis."""
        if slots is None:
            slots = range(len(self._spans_by_slot))
        index = np.array([self._spans_by_slot[slot] for slot in slots], "<u8").tobytes()
        with self._path.open("ab") as file:
            file.writelines((index, checksum(index)))
        shard = self._shard
        return replace(
            shard,
            shape=shard.shape if shard.static else (len(slots), *shard.frame_shape),
            length=self._length + len(index) + CHECKSUM_BYTES,
            stamp=google_crc32c.value(index),
        )


class ShardReader:
    """Reads windows of frames, checking each chunk. It holds no file open, and any thread may use it."""

    def __init__(self, location: Location, site_folder: str, shard: Shard, cached: Cached | None = None) -> None:
        self.shard = shard
        self._location = location
        self._site_folder = site_folder
        self._key = f"{site_folder}/{shard.key}"
        self._cached = cached or (lambda _, spans, fetch: fetch(spans))
        self._index = self._read_index()

    def spans(self, time: int) -> list[tuple[int, int]]:
        """The offset and length of each chunk of a frame, row by row."""
        return [(start, length) for start, length in self._index[time].reshape(-1, 2).tolist()]

    def download(self, path: Path) -> None:
        """Copy the shard as it was indexed, without what has been appended since."""
        self._location.download(self._key, path)
        if path.stat().st_size < self.shard.length:
            raise self._damaged("is cut short")
        os.truncate(path, self.shard.length)

    def check(self, time: int) -> None:
        """Raise if a chunk of a frame fails its checksum."""
        self._checked([(start, start + length) for start, length in self.spans(time)], f"chunk of date {time}")

    def window_into(self, time: int, row: int, column: int, out: Array, channels: list[int] | None = None) -> None:
        """Fill `out` with the part of a frame that starts at a row and column, in all channels or in some."""
        shard = self.shard
        rows = _overlaps(row, out.shape[-2], shard.chunk_px)
        columns = _overlaps(column, out.shape[-1], shard.chunk_px)
        entries = self._index[time, rows[0][0] : rows[-1][0] + 1, columns[0][0] : columns[-1][0] + 1]
        spans = [(start, start + length) for start, length in entries.reshape(-1, 2).tolist()]
        packed = iter(self._checked(spans, f"chunk of date {time}"))
        is_one_chunk = len(spans) == 1 and out.shape == shard.chunk_shape and channels is None
        if is_one_chunk and out.flags.c_contiguous:
            _decode(next(packed), out.data.cast("B"))
            return
        chunk = np.empty(shard.chunk_shape, shard.dtype)
        as_bytes = chunk.data.cast("B")
        wanted = ... if channels is None else channels
        for _, rows_taken, rows_placed in rows:
            for _, columns_taken, columns_placed in columns:
                _decode(next(packed), as_bytes)
                out[..., rows_placed, columns_placed] = chunk[wanted, rows_taken, columns_taken]

    def window(self, time: int, row: int, column: int, height: int, width: int) -> Array:
        """Part of a frame."""
        out = np.empty((*self.shard.frame_shape[:-2], height, width), self.shard.dtype)
        self.window_into(time, row, column, out)
        return out

    def frame(self, time: int = 0) -> Array:
        """A whole frame. A static layer has only one."""
        return self.window(time, 0, 0, *self.shard.shape[-2:])

    def _read_index(self) -> Array:
        """(frame, down, across, 2): each chunk's offset and length."""
        shard = self.shard
        shape = shard.frame_count, shard.across, shard.across
        index_bytes = math.prod(shape) * _INDEX_ENTRY_BYTES + CHECKSUM_BYTES
        if index_bytes > shard.length:
            raise self._damaged("is cut short")
        (index,) = self._checked([(shard.length - index_bytes, shard.length)], "index")
        if index[-CHECKSUM_BYTES:] != struct.pack("<I", shard.stamp):
            raise self._damaged("is not the one that was indexed")
        return np.frombuffer(index[:-CHECKSUM_BYTES], "<u8").reshape(*shape, 2)

    def _checked(self, spans: Sequence[Span], what: str) -> list[bytes]:
        try:
            parts = self._cached(self._key, spans, functools.partial(self._location.read_spans, self._key))
        except FileNotFoundError:
            raise self._damaged("is missing") from None
        for data, (start, stop) in zip(parts, spans, strict=True):
            if len(data) != stop - start:
                raise self._damaged("is cut short")
            if not is_intact(data):
                raise self._damaged(f"fails the checksum of its {what}")
        return parts

    def _damaged(self, fault: str) -> DamagedError:
        site = self._site_folder.rpartition("/")[2].removesuffix(".zarr")
        return damaged(self._location, site, f"{self.shard.name} {fault}")


def _decode(packed: bytes, out: memoryview) -> None:
    imagecodecs.blosc_decode(memoryview(packed)[:-CHECKSUM_BYTES], numthreads=1, out=out)


@functools.lru_cache(1024)
def _overlaps(start: int, length: int, side: int) -> list[tuple[int, slice, slice]]:
    """Along one axis, each chunk that a window meets, with their overlap counted in the chunk and in the window."""
    stop = start + length
    overlaps = []
    for number in range(start // side, (stop - 1) // side + 1):
        edge = number * side
        low = max(start, edge)
        high = min(stop, edge + side)
        overlaps.append((number, slice(low - edge, high - edge), slice(low - start, high - start)))
    return overlaps
