"""The fast path: a GeoTIFF's tiles by range requests, decoded on the pool."""

import asyncio
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import Array
from sen12builder.net.fetch import Body, UndecodableError
from sen12builder.read.cache import TileCache
from sen12builder.read.prefixes import fetch_prefix, prefix_bytes
from sen12builder.read.raster import RemoteFile
from sen12builder.read.tiff import Layout
from sen12builder.support import runtime

# Cloud-optimised files put 8 bytes between tiles. A retry repeats a whole request, so none grows long.
MAX_GAP_BYTES = 64
MAX_REQUEST_BYTES = 4 << 20


class _Window:
    """A window of a file, filled tile by tile."""

    def __init__(self, layout: Layout, rows: range, columns: range) -> None:
        self._layout = layout
        self._rows = rows
        self._columns = columns
        self.pixels = np.empty((len(rows), len(columns)), layout.dtype)

    def rows_of(self, tile: int) -> slice:
        """Which of a tile's rows it needs."""
        top, _ = self._layout.corner(tile)
        height, _ = self._layout.tile_shape
        return slice(max(self._rows.start - top, 0), min(self._rows.stop - top, height))

    def paste(self, tile: int, inflated: Array) -> None:
        """Take its part of a tile, which may lack rows below that."""
        self.paste_rows(tile, inflated[self.rows_of(tile)])

    def paste_rows(self, tile: int, inflated_rows: Array) -> None:
        """Take its part of `rows_of(tile)`."""
        top, left = self._layout.corner(tile)
        _, width = self._layout.tile_shape
        start = max(self._columns.start, left)
        stop = min(self._columns.stop, left + width)
        row = max(top - self._rows.start, 0)
        column = start - self._columns.start
        part = self.pixels[row : row + len(inflated_rows), column : column + stop - start]
        self._layout.unpack(inflated_rows, start - left, part)


@dataclass(frozen=True)
class TiledRaster:
    """A file whose layout is known. With a `cache`, neighbouring sites fetch each tile once.

    If its server `gives_hashes`, a tile is fetched only as far down as it is needed.
    """

    file: RemoteFile
    header: Layout
    version: str | None
    cache: TileCache | None = None
    gives_hashes: bool = False

    async def read(self, rows: range, columns: range, shared_rows: int | None = None) -> Array:
        """A window that lies inside the file. Tiles that a sparse file leaves out are its no-data value."""
        layout = self.header
        tiles = layout.tiles_under(rows, columns)
        stored = [tile for tile in tiles if layout.byte_counts[tile]]
        window = _Window(layout, rows, columns)
        if len(stored) < len(tiles):
            window.pixels.fill(layout.no_data or 0)
        if self.cache is None:
            await self._fetch(stored, rows.stop, window.paste)
        else:
            await self._share(self.cache, stored, max(rows.stop, shared_rows or layout.shape[0]), window)
        return window.pixels

    def bytes_for(self, rows: range, columns: range) -> int:
        """About what reading a window fetches."""
        return sum(self._first_bytes(tile, rows.stop) for tile in self.header.tiles_under(rows, columns))

    def _first_bytes(self, tile: int, stop_row: int) -> int:
        if not self.gives_hashes:
            return int(self.header.byte_counts[tile])
        top, _ = self.header.corner(tile)
        return prefix_bytes(self.header, tile, stop_row - top)

    async def _fetch(self, tiles: list[int], stop_row: int, use: Callable[[int, Array], None]) -> None:
        """Have each tile used, with at least those of its rows that lie above the file's `stop_row`."""
        partial = [tile for tile in tiles if self._first_bytes(tile, stop_row) < self.header.byte_counts[tile]]
        whole = [tile for tile in tiles if tile not in partial]
        await runtime.together(
            [
                *(self._fetch_run(run, use) for run in self._adjacent(whole)),
                *(self._fetch_part(tile, stop_row, use) for tile in partial),
            ]
        )

    async def _fetch_part(self, tile: int, stop_row: int, use: Callable[[int, Array], None]) -> None:
        top, _ = self.header.corner(tile)
        rows = stop_row - top
        if not await fetch_prefix(self.file, self.header, self.version, tile, rows, functools.partial(use, tile)):
            await self._fetch_run([tile], use)

    async def _fetch_run(self, run: list[int], use: Callable[[int, Array], None]) -> None:
        start, _ = self.header.span(run[0])
        _, stop = self.header.span(run[-1])

        def decode(body: Body) -> None:
            if len(body.data) < stop - start:
                raise UndecodableError("it is shorter than its header says")
            for tile in run:
                tile_start, tile_stop = self.header.span(tile)
                packed = memoryview(body.data)[tile_start - start : tile_stop - start]
                use(tile, self.header.inflate(packed))

        await self.file.fetch(lambda body: runtime.compute(decode, body), (start, stop), self.version)

    def _adjacent(self, tiles: list[int]) -> Iterator[list[int]]:
        """Runs of tiles that one request each can fetch."""
        run: list[int] = []
        for tile in sorted(tiles, key=lambda tile: self.header.offsets[tile]):
            if run and not self._continues(run, tile):
                yield run
                run = []
            run.append(tile)
        if run:
            yield run

    def _continues(self, run: list[int], tile: int) -> bool:
        run_start, _ = self.header.span(run[0])
        _, run_stop = self.header.span(run[-1])
        start, stop = self.header.span(tile)
        return 0 <= start - run_stop <= MAX_GAP_BYTES and stop - run_start <= MAX_REQUEST_BYTES

    async def _share(self, cache: TileCache, tiles: list[int], stop_row: int, window: _Window) -> None:
        """Fetch the tiles that nobody has or is fetching, and take the others from the cache."""
        keys = {tile: (self.file.href, self.version, tile) for tile in tiles}
        ours = [tile for tile in tiles if keys[tile] not in cache and keys[tile] not in cache.coming]
        arrived = asyncio.Event()
        cache.coming.update({keys[tile]: arrived for tile in ours})

        def keep(tile: int, inflated: Array) -> None:
            cache.put(keys[tile], inflated)
            window.paste(tile, inflated)

        def paste_cached(wanted: list[int]) -> list[int]:
            """Returns those that were dropped meanwhile, that lack rows, or whose fetch failed."""
            missing = []
            for tile in wanted:
                inflated_rows = cache.get(keys[tile], window.rows_of(tile))
                if inflated_rows is None:
                    missing.append(tile)
                else:
                    window.paste_rows(tile, inflated_rows)
            return missing

        try:
            await self._fetch(ours, stop_row, keep)
        finally:
            arrived.set()
            for tile in ours:
                del cache.coming[keys[tile]]
        theirs = [tile for tile in tiles if tile not in ours]
        for tile in theirs:
            if coming := cache.coming.get(keys[tile]):
                await coming.wait()
        if theirs:
            missing = await runtime.compute(paste_cached, theirs)
            await self._fetch(missing, stop_row, keep)
