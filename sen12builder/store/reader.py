"""Reads a stored site without xarray, checking every byte that it reads."""

import functools
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import DamagedError
from sen12builder.imaging.nadir import ANGLES, angle_nodes
from sen12builder.imaging.registration import SHIFT_DECIMALS, Shift, SiteShifts
from sen12builder.sites.site import Site
from sen12builder.storage.location import Location
from sen12builder.store.added import Held
from sen12builder.store.additions import consolidated
from sen12builder.store.changes import require_unchanged, settled_record
from sen12builder.store.frames import NO_PARTNER, Acquisition, FrameFacts, OpticalFrame, RadarFrame, Timeline
from sen12builder.store.hierarchy import chunk_key, decode, to_json
from sen12builder.store.keys import ROOT, SOURCES, damaged, fingerprint, site_folder
from sen12builder.store.layers import LAYERS, Axis, Layer
from sen12builder.store.record import Record
from sen12builder.store.shards import ShardReader
from sen12builder.store.variables import ACQUISITION_VARIABLES, NOT_A_TIME, VIEW_ANGLES
from sen12builder.support.days import undated_time

# Its one value is zero, and zarr-python removes a chunk that holds nothing else.
_REMOVED_BY_XARRAY = chunk_key("spatial_ref", 0)


class SiteReader:
    """A site, as its `record` describes it. It holds no file open, and any thread may use it."""

    def __init__(self, location: Location, record: Record) -> None:
        self.location = location
        self.record = record
        self.site = Site.from_json(record.site)
        self._layers: dict[str, ShardReader] = {}
        self._acquisitions: dict[Axis, list[Acquisition]] = {}

    @classmethod
    def find(cls, location: Location, site: str) -> Self | None:
        """A site, if it is there and whole."""
        record = settled_record(location, site)
        return cls(location, record) if record else None

    @classmethod
    def open(cls, location: Location, site: str) -> Self:
        """A site that was there when its dataset was opened."""
        found = cls.find(location, site)
        if found is None:
            require_unchanged(location, site, "")
            raise damaged(location, site, f"{ROOT} is missing")
        return found

    @property
    def partners(self) -> Sequence[int]:
        """The number of each date's radar pass, or `NO_PARTNER`."""
        return self.record.frames["s1_index"]

    @property
    def timeline(self) -> Timeline:
        """Its frames, as the first slots of a writer that starts from it."""
        return Timeline(range(len(self.partners)), range(self.record.shards["s1"].frame_count), self.partners)

    @contextmanager
    def telling_changes_from_damage(self) -> Iterator[None]:
        """A failed check during the block is damage only if nobody has changed the site."""
        try:
            yield
        except DamagedError:
            require_unchanged(self.location, self.site.id, self.record.digest)
            raise

    @functools.cached_property
    def added(self) -> dict[str, Held]:
        """The layers that it has beside the series."""
        return Held.all_in(self.record.site)

    @property
    def static_layers(self) -> list[Layer]:
        """Those of them that are images."""
        return [held.added.layer for held in self.added.values() if held.added.is_static]

    def view_angles(self) -> dict[int, Array]:
        """(angle, y, x) degrees by the time of each date that has them."""
        if VIEW_ANGLES not in self.added:
            return {}
        nodes = angle_nodes(self.site.grid.width)
        values = np.array(self._variable(VIEW_ANGLES, np.float32, 4), np.float32).reshape(-1, len(ANGLES), nodes, nodes)
        return {time: own for time, own in zip(self.times("time"), values, strict=True) if np.isfinite(own).all()}

    def layer(self, name: str) -> ShardReader:
        """One of its image variables."""
        if name not in self._layers:
            self._layers[name] = ShardReader(self.location, site_folder(self.site.id), self.record.shards[name])
        return self._layers[name]

    def file(self, key: str) -> bytes:
        """One of its small files."""
        data = self._read(key)
        if fingerprint(data) != self.record.files[key]:
            raise damaged(self.location, self.site.id, f"{key} fails its checksum")
        return data

    def check_small_files(self) -> None:
        """Raise for the first that is damaged. What xarray does when it adds a variable is not damage."""
        root = self._read(ROOT)
        if fingerprint(root) != self.record.files[ROOT] and not self._is_rewritten_root(root):
            raise damaged(self.location, self.site.id, f"{ROOT} fails its checksum")
        for key in self.record.files:
            if key != ROOT and not self._was_removed_by_xarray(key):
                self.file(key)

    def times(self, axis: Axis) -> list[int]:
        """When its frames along an axis were taken, in POSIX seconds, or what stands in for that."""
        stored = enumerate(self._variable(axis, np.int64))
        return [undated_time(position) if time == NOT_A_TIME else time for position, time in stored]

    def acquisitions(self, axis: Axis) -> list[Acquisition]:
        """All that is known of how those frames were taken."""
        if axis not in self._acquisitions:
            rows: list[dict[str, Any]] = [{"time": time} for time in self.times(axis)]
            for name, field in ACQUISITION_VARIABLES[axis].items():
                for row, value in zip(rows, self._variable(name, field.dtype), strict=True):
                    row[field.name] = none_for_nan(value)
            self._acquisitions[axis] = [Acquisition(**row) for row in rows]
        return self._acquisitions[axis]

    def facts(self, axis: Axis) -> list[FrameFacts]:
        """What is known of each frame without reading it. A pass has its figures only if it is some date's partner."""
        columns = self.record.frames
        acquisitions = self.acquisitions(axis)
        if axis == "time":
            covers = columns.get("published_cover", [None] * len(acquisitions))
            dates = zip(acquisitions, columns["scl_cloud"], covers, strict=True)
            return [FrameFacts(taken, scl_cloud=cloud, published_cover=cover) for taken, cloud, cover in dates]
        facts = [FrameFacts(acquisition) for acquisition in acquisitions]
        for date, partner in enumerate(self.partners):
            if partner != NO_PARTNER:
                percentiles = columns["s1_percentiles"][date]
                absent_cells = columns["cells_no_radar"][date]
                facts[partner] = FrameFacts(acquisitions[partner], percentiles=percentiles, absent_cells=absent_cells)
        return facts

    @functools.cached_property
    def shifts(self) -> SiteShifts:
        """As they were measured."""
        (between,) = self._shifts("sensor_shift", 1)
        return SiteShifts(self._shifts("s2_shift", 2), self._shifts("s1_shift", 2), between)

    def optical(self, number: int) -> OpticalFrame:
        """A date, as the writer was given it."""
        pixels = self.layer("s2").frame(number)
        return OpticalFrame(
            self.acquisitions("time")[number],
            pixels,
            valid=pixels.min(0) > 0,
            scl=self._scl(number),
            context=self._frame_if_stored("context", number),
        )

    def radar(self, number: int) -> RadarFrame:
        """A pass, as the writer was given it."""
        pixels = self.layer("s1").frame(number)
        valid = np.all(pixels != LAYERS["s1"].no_data, axis=0)
        terrain = self._frame_if_stored("s1_terrain", number)
        return RadarFrame(self.acquisitions("s1_time")[number], pixels, valid, terrain)

    def _read(self, key: str) -> bytes:
        try:
            return self.location.read(f"{site_folder(self.site.id)}/{key}")
        except FileNotFoundError:
            raise damaged(self.location, self.site.id, f"{key} is missing") from None

    def _was_removed_by_xarray(self, key: str) -> bool:
        folder, _, name = key.rpartition("/")
        return key == _REMOVED_BY_XARRAY and name not in self.location.names(f"{site_folder(self.site.id)}/{folder}")

    def _is_rewritten_root(self, data: bytes) -> bool:
        """Whether another program wrote this root, and it still describes each of our arrays as their own files do."""
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            root = json.loads(data)
            # Damage leaves our own compact spelling as it is.
            if to_json(root) == data or (root["zarr_format"], root["node_type"]) != (3, "group"):
                return False
            members = consolidated(root)
            ours = {key.removesuffix(f"/{ROOT}"): key for key in self.record.files if key.endswith(f"/{ROOT}")}
            arrays = {name: json.loads(self.file(key)) for name, key in ours.items() if f"{name}/{ROOT}" != SOURCES}
            return not members or all(_says_the_same(own, members[name]) for name, own in arrays.items())
        return False

    def _scl(self, number: int) -> Array | None:
        has_scl = self.record.frames["scl_cloud"][number] is not None
        return self.layer("scl").frame(number) if has_scl else None

    def _frame_if_stored(self, name: str, number: int) -> Array | None:
        return self.layer(name).frame(number) if name in self.record.shards else None

    def _variable(self, name: str, dtype: type, dimensions: int = 1) -> list[Any]:
        return decode(self.file(chunk_key(name, dimensions)), dtype)

    def _shifts(self, name: str, dimensions: int) -> list[Shift]:
        values = np.reshape(self._variable(name, np.float32, dimensions), (-1, len(Shift._fields)))
        return [Shift(*row) for row in values.round(SHIFT_DECIMALS).tolist()]


def none_for_nan(value: Any) -> Any:
    """An unknown angle is stored as NaN."""
    return None if isinstance(value, float) and math.isnan(value) else value


def _says_the_same(ours: Any, theirs: Any) -> bool:
    """Whether metadata has all that ours has. zarr-python adds defaults, and drops the byte order of single bytes."""
    if isinstance(ours, dict):
        if ours.get("name") == "bytes" and theirs == {"name": "bytes"}:
            return True
        return all(_says_the_same(value, theirs[key]) for key, value in ours.items())
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(_says_the_same, ours, theirs))
    return bool(ours == theirs)
