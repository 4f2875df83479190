"""The indexes of sites and frames. They are a cache of the sites' records, brought up to date on reading."""

import hashlib
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sen12builder.errors import ChangedError, DamagedError
from sen12builder.sites.site import Site
from sen12builder.storage.location import Location, in_threads
from sen12builder.storage.scratch import workspace
from sen12builder.store import format_1
from sen12builder.store.changes import forget_versions, versions
from sen12builder.store.keys import listed_sites
from sen12builder.store.record import Record, read_record
from sen12builder.store.tables import FRAMES, SITE_COLUMNS, SITES, frame_table, site_of, site_row
from sen12builder.store.unbuilt import Unbuilt, noted, read_unbuilt
from sen12builder.support.spool import Spool
from sen12builder.support.wording import call

SITES_KEY = "sites.parquet"
FRAMES_KEY = "frames.parquet"
SITES_PER_GROUP = 500
ABSENT = "its folder is not in this copy of the dataset"
_PARQUET_OPTIONS: dict[str, Any] = {"compression": "zstd", "write_page_checksum": True}


class SiteIndex:
    """The whole sites of a dataset as they were when this was made.

    With `rebuild`, it reads every site's record. It leaves out the sites in `without`, and the `damaged` ones.

    Attributes:
        sites: The site table, sorted by id.
        stored: The site table as it was on disk.
        listed_ids: The sites that have a folder, whole or not.
        absent: The sites that the stored table has or once had, but whose folders are gone.
        damaged: The sites that a repair has set aside for the next build.
        unreadable: Folders without a record of their own: damaged sites, or not sites at all.
    """

    def __init__(self, location: Location, *, rebuild: bool = False, without: Collection[str] = ()) -> None:
        self._location = location
        self.stored, self._stored_frames = _stored_tables(location)
        self.stored_ids: list[str] = self.stored["site"].to_pylist()
        self.listed_ids = listed_sites(location)
        self.damaged = noted(location, "damaged")
        self.unreadable: list[str] = []

        passed_over = {*self.damaged, *without}
        self.absent = self._absent(passed_over.union(self.listed_ids))
        present = set(self.listed_ids) - passed_over
        current = set() if rebuild else self._with_current_rows(present)
        kept = self._stored_rows(current)
        unindexed = sorted(present - current)
        groups = (unindexed[first : first + SITES_PER_GROUP] for first in range(0, len(unindexed), SITES_PER_GROUP))
        new = [table for table in map(self._read_group, groups) if len(table)]
        self.sites = pa.concat_tables([kept, *new]).sort_by("site") if new else kept
        self.is_stale = not self.was_stored or len(kept) < len(self.stored) or bool(new)

    @property
    def was_stored(self) -> bool:
        """Whether both tables were on disk, and belonged together."""
        return self._stored_frames is not None

    def _absent(self, accounted_for: set[str]) -> list[Site]:
        earlier = [note.site for note in read_unbuilt(self._location, "absent") if note.site.id not in accounted_for]
        return earlier + self.stored_sites(set(self.stored_ids) - accounted_for - {site.id for site in earlier})

    def _with_current_rows(self, present: set[str]) -> set[str]:
        changed = versions(self._location)
        rows = zip(self.stored_ids, self.stored["digest"].to_pylist(), strict=True)
        return {site for site, digest in rows if site in present and changed.get(site, {digest}) == {digest}}

    def _stored_rows(self, ids: set[str]) -> pa.Table:
        if len(ids) == len(self.stored):
            return self.stored
        return self.stored.filter([site in ids for site in self.stored_ids])

    def stored_sites(self, ids: set[str]) -> list[Site]:
        """Those of these that the stored table has."""
        return [site_of(row) for row in self._stored_rows(ids).select(SITE_COLUMNS).to_pylist()]

    def _read_group(self, ids: Sequence[str]) -> pa.Table:
        """The rows of the whole sites among `ids`."""
        rows = in_threads(self._location, self._read_row, ids)
        return pa.Table.from_pylist([row for row in rows if row], SITES)

    def _read_row(self, site: str) -> dict[str, Any] | None:
        try:
            record = read_record(self._location, site)
        except DamagedError:
            self.unreadable.append(site)
            return None
        return self._row_of(record) if record else None

    def _row_of(self, record: Record) -> dict[str, Any]:
        return site_row(record)


