"""Keeps inflated tiles for neighbouring sites, on disk, so that memory does not grow with a series."""

import asyncio
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress

import numpy as np

from sen12builder.bands import Array

MAX_BYTES = 4 << 30


class TileCache:
    """A ring in a nameless temporary file: the oldest tiles make room. Any thread may use it.

    `coming` holds the tiles that are being fetched, and belongs to the event loop.
    """

    def __init__(self, capacity: int | None = None) -> None:
        self.coming: dict[Hashable, asyncio.Event] = {}
        self._capacity = capacity or min(MAX_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 8)
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._tiles: OrderedDict[Hashable, tuple[int, tuple[int, ...]]] = OrderedDict()
        self._written = 0
        self._lock = threading.Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._tiles

    def __del__(self) -> None:
        self._file.close()

    def put(self, key: Hashable, tile: Array) -> None:
        """Keep a tile of bytes in place of any shorter one, if there is room."""
        with self._lock:
            if tile.size > self._capacity:
                return
            self._tiles.pop(key, None)
            room_to_end = self._capacity - self._written % self._capacity
            if tile.size > room_to_end:
                self._written += room_to_end
            start = self._written
            self._written += tile.size
            self._forget_before(self._written - self._capacity)
            # If other processes have filled the disk, the tile is only fetched again.
            with suppress(OSError):
                self._file.seek(start % self._capacity)
                if self._file.write(tile.data) == tile.size:
                    self._tiles[key] = start, tile.shape

    def _forget_before(self, position: int) -> None:
        """Drop the tiles that the ring has come round to."""
        while self._tiles:
            oldest_start, _ = next(iter(self._tiles.values()))
            if oldest_start >= position:
                return
            self._tiles.popitem(last=False)

    def get(self, key: Hashable, rows: slice = slice(None)) -> Array | None:
        """Some rows of a tile, if they are still here."""
        with self._lock:
            if key not in self._tiles:
                return None
            start, (height, width) = self._tiles[key]
            if (rows.stop or 0) > height:
                return None
            first, stop, _ = rows.indices(height)
            part = np.empty((stop - first, width), np.uint8)
            self._file.seek(start % self._capacity + first * width)
            bytes_read = self._file.readinto(part.data)
            return part if bytes_read == part.size else None
