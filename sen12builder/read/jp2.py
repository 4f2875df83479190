"""Reads a tiled JP2 file by range requests.

Before baseline 05.12, such a file does not say where its tiles are, and a decoder walks from each to the next.
Here a tile is looked for where it should be by the file's size, which takes a few requests and not sixty.
"""

import asyncio
import itertools
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.grid import Grid
from sen12builder.net.fetch import Body, UndecodableError, raw
from sen12builder.net.retry import PassingFaultError, retrying
from sen12builder.read.cache import TileCache
from sen12builder.read.codestream import START_OF_TILE_BYTES, Codestream, tiles_in
from sen12builder.read.gdal import GdalRaster
from sen12builder.read.openjpeg import decode_window
from sen12builder.read.raster import RemoteFile
from sen12builder.support import runtime

# From this many tiles before, it is cheaper to step from marker to marker than to probe.
MAX_STEPS = 2
# A probe is a little longer than the usual tile, so that it holds the start of one.
PROBE_TILES = 1.2
MIN_PROBE_BYTES = 128 << 10
# A step takes in any tiles of no data that follow, which are tiny.
STEP_BYTES = 4 << 10


class _OutOfOrderError(Exception):
    """The tiles are not each in one part and in the order of their numbers."""


class Jp2Header:
    """What is known of a file. Where its tiles start is learnt on the way, by one site at a time."""

    band_count = 1

    def __init__(self, codestream: Codestream, grid: Grid, no_data: float | None, start: bytes) -> None:
        self.codestream = codestream
        self.shape = codestream.shape
        self.dtype: np.dtype[Any] = codestream.dtype
        self.grid = grid
        self.no_data = no_data
        self.lock = asyncio.Lock()
        self.starts = {0: codestream.start, codestream.tile_count: codestream.stop}
        if len(codestream.tile_lengths) == codestream.tile_count:
            self.starts |= enumerate(itertools.accumulate(codestream.tile_lengths, initial=codestream.start))
        else:
            self.learn(codestream.start, start[codestream.start :])

    def known_around(self, tile: int) -> tuple[int, int]:
        """The nearest tiles whose starts are known: this one or one before it, and one after it."""
        return max(known for known in self.starts if known <= tile), min(known for known in self.starts if known > tile)

    def learn(self, position: int, data: bytes) -> None:
        """Note the tiles that start in some of the file's bytes. What does not fit those known is no marker."""
        for tile, offset, length in tiles_in(data):
            if tile < self.codestream.tile_count:
                before, after = self.known_around(tile)
                start = position + offset
                fits_before = start == self.starts[before] if before == tile else start > self.starts[before]
                if fits_before and start + length <= self.starts[after]:
                    self.starts[tile] = start
                    if length:
                        self.starts.setdefault(tile + 1, start + length)


@dataclass(frozen=True)
class Jp2Raster:
    """With a `cache`, neighbouring sites fetch each tile once. Each decodes only its own window."""

    file: RemoteFile
    header: Jp2Header
    start: Body
    cache: TileCache | None = None

    async def read(self, rows: range, columns: range, shared_rows: int | None = None) -> Array:
        """A window that lies inside the file."""
        codestream = self.header.codestream
        pixels = np.empty((len(rows), len(columns)), self.header.dtype)
        fetched: dict[int, bytes] = {}
        try:
            for tile in range(codestream.tile_count):
                own_rows, own_columns = map(_overlap, codestream.extent(tile), (rows, columns))
                if own_rows and own_columns:
                    part = await self._window_of(tile, own_rows, own_columns, fetched)
                    top = own_rows.start - rows.start
                    left = own_columns.start - columns.start
                    pixels[top : top + len(own_rows), left : left + len(own_columns)] = part
        except _OutOfOrderError:
            return await (await GdalRaster.open(self.file, self.start, 1)).read(rows, columns)
        return pixels

    async def _window_of(self, tile: int, rows: range, columns: range, fetched: dict[int, bytes]) -> Array:
        codestream = self.header.codestream
        tile_rows, tile_columns = codestream.extent(tile)
        key = self.file.href, self.start.version, tile

        def decode(data: bytes) -> Array:
            return decode_window(codestream.alone(tile, data), (tile_rows.start, tile_columns.start), rows, columns)

        async def attempt() -> Array:
            data = await self._tile(tile, fetched)
            try:
                window = await runtime.compute(decode, data)
            except UndecodableError as error:
                fetched.clear()
                raise PassingFaultError(str(error), damage=zlib.crc32(data)) from None
            if self.cache:
                await runtime.compute(self.cache.put, key, np.frombuffer(data, np.uint8)[None])
            return window

        async with self.header.lock:
            kept = await runtime.compute(self.cache.get, key) if self.cache else None
            if kept is None:
                return await retrying(attempt, str(self.file), self.file.fetcher.limits.patience_s)
        return await runtime.compute(decode, kept.tobytes())

    async def _tile(self, tile: int, fetched: dict[int, bytes]) -> bytes:
        """A tile's bytes. `fetched` keeps the probes by their position, as they may hold a part of it."""
        starts = self.header.starts
        await self._find(tile, fetched)
        data = await self._span(starts[tile], starts[tile + 1], fetched)
        number, offset, length = next(tiles_in(data[:START_OF_TILE_BYTES]), (None, 0, 0))
        if number != tile or offset or length not in (0, len(data)) or len(data) < starts[tile + 1] - starts[tile]:
            raise _OutOfOrderError
        return data

    async def _find(self, tile: int, fetched: dict[int, bytes]) -> None:
        """Learn where a tile starts and ends."""
        starts = self.header.starts
        probes = 0
        while tile not in starts or tile + 1 not in starts:
            before, after = self.header.known_around(tile)
            usual_bytes = (starts[after] - starts[before]) / (after - before)
            length = max(round(PROBE_TILES * usual_bytes), MIN_PROBE_BYTES)
            is_last_resort = True
            if before == tile:
                start = starts[tile]
            elif tile - before <= MAX_STEPS:
                start = starts[before]
                length = STEP_BYTES
            else:
                # Tiles differ in length, so the probes widen if the first two miss.
                length <<= max(probes - 1, 0)
                probes += 1
                expected = starts[before] + round((tile - before) * usual_bytes)
                start = max(expected - length // 2, starts[before])
                is_last_resort = start == starts[before] and start + length >= starts[after]
            known = len(starts)
            await self._probe(start, min(start + length, starts[after]), fetched)
            if is_last_resort and len(starts) == known:
                raise _OutOfOrderError

    async def _probe(self, start: int, stop: int, fetched: dict[int, bytes]) -> None:
        data = fetched[start] = await self._span(start, stop, fetched)
        self.header.learn(start, data)

    async def _span(self, start: int, stop: int, fetched: dict[int, bytes]) -> bytes:
        """Only what no probe has at its start is fetched."""
        parts = (data[start - position : stop - position] for position, data in fetched.items() if position <= start)
        held = max(parts, key=len, default=b"")
        if len(held) == stop - start:
            return held
        return held + (await self.file.fetch(raw, (start + len(held), stop), self.start.version)).data


def _overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))
