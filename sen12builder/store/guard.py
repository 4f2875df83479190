"""The store that xarray reads a site through. It stops once the site no longer has the frames that xarray saw."""

import asyncio
from contextlib import suppress
from typing import Any, Self

from zarr.abc.store import ByteRequest, RangeByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import WrapperStore

from sen12builder.storage.location import Location
from sen12builder.store.changes import require_same_frames, settled_record
from sen12builder.store.keys import RECORD, site_folder
from sen12builder.store.record import Record
from sen12builder.store.tables import frame_counts


class GuardedStore(WrapperStore[Any]):
    """Without it, zarr-python would read new files by the old shapes, and take a removed site for no data."""

    def __init__(self, location: Location, record: Record) -> None:
        self._location = location
        self._site = record.site["site"]
        self._counts = frame_counts(record)
        self._record_size = self._size_of_record()
        super().__init__(location.zarr_store(site_folder(self._site)))

    def with_read_only(self, read_only: bool = False) -> Self:
        """It never writes."""
        return self

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        """A range comes from a shard's index, which was checked, and stays valid because shards only grow."""
        data = await super().get(key, prototype, byte_range)
        if data is None or not isinstance(byte_range, RangeByteRequest):
            await asyncio.to_thread(self._check)
        return data

    def _check(self) -> None:
        """A record that gains a frame gains in size, so it is seldom read."""
        size = self._size_of_record()
        if size != self._record_size:
            record = settled_record(self._location, self._site)
            require_same_frames(self._location, self._site, record, self._counts)
            self._record_size = size

    def _size_of_record(self) -> int | None:
        with suppress(FileNotFoundError):
            return self._location.size(f"{site_folder(self._site)}/{RECORD}")
        return None