class Index(SiteIndex):
    """The site table, and the far larger frame table, which it reads in groups of a few hundred sites."""

    def __init__(self, location: Location, *, rebuild: bool = False, without: Collection[str] = ()) -> None:
        self._just_read: list[pa.Table] = []
        self._new_frames = Spool[pa.Table]()
        weakref.finalize(self, self._new_frames.close)
        # A group of the stored frames has its own number, and one of `_new_frames` the complement of its position.
        self._group_of: dict[str, int] = {}
        super().__init__(location, rebuild=rebuild, without=without)
        for number, site in enumerate(self.stored_ids):
            self._group_of.setdefault(site, number // SITES_PER_GROUP)

    def frames(self, columns: Sequence[str] = FRAMES.names) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Runs of sites, each with its frames in order of site and time."""
        needed = list(dict.fromkeys(["site", *columns]))
        for first in range(0, len(self.sites), SITES_PER_GROUP):
            sites = self.sites.slice(first, SITES_PER_GROUP)
            frames = self._frames_of_sites(sites["site"].to_pylist(), needed)
            if len(frames) != pc.sum(sites["dates"]).as_py():
                raise ChangedError(f"{self._location} changed while it was being opened. Open it again.")
            yield sites, frames.select(list(columns))

    def save(self) -> None:
        """Store both tables. Absent sites get a note, so that they are not forgotten."""
        for site in self.absent:
            Unbuilt(site, ABSENT).save(self._location, "absent")
        if self.absent:
            forget_versions(self._location, {site.id for site in self.absent})
        self.write_tables(self._location)

    def write_tables(self, location: Location) -> None:
        """Into the dataset, or into a copy of it."""
        schema = FRAMES.with_metadata({"sites": _fingerprint(self.sites)})
        with workspace(location) as folder:
            with pq.ParquetWriter(folder / FRAMES_KEY, schema, **_PARQUET_OPTIONS) as writer:
                for _, frames in self.frames():
                    writer.write_table(frames, row_group_size=len(frames))
            pq.write_table(self.sites, folder / SITES_KEY, 4 * SITES_PER_GROUP, **_PARQUET_OPTIONS)
            for key in (FRAMES_KEY, SITES_KEY):
                location.write(key, (folder / key).read_bytes())

    def _row_of(self, record: Record) -> dict[str, Any]:
        # At once, because a record takes far more memory than its table.
        self._just_read.append(frame_table(record))
        return site_row(record)

    def _read_group(self, ids: Sequence[str]) -> pa.Table:
        rows = super()._read_group(ids)
        if self._just_read:
            position = self._new_frames.append(pa.concat_tables(self._just_read).combine_chunks())
            self._group_of |= dict.fromkeys(rows["site"].to_pylist(), ~position)
            self._just_read.clear()
        return rows

    def _frames_of_sites(self, ids: Sequence[str], columns: list[str]) -> pa.Table:
        ids_by_group = defaultdict(list)
        for site in ids:
            ids_by_group[self._group_of[site]].append(site)
        parts = {group: self._frames_of_group(group, columns) for group in ids_by_group}
        if not self.is_stale:
            return pa.concat_tables(parts.values())
        # A stored group also has the frames of sites that are gone, or that have changed since.
        wanted = [part.filter(pc.is_in(part["site"], pa.array(ids_by_group[group]))) for group, part in parts.items()]
        return pa.concat_tables(wanted).sort_by("site")

    def _frames_of_group(self, group: int, columns: list[str]) -> pa.Table:
        if group < 0:
            return self._new_frames[~group].select(columns)
        assert self._stored_frames is not None
        try:
            frames = self._stored_frames.read_row_group(group, columns, use_threads=False)
        except (OSError, pa.ArrowException):
            fault = f"{FRAMES_KEY} is damaged"
            raise DamagedError(f"{fault}. Run: {call('verify', self._location, repair=True)}", fault) from None
        if len(frames.columns) < len(columns):
            return format_1.with_unknown_columns(frames, pa.schema(map(FRAMES.field, columns)))
        return frames.replace_schema_metadata()


def refresh(location: Location) -> None:
    """Bring the stored indexes up to date."""
    index = Index(location)
    if index.is_stale:
        index.save()


def _stored_tables(location: Location) -> tuple[pa.Table, pq.ParquetFile | None]:
    """The stored tables, if both can be read and belong together: the frames' file names the sites' table."""
    with suppress(OSError, KeyError, TypeError, ValueError, pa.ArrowException):
        sites = _parquet(location, SITES_KEY).read(use_threads=False)
        frames = _parquet(location, FRAMES_KEY)
        if frames.schema_arrow.metadata[b"sites"].decode() == _fingerprint(sites):
            if "frames_lost" not in sites.column_names:
                sites = format_1.with_new_columns(sites)
            sites = sites.cast(SITES)
            pa.default_memory_pool().release_unused()
            return sites, frames
    return SITES.empty_table(), None


def _parquet(location: Location, key: str) -> pq.ParquetFile:
    source = pa.OSFile(f"{location}/{key}") if location.is_local else pa.BufferReader(location.read(key))
    return pq.ParquetFile(source, page_checksum_verification=True)


def _fingerprint(sites: pa.Table) -> str:
    return hashlib.sha256("".join(sites["digest"].to_pylist()).encode()).hexdigest()
