"""Zarr v3 shards, written and read directly: a chunk is one date of all bands over 256 x 256 px."""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c
import imagecodecs
import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import DamagedError
from sen12builder.storage.location import Location

CHUNK_PX = 256
BLOSC_LEVEL = 5
# The CRC32C of any bytes followed by their own CRC32C.
_CRC_RESIDUE = 0x48674BC7
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
PLAIN_CODECS = [_LITTLE_ENDIAN, {"name": "crc32c"}]


@dataclass(frozen=True)
class Shard:
    """An array of square frames in one file. `stamp` is the checksum of its index, which ends the file."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    length: int = 0
    stamp: int = 0

    @property
    def key(self) -> str:
        """Its file inside the site."""
        return f"{self.name}/c{'/0' * len(self.shape)}"

    @property
    def chunk_px(self) -> int:
        """A chunk's side."""
        return min(CHUNK_PX, self.shape[-1])

    @property
    def across(self) -> int:
        """The chunks along a frame's side."""
        return -(-self.shape[-1] // self.chunk_px)

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        """A chunk, without its time axis."""
        return *self.shape[1:-2], self.chunk_px, self.chunk_px

    @property
    def padded_shape(self) -> tuple[int, ...]:
        """The array's shape in whole chunks."""
        return *self.shape[:-2], *[self.across * self.chunk_px] * 2

    @property
    def codecs(self) -> list[dict[str, Any]]:
        """What tells any Zarr reader how to read it."""
        blosc = {"cname": "lz4", "clevel": BLOSC_LEVEL, "shuffle": "shuffle", "blocksize": 0}
        blosc["typesize"] = np.dtype(self.dtype).itemsize
        sharding = {
            "chunk_shape": [1, *self.chunk_shape],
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


def encode(frame: Array) -> list[tuple[bytes, bytes]]:
    """The chunks of a (..., y, x) frame, row by row, each with its checksum."""
    size = frame.shape[-1]
    side = min(CHUNK_PX, size)
    chunks = []
    for top in range(0, size, side):
        for left in range(0, size, side):
            block = frame[..., top : top + side, left : left + side]
            if block.shape[-2:] != (side, side):
                block = np.pad(block, [(0, 0)] * (block.ndim - 2) + [(0, side - n) for n in block.shape[-2:]])
            # As an array: given plain bytes, older imagecodecs ignores `typesize` and so shuffles nothing.
            data = imagecodecs.blosc_encode(
                np.ascontiguousarray(block), BLOSC_LEVEL,
                compressor="lz4", shuffle="shuffle", typesize=frame.itemsize, numthreads=1,
            )  # fmt: skip
            chunks.append((bytes(data), checksum(bytes(data))))
    return chunks


class ShardWriter:
    """Appends frames as they come, and settles at the end which are kept and in what order."""

    def __init__(self, site_folder: Path, name: str, frame_shape: tuple[int, ...], dtype: str) -> None:
        self._shard = Shard(name, (0, *frame_shape), dtype)
        self._path = site_folder / self._shard.key
        self._path.parent.mkdir(parents=True)
        self._length = 0
        self._frames: list[list[tuple[int, int]]] = []
        self._checksums = 0

    @property
    def fingerprint(self) -> int:
        """A number that depends on every byte that was added."""
        return self._checksums

    def add(self, chunks: Sequence[tuple[bytes, bytes]]) -> int:
        """Append an encoded frame, and return its slot."""
        self._frames.append([])
        with self._path.open("ab") as file:
            for data, crc in chunks:
                file.writelines((data, crc))
                self._frames[-1].append((self._length, len(data) + len(crc)))
                self._length += len(data) + len(crc)
                self._checksums = google_crc32c.extend(self._checksums, crc)
        return len(self._frames) - 1

    def finish(self, slots: Sequence[int] | None = None) -> Shard:
        """Write the index that makes `slots`, or all frames, the time axis."""
        frames = self._frames if slots is None else [self._frames[slot] for slot in slots]
        index = np.array(frames, "<u8").tobytes()
        with self._path.open("ab") as file:
            file.writelines((index, checksum(index)))
        shard, length = self._shard, self._length + len(index) + 4
        return Shard(shard.name, (len(frames), *shard.shape[1:]), shard.dtype, length, google_crc32c.value(index))


class ShardReader:
    """Reads windows of frames, checking each chunk. It holds no file open, and any thread may use it."""

    def __init__(
        self,
        location: Location,
        site_folder: str,
        shard: Shard,
        cached: Callable[[str, Callable[[], bytes]], bytes] | None = None,
    ) -> None:
        self._cached = cached or (lambda _, fetch: fetch())
        self.shard, self._location, self._site = shard, location, site_folder
        self._key = f"{site_folder}/{shard.key}"
        index_bytes = shard.shape[0] * shard.across**2 * 16 + 4
        index = self._checked((shard.length - index_bytes, shard.length), "index")
        if index[-4:] != struct.pack("<I", shard.stamp):
            raise self._damaged("is not the one that was indexed")
        self._index = np.frombuffer(index[:-4], "<u8").reshape(shard.shape[0], shard.across, shard.across, 2)

    def packed(self, time: int, down: int, across: int) -> bytes:
        """One chunk as it is stored, after its checksum has passed."""
        start, length = self._index[time, down, across].tolist()
        return self._checked((start, start + length), f"chunk of date {time}")

    def chunk(self, time: int, down: int, across: int, out: Array | None = None) -> Array:
        """One whole chunk, decoded into `out` if that is given, which must be contiguous."""
        data = self.packed(time, down, across)
        out = np.empty(self.shard.chunk_shape, self.shard.dtype) if out is None else out
        imagecodecs.blosc_decode(memoryview(data)[:-4], numthreads=1, out=out.data.cast("B"))
        return out

    def pieces(self, row: int, column: int, height: int, width: int) -> Iterator[tuple[int, int, Any, Any]]:
        """The chunks under a window, each with the part to take and where in the window that goes."""
        side = self.shard.chunk_px
        for down in range(row // side, (row + height - 1) // side + 1):
            y0, y1 = max(row, down * side), min(row + height, (down + 1) * side)
            for across in range(column // side, (column + width - 1) // side + 1):
                x0, x1 = max(column, across * side), min(column + width, (across + 1) * side)
                taken = np.s_[..., y0 - down * side : y1 - down * side, x0 - across * side : x1 - across * side]
                yield down, across, taken, np.s_[..., y0 - row : y1 - row, x0 - column : x1 - column]

    def window(self, time: int, row: int, column: int, height: int, width: int) -> Array:
        """Part of a frame."""
        out = np.empty((*self.shard.shape[1:-2], height, width), self.shard.dtype)
        for down, across, taken, placed in self.pieces(row, column, height, width):
            out[placed] = self.chunk(time, down, across)[taken]
        return out

    def frame(self, time: int) -> Array:
        """A whole frame."""
        return self.window(time, 0, 0, *self.shard.shape[-2:])

    def _checked(self, span: tuple[int, int], what: str) -> bytes:
        try:
            data = self._cached(f"{self._key} {span}", lambda: self._location.read(self._key, span))
        except FileNotFoundError:
            raise self._damaged("is missing") from None
        if len(data) != span[1] - span[0]:
            raise self._damaged("is cut short")
        if not is_intact(data):
            raise self._damaged(f"fails the checksum of its {what}")
        return data

    def _damaged(self, fault: str) -> DamagedError:
        site = self._site.rpartition("/")[2].removesuffix(".zarr")
        return DamagedError(
            f"Site {site}: {self.shard.name} {fault}. If the dataset was changed after it was opened, open it "
            f"again. Otherwise run: sen12builder verify {self._location} --repair",
            f"{self.shard.name} {fault}",
        )
