"""Reads what is intact of a damaged site. If its record is lost, each chunk's own checksum has to do."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

from sen12builder.bands import Array
from sen12builder.errors import DamagedError
from sen12builder.sites.site import Site
from sen12builder.storage.location import Location
from sen12builder.store.added import AddedLayer, Held
from sen12builder.store.changes import NO_RECORD
from sen12builder.store.frames import Acquisition, FrameFacts
from sen12builder.store.hierarchy import chunk_key, decode
from sen12builder.store.keys import ROOT, damaged, site_folder
from sen12builder.store.layers import LAYERS, Axis, Layer
from sen12builder.store.reader import SiteReader, none_for_nan
from sen12builder.store.record import Record, record_in
from sen12builder.store.shards import CHECKSUM_BYTES, Shard, ShardReader, is_intact
from sen12builder.store.variables import ACQUISITION_VARIABLES

T = TypeVar("T")


class Wreck(SiteReader):
    """A damaged site that is to be replaced. A frame that is itself damaged raises `DamagedError`."""

    @classmethod
    def of(cls, location: Location, site: Site) -> Self:
        """If its record is lost, or older than its pixels, what the shards say of themselves stands in."""
        record = record_in(location, site_folder(site.id))
        shards = _shards_in(location, site.id)
        if record is None or _has_outgrown(location, record, shards):
            record = Record(site.to_json(), {}, [], shards, digest=record.digest if record else NO_RECORD)
        return cls(location, record)

    def identify(self, axis: Axis, candidates: Sequence[Acquisition]) -> None:
        """Settle its `acquisitions`. What its own arrays no longer say comes from the `candidates` of its sources."""
        fields = {
            field.name: self._if_intact(self._variable, name, field.dtype)
            for name, field in ACQUISITION_VARIABLES[axis].items()
        }
        times = self._if_intact(self.times, axis) or _times_of_items(fields["items"], candidates)
        if not times and axis == "time":
            times = [milliseconds // 1000 for milliseconds in self.record.frames.get("time", ())]
        by_time = {candidate.time: candidate for candidate in candidates}
        self._acquisitions[axis] = [
            replace(
                by_time.get(time, Acquisition(time)),
                **{name: none_for_nan(values[number]) for name, values in fields.items() if len(values) == len(times)},
            )
            for number, time in enumerate(times)
        ]

    def facts(self, axis: Axis) -> list[FrameFacts]:
        """Once it is identified. The figures of a frame come from reading it."""
        return [FrameFacts(acquisition) for acquisition in self.acquisitions(axis)]

    def layer(self, name: str) -> ShardReader:
        """One of its image variables, if it is there and has the frames that were identified."""
        shard = self.record.shards.get(name)
        axis = _axis_of(name)
        if shard is None or (axis and shard.frame_count != len(self.acquisitions(axis))):
            raise damaged(self.location, self.site.id, f"{name} is missing, or does not fit the site's dates")
        return super().layer(name)

    def intact_layers(self, layers: Iterable[AddedLayer]) -> Iterator[tuple[Held, Array]]:
        """Those static ones of the dataset's `layers` that can still be read. Their files may be long gone."""
        for added in layers:
            held = self.added.get(added.name, Held(added))
            if not added.is_static or held.added.key != added.key:
                continue
            shard = self.record.shards.get(added.name) or _shard_in(self.location, self.site.id, added.layer)
            if shard.shape == added.layer.frame_shape((), self.site.grid.width):
                with suppress(DamagedError):
                    yield held, ShardReader(self.location, site_folder(self.site.id), shard).frame()

    def frames_not_among(self, axis: Axis, times: Collection[int]) -> int:
        """How many of its frames a site with these `times` may lack. One that has lost its date always may."""
        known = {acquisition.time for acquisition in self.acquisitions(axis)}
        counts = [shard.frame_count for name, shard in self.record.shards.items() if _axis_of(name) == axis]
        undated = max([len(known), *counts]) - len(known)
        return len(known.difference(times)) + undated

    def _scl(self, number: int) -> Array | None:
        scl = self.layer("scl").frame(number)
        return scl if scl.any() else None

    def _variable(self, name: str, dtype: type, dimensions: int = 1) -> list[Any]:
        if self.record.files:
            # It also rejects a file from another version of the site, which is intact in itself.
            return super()._variable(name, dtype, dimensions)
        chunk = self._read(chunk_key(name, dimensions))
        if not is_intact(chunk):
            raise damaged(self.location, self.site.id, f"{name} fails its checksum")
        return decode(chunk, dtype)

    @staticmethod
    def _if_intact(read: Callable[..., list[T]], *arguments: Any) -> list[T]:
        with suppress(DamagedError):
            return read(*arguments)
        return []


def _times_of_items(items: Sequence[str], candidates: Sequence[Acquisition]) -> list[int]:
    """When the frames were taken that are made of these items. Empty, unless all are found."""
    time_of = {item: candidate.time for candidate in candidates for item in candidate.items.split()}
    firsts = [names.partition(" ")[0] for names in items]
    return [time_of[item] for item in firsts] if time_of.keys() >= set(firsts) else []


def _has_outgrown(location: Location, record: Record, shards: Mapping[str, Shard]) -> bool:
    """Whether a shard is intact with more frames than the record knows, as after copying an old record back."""
    for name, recorded in record.shards.items():
        if name in shards and shards[name].frame_count > recorded.frame_count:
            with suppress(DamagedError):
                ShardReader(location, site_folder(record.site["site"]), shards[name])
                return True
    return False


def _axis_of(name: str) -> Axis | None:
    return LAYERS[name].axis if name in LAYERS else None


def _shards_in(location: Location, site: str) -> dict[str, Shard]:
    present = LAYERS.keys() & set(location.names(site_folder(site)))
    return {name: _shard_in(location, site, LAYERS[name]) for name in present}


def _shard_in(location: Location, site: str, layer: Layer) -> Shard:
    """As its own files describe it. One that cannot be described fails when it is read."""
    folder = site_folder(site)
    shard = Shard(layer.name, (0, 1, 1), layer.dtype)
    with suppress(FileNotFoundError, LookupError, TypeError, ValueError):
        metadata = json.loads(location.read(f"{folder}/{layer.name}/{ROOT}"))
        shape = tuple(map(int, metadata["shape"]))
        chunk_px = int(metadata["codecs"][0]["configuration"]["chunk_shape"][-1])
        shard = replace(shard, shape=shape, static=layer.axis is None, max_chunk_px=max(chunk_px, 1))
        length = location.size(f"{folder}/{shard.key}")
        stamp = location.read(f"{folder}/{shard.key}", (max(length - CHECKSUM_BYTES, 0), length))
        shard = replace(shard, length=length, stamp=int.from_bytes(stamp, "little"))
    return shard
