"""The indexes of sites and frames. They are a cache of the sites' records, brought up to date on reading."""

import hashlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sen12builder.errors import DamagedError
from sen12builder.storage.location import Location, in_threads
from sen12builder.storage.scratch import workspace
from sen12builder.store.keys import listed_sites
from sen12builder.store.record import Record, read_record
from sen12builder.store.tables import FRAMES, SITES, frame_table, site_row
from sen12builder.support.spool import Spool
from sen12builder.support.wording import call

T = TypeVar("T")

SITES_KEY = "sites.parquet"
FRAMES_KEY = "frames.parquet"
SITES_PER_GROUP = 500
_PARQUET_OPTIONS: dict[str, Any] = {"compression": "zstd", "write_page_checksum": True}


class Index:
    """The whole sites of a dataset as they were when this was made, sorted by id.

    It holds the site table, and reads the far larger frame table in groups of a few hundred sites. With
    `rebuild`, it reads every site's record. With `tolerant`, sites whose records are damaged are passed over.
    """

    def __init__(self, location: Location, *, rebuild: bool = False, tolerant: bool = False) -> None:
        self._location = location
        stored, self._stored_frames = (SITES.empty_table(), None) if rebuild else _stored_tables(location)
        self.listed_ids = listed_sites(location)
        self.stored_ids: list[str] = stored["site"].to_pylist()
        self.was_stored = self._stored_frames is not None

        # The groups of sites that the stored index lacks are numbered on from its own.
        self._group_of = {site: number // SITES_PER_GROUP for number, site in enumerate(self.stored_ids)}
        self._stored_groups = max(self._group_of.values(), default=-1) + 1
        self._new_frames = Spool[pa.Table]()
        weakref.finalize(self, self._new_frames.close)

        kept, new_ids = _compare(stored, self.listed_ids)
        new = [self._add_group(entries) for entries in _read_groups(location, new_ids, _both_entries, tolerant)]
        self.sites = _merged(kept, new)
        self.is_stale = not self.was_stored or len(kept) < len(stored) or bool(new)

    def frames(self, columns: Sequence[str] = FRAMES.names) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Runs of sites, each with its frames in order of site and time."""
        needed = list(dict.fromkeys(["site", *columns]))
        for first in range(0, len(self.sites), SITES_PER_GROUP):
            sites = self.sites.slice(first, SITES_PER_GROUP)
            groups = sorted({self._group_of[site] for site in sites["site"].to_pylist()})
            frames = pa.concat_tables([self._frames_of(group, needed) for group in groups])
            if self.is_stale:
                frames = frames.filter(pc.is_in(frames["site"], sites["site"].combine_chunks())).sort_by("site")
            if len(frames) != pc.sum(sites["dates"]).as_py():
                raise DamagedError(f"{self._location} changed while it was being opened. Open it again.")
            yield sites, frames.select(list(columns))

    def save(self) -> None:
        """Store both tables. The frames' file names the sites' table that it belongs to."""
        schema = FRAMES.with_metadata({"sites": _fingerprint(self.sites)})
        with workspace(self._location) as folder:
            with pq.ParquetWriter(folder / FRAMES_KEY, schema, **_PARQUET_OPTIONS) as writer:
                for _, frames in self.frames():
                    writer.write_table(frames, row_group_size=len(frames))
            pq.write_table(self.sites, folder / SITES_KEY, 4 * SITES_PER_GROUP, **_PARQUET_OPTIONS)
            for key in (FRAMES_KEY, SITES_KEY):
                self._location.write(key, (folder / key).read_bytes())

    def _add_group(self, entries: Sequence[tuple[dict[str, Any], pa.Table]]) -> pa.Table:
        """Keep the frames of some new sites, and return their part of the site table."""
        rows, frames = zip(*entries, strict=True)
        group = self._stored_groups + self._new_frames.append(pa.concat_tables(frames).combine_chunks())
        self._group_of |= {row["site"]: group for row in rows}
        return pa.Table.from_pylist(rows, SITES)

    def _frames_of(self, group: int, columns: list[str]) -> pa.Table:
        if group >= self._stored_groups:
            return self._new_frames[group - self._stored_groups].select(columns)
        assert self._stored_frames is not None
        try:
            return self._stored_frames.read_row_group(group, columns, use_threads=False).replace_schema_metadata()
        except (OSError, pa.ArrowException):
            fault = f"{FRAMES_KEY} is damaged"
            raise DamagedError(f"{fault}. Run: {call('verify', self._location, repair=True)}", fault) from None


def site_table(location: Location, listed_ids: Sequence[str]) -> pa.Table:
    """`Index.sites` alone, which spares the work on frames."""
    stored, _ = _stored_tables(location)
    kept, new_ids = _compare(stored, listed_ids)
    return _merged(kept, [pa.Table.from_pylist(rows, SITES) for rows in _read_groups(location, new_ids, site_row)])


def refresh(location: Location) -> None:
    """Bring the stored indexes up to date."""
    index = Index(location)
    if index.is_stale:
        index.save()


def _compare(stored: pa.Table, listed_ids: Sequence[str]) -> tuple[pa.Table, list[str]]:
    """The stored rows whose sites are still there, and the ids of the sites that have no row."""
    present = set(listed_ids)
    stored_ids = stored["site"].to_pylist()
    still_there = [site in present for site in stored_ids]
    kept = stored if all(still_there) else stored.filter(still_there)
    return kept, sorted(present.difference(stored_ids))


def _merged(kept: pa.Table, new: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables([kept, *new]).sort_by("site") if new else kept


def _both_entries(record: Record) -> tuple[dict[str, Any], pa.Table]:
    return site_row(record), frame_table(record)


def _read_groups(
    location: Location, ids: Sequence[str], entry_of: Callable[[Record], T], tolerant: bool = False
) -> Iterator[list[T]]:
    """The entries of the whole sites among `ids`, a group at a time. A record is far larger than its entry."""

    def read(site: str) -> T | None:
        try:
            record = read_record(location, site)
        except DamagedError:
            if not tolerant:
                raise
            return None
        return entry_of(record) if record else None

    for first in range(0, len(ids), SITES_PER_GROUP):
        found = in_threads(location, read, ids[first : first + SITES_PER_GROUP])
        if entries := [entry for entry in found if entry is not None]:
            yield entries


def _stored_tables(location: Location) -> tuple[pa.Table, pq.ParquetFile | None]:
    """The stored tables, if both can be read and belong together."""
    with suppress(OSError, KeyError, TypeError, ValueError, pa.ArrowException):
        sites = _parquet(location, SITES_KEY).read(use_threads=False)
        frames = _parquet(location, FRAMES_KEY)
        if frames.schema_arrow.metadata[b"sites"].decode() == _fingerprint(sites):
            sites = sites.cast(SITES)
            pa.default_memory_pool().release_unused()
            return sites, frames
    return SITES.empty_table(), None


def _parquet(location: Location, key: str) -> pq.ParquetFile:
    source = pa.OSFile(f"{location}/{key}") if location.is_local else pa.BufferReader(location.read(key))
    return pq.ParquetFile(source, page_checksum_verification=True)


def _fingerprint(sites: pa.Table) -> str:
    return hashlib.sha256("".join(sites["digest"].to_pylist()).encode()).hexdigest()
