"""The fast path: a GeoTIFF's tiles by range requests, decoded on the pool."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import Array
from sen12builder.net.fetch import Body, UndecodableError
from sen12builder.read.cache import TileCache
from sen12builder.read.raster import RemoteFile
from sen12builder.read.tiff import Layout
from sen12builder.support import runtime

# Cloud-optimised files put 8 bytes between tiles. A retry repeats a whole request, so none grows long.
MAX_GAP_BYTES, MAX_REQUEST_BYTES = 64, 4 << 20


@dataclass(frozen=True)
class TiledRaster:
    """A file whose layout is known. With a `cache`, neighbouring sites fetch each tile once."""

    file: RemoteFile
    header: Layout
    version: str | None
    cache: TileCache | None = None

    async def read(self, rows: range, columns: range) -> Array:
        """A window that lies inside the file. Tiles that a sparse file leaves out are its no-data value."""
        layout = self.header
        height, width = layout.tile_shape
        tiles = layout.tiles_under(rows, columns)
        stored = [tile for tile in tiles if layout.byte_counts[tile]]
        window = np.empty((len(rows), len(columns)), layout.dtype)
        if len(stored) < len(tiles):
            window.fill(layout.no_data or 0)

        def rows_of(tile: int) -> slice:
            top = tile // layout.tiles_across * height
            return slice(max(rows.start - top, 0), min(rows.stop - top, height))

        def paste(tile: int, inflated_rows: Array) -> None:
            top, left = tile // layout.tiles_across * height, tile % layout.tiles_across * width
            x0, x1 = max(columns.start, left), min(columns.stop, left + width)
            part = window[max(top - rows.start, 0) :][: len(inflated_rows), x0 - columns.start : x1 - columns.start]
            layout.unpack(inflated_rows, x0 - left, part)

        if self.cache is None:
            await self._fetch(stored, lambda tile, inflated: paste(tile, inflated[rows_of(tile)]))
        else:
            await self._share(self.cache, stored, rows_of, paste)
        return window

    async def _fetch(self, tiles: list[int], use: Callable[[int, Array], None]) -> None:
        await runtime.together(self._fetch_run(run, use) for run in self._adjacent(tiles))

    async def _fetch_run(self, run: list[int], use: Callable[[int, Array], None]) -> None:
        offsets, counts = self.header.offsets, self.header.byte_counts
        start, stop = int(offsets[run[0]]), int(offsets[run[-1]] + counts[run[-1]])

        def decode(body: Body) -> None:
            if len(body.data) < stop - start:
                raise UndecodableError("it is shorter than its header says")
            for tile in run:
                first = offsets[tile] - start
                use(tile, self.header.inflate(memoryview(body.data)[first : first + counts[tile]]))

        await self.file.fetch(lambda body: runtime.compute(decode, body), (start, stop), self.version)

    def _adjacent(self, tiles: list[int]) -> Iterator[list[int]]:
        offsets, counts = self.header.offsets, self.header.byte_counts
        run: list[int] = []
        for tile in sorted(tiles, key=offsets.__getitem__):
            if run and (
                not 0 <= offsets[tile] - offsets[run[-1]] - counts[run[-1]] <= MAX_GAP_BYTES
                or offsets[tile] + counts[tile] - offsets[run[0]] > MAX_REQUEST_BYTES
            ):
                yield run
                run = []
            run.append(tile)
        if run:
            yield run

    async def _share(
        self, cache: TileCache, tiles: list[int], rows_of: Callable[[int], slice], paste: Callable[[int, Array], None]
    ) -> None:
        """Fetch the tiles that nobody has or is fetching, and take the others from the cache."""
        keys = {tile: (self.file.href, self.version, tile) for tile in tiles}
        ours = [tile for tile in tiles if keys[tile] not in cache and keys[tile] not in cache.coming]
        arrived = asyncio.Event()
        cache.coming.update({keys[tile]: arrived for tile in ours})

        def keep(tile: int, inflated: Array) -> None:
            cache.put(keys[tile], inflated)
            paste(tile, inflated[rows_of(tile)])

        def paste_cached(tile: int) -> bool:
            if (inflated := cache.get(keys[tile], rows_of(tile))) is not None:
                paste(tile, inflated)
            return inflated is not None

        try:
            await self._fetch(ours, keep)
        finally:
            arrived.set()
            for tile in ours:
                del cache.coming[keys[tile]]
        theirs = [tile for tile in tiles if tile not in ours]
        for tile in theirs:
            if coming := cache.coming.get(keys[tile]):
                await coming.wait()
        if theirs:
            await self._fetch(await runtime.compute(lambda: [t for t in theirs if not paste_cached(t)]), keep)
