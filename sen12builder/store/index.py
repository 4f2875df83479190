"""The indexes of sites and frames. They are a cache of the sites' records, brought up to date on reading."""

import hashlib
import json
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sen12builder.errors import DamagedError
from sen12builder.storage.location import Folder, Location, in_threads, workspace
from sen12builder.store.record import Record, listed_sites, read_record
from sen12builder.support.spool import Spool

SITES_KEY, FRAMES_KEY = "sites.parquet", "frames.parquet"
SITES_PER_GROUP = 500
STRATA = ("climate", "land_cover")

_TEXT, _FLOAT, _FLOATS, _COUNTS = pa.string(), pa.float32(), pa.list_(pa.float32()), pa.list_(pa.uint16())
_TIME = pa.timestamp("ms", "UTC")
_GEOMETRY = {"encoding": "WKB", "geometry_types": ["Polygon", "MultiPolygon"]}
SITES = pa.schema(
    {
        "site": _TEXT, "name": _TEXT, "split": _TEXT, "climate": _TEXT, "land_cover": _TEXT, "properties": _TEXT,
        "lon": pa.float64(), "lat": pa.float64(),
        "epsg": pa.int32(), "x": pa.int32(), "y": pa.int32(), "size": pa.int32(),
        "dates": pa.int32(), "radar_dates": pa.int32(), "bytes": pa.int64(), "left_out": _TEXT,
        "s2_moments": pa.list_(pa.float64()), "s1_moments": pa.list_(pa.float64()),
        "sensor_shift": _FLOATS, "shards": pa.list_(pa.int64()),
        "mask_version": _TEXT, "digest": _TEXT, "geometry": pa.binary(),
    },
    {"geo": json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": _GEOMETRY}})},
)  # fmt: skip
FRAMES = pa.schema(
    {
        "site": _TEXT, "frame": pa.int32(), "time": _TIME,
        "thick": _FLOAT, "thin": _FLOAT, "shadow": _FLOAT, "no_data": _FLOAT, "unclean": _FLOAT,
        "cells_thick": _COUNTS, "cells_thin": _COUNTS, "cells_shadow": _COUNTS, "cells_no_data": _COUNTS,
        "cells_unclean": _COUNTS, "cells_no_radar": _COUNTS, "scl_cloud": _FLOAT, "shift": _FLOAT,
        "s1_index": pa.int32(), "s1_time": _TIME, "s1_orbit": pa.int16(), "s1_shift": _FLOAT,
        "s1_percentiles": pa.list_(pa.int16()),
    }
)  # fmt: skip
INDEXED_SHARDS = ("s2", "s1", "mask")


class Index:
    """The whole sites of a dataset as they were when this was made, sorted by id.

    It holds the site table, and reads the far larger frame table a few hundred sites at a time.
    With `tolerant`, sites whose records are damaged are passed over.
    """

    def __init__(self, location: Location, *, rebuild: bool = False, tolerant: bool = False) -> None:
        self._location = location
        stored, self._frames = (SITES.empty_table(), None) if rebuild else _stored(location)
        present = set(listed_sites(location))
        self.stored_ids: list[str] = stored["site"].to_pylist()
        kept = [site in present for site in self.stored_ids]
        parts = [stored if all(kept) else stored.filter(kept)]
        self.was_stored = self._frames is not None
        self._new_frames, self._new_group_of = Spool[pa.Table](), dict[str, int]()
        weakref.finalize(self, self._new_frames.close)
        new = sorted(present.difference(self.stored_ids))
        for first in range(0, len(new), SITES_PER_GROUP):
            if entries := _entries(location, new[first : first + SITES_PER_GROUP], tolerant):
                rows, frames = zip(*entries, strict=True)
                group = self._new_frames.append(pa.concat_tables(frames).combine_chunks())
                self._new_group_of |= {row["site"]: group for row in rows}
                parts.append(pa.Table.from_pylist(rows, SITES))
        self.sites = pa.concat_tables(parts).sort_by("site") if new else parts[0]
        self.is_stale = self._frames is None or not len(stored) == len(parts[0]) == len(self.sites)

    def frames(self, columns: Sequence[str] = FRAMES.names) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Runs of sites, each with its frames in order of site and time."""
        group_of = {site: number // SITES_PER_GROUP for number, site in enumerate(self.stored_ids)}
        wanted = list(dict.fromkeys(["site", *columns]))
        for first in range(0, len(self.sites), SITES_PER_GROUP):
            sites = self.sites.slice(first, SITES_PER_GROUP)
            ids = sites["site"].to_pylist()
            new, stored = (
                sorted({groups[site] for site in ids if site in groups}) for groups in (self._new_group_of, group_of)
            )
            parts = [self._new_frames[group].select(wanted) for group in new]
            parts += [self._read_groups(stored, wanted)] if stored else []
            frames = pa.concat_tables(parts)
            if self.is_stale:
                frames = frames.filter(pc.is_in(frames["site"], sites["site"].combine_chunks())).sort_by("site")
            if len(frames) != pc.sum(sites["dates"]).as_py():
                raise DamagedError(f"{self._location} changed while it was being opened. Open it again.")
            yield sites, frames.select(list(columns))

    def save(self) -> None:
        """Store both tables. The frames' file names the sites' table that it belongs to."""
        with workspace(self._location) as folder:
            options: dict[str, Any] = {"compression": "zstd", "write_page_checksum": True}
            schema = FRAMES.with_metadata({"sites": _fingerprint(self.sites)})
            with pq.ParquetWriter(folder / FRAMES_KEY, schema, **options) as writer:
                for _, frames in self.frames():
                    writer.write_table(frames, row_group_size=len(frames))
            pq.write_table(self.sites, folder / SITES_KEY, 4 * SITES_PER_GROUP, **options)
            for key in (FRAMES_KEY, SITES_KEY):
                self._location.write(key, (folder / key).read_bytes())

    def _read_groups(self, groups: list[int], columns: list[str]) -> pa.Table:
        assert self._frames is not None
        try:
            return self._frames.read_row_groups(groups, columns, use_threads=False).replace_schema_metadata()
        except (OSError, pa.ArrowException):
            fault = f"{FRAMES_KEY} is damaged"
            raise DamagedError(f"{fault}. Run: sen12builder verify {self._location} --repair", fault) from None


def refresh(location: Location) -> Index:
    """Bring the stored indexes up to date."""
    index = Index(location)
    if index.is_stale:
        index.save()
        return Index(location)
    return index


def site_row(record: Record) -> dict[str, Any]:
    """A site's row in the site index."""
    site = record.site
    strata = {key: str(site["properties"][key]) for key in STRATA if key in site["properties"]}
    shards = [record.shards[name] for name in INDEXED_SHARDS]
    return site | strata | {
        "properties": json.dumps(site["properties"]),
        "dates": record.shards["s2"].shape[0],
        "radar_dates": record.shards["s1"].shape[0],
        "bytes": sum(shard.length for shard in record.shards.values()),
        "left_out": json.dumps(Counter(entry["reason"] for entry in record.left_out)),
        "shards": [number for shard in shards for number in (shard.length, shard.stamp)],
        "digest": record.digest,
        "geometry": bytes.fromhex(site["geometry"]),
    }  # fmt: skip


def frame_table(record: Record) -> pa.Table:
    """A site's rows in the frame index."""
    columns, pixels = dict(record.frames), record.site["size"] ** 2
    count = len(columns["time"])
    for name in ("thick", "thin", "shadow", "no_data", "unclean"):
        columns[name] = [sum(cells) / pixels for cells in columns[f"cells_{name}"]]
    return pa.Table.from_pydict(columns | {"site": [record.site["site"]] * count, "frame": range(count)}, FRAMES)


def _entries(location: Location, ids: Sequence[str], tolerant: bool) -> list[tuple[dict[str, Any], pa.Table]]:
    """What each whole site adds to the two tables."""

    def read(site: str) -> tuple[dict[str, Any], pa.Table] | None:
        with suppress(*[DamagedError] * tolerant):
            if record := read_record(location, site):
                return site_row(record), frame_table(record)
        return None

    return [entry for entry in in_threads(location, read, ids) if entry]


def _stored(location: Location) -> tuple[pa.Table, pq.ParquetFile | None]:
    """The stored tables, if both can be read and belong together."""

    def parquet(key: str) -> pq.ParquetFile:
        local = isinstance(location, Folder)
        source = pa.OSFile(f"{location}/{key}") if local else pa.BufferReader(location.read(key))
        return pq.ParquetFile(source, page_checksum_verification=True)

    with suppress(OSError, KeyError, TypeError, ValueError, pa.ArrowException):
        sites, frames = parquet(SITES_KEY).read(use_threads=False), parquet(FRAMES_KEY)
        if frames.schema_arrow.metadata[b"sites"].decode() == _fingerprint(sites):
            sites = sites.cast(SITES)
            pa.default_memory_pool().release_unused()
            return sites, frames
    return SITES.empty_table(), None


def _fingerprint(sites: pa.Table) -> str:
    return hashlib.sha256("".join(sites["digest"].to_pylist()).encode()).hexdigest()
