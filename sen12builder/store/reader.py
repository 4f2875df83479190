"""Reads a stored site without xarray, checking every byte that it reads."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import DamagedError
from sen12builder.sites.site import Site
from sen12builder.storage.location import Location
from sen12builder.store.frames import Acquisition, OpticalFrame
from sen12builder.store.hierarchy import chunk_key, decode
from sen12builder.store.keys import site_folder
from sen12builder.store.layers import Axis
from sen12builder.store.record import Record, damaged, fingerprint, read_record
from sen12builder.store.shards import ShardReader
from sen12builder.store.variables import ACQUISITION_VARIABLES


class SiteReader:
    """A whole site, as its `record` describes it. It holds no file open, and any thread may use it."""

    def __init__(self, location: Location, record: Record) -> None:
        self.location = location
        self.record = record
        self.site = Site.from_json(record.site)
        self._layers: dict[str, ShardReader] = {}
        self._acquisitions: dict[Axis, list[Acquisition]] = {}

    @classmethod
    def open(cls, location: Location, site: str) -> Self:
        """A site that must be there."""
        record = read_record(location, site)
        if record is None:
            raise DamagedError(f"Site {site} is gone. Run: sen12builder verify {location}")
        return cls(location, record)

    @property
    def partners(self) -> Sequence[int]:
        """The number of each date's radar pass, or `NO_PARTNER`."""
        return self.record.frames["s1_index"]

    def layer(self, name: str) -> ShardReader:
        """One of its image variables."""
        if name not in self._layers:
            self._layers[name] = ShardReader(self.location, site_folder(self.site.id), self.record.shards[name])
        return self._layers[name]

    def file(self, key: str) -> bytes:
        """One of its small files."""
        try:
            data = self.location.read(f"{site_folder(self.site.id)}/{key}")
        except FileNotFoundError:
            raise damaged(self.location, self.site.id, f"{key} is missing") from None
        if fingerprint(data) != self.record.files[key]:
            raise damaged(self.location, self.site.id, f"{key} fails its checksum")
        return data

    def times(self, axis: Axis) -> list[int]:
        """When its frames along an axis were taken, in POSIX seconds."""
        return self._variable(axis, np.int64)

    def acquisitions(self, axis: Axis) -> list[Acquisition]:
        """All that is known of how those frames were taken."""
        if axis not in self._acquisitions:
            rows: list[dict[str, Any]] = [{"time": time} for time in self.times(axis)]
            for name, field in ACQUISITION_VARIABLES[axis].items():
                for row, value in zip(rows, self._variable(name, field.dtype), strict=True):
                    row[field.name] = _none_for_nan(value)
            self._acquisitions[axis] = [Acquisition(**row) for row in rows]
        return self._acquisitions[axis]

    def optical(self, number: int) -> OpticalFrame:
        """A date, as the writer was given it."""
        pixels = self.layer("s2").frame(number)
        has_scl = self.record.frames["scl_cloud"][number] is not None
        return OpticalFrame(
            self.acquisitions("time")[number],
            pixels,
            valid=pixels.min(0) > 0,
            scl=self.layer("scl").frame(number) if has_scl else None,
            context=self._frame_if_stored("context", number),
        )

    def _frame_if_stored(self, name: str, number: int) -> Array | None:
        return self.layer(name).frame(number) if name in self.record.shards else None

    def _variable(self, name: str, dtype: type) -> list[Any]:
        return decode(self.file(chunk_key(name)), dtype)


def _none_for_nan(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
