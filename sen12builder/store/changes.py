"""Replaces files of a stored site in one step, on a file system and in a bucket alike.

The new files are first staged beside the site. The step is then to create a journal that is named after the
site's present digest, which only one writer can do. From there on anyone may move the files in, and whoever
meets the journal after a crash does. The record goes last, so the site's digest changes only when all is in.
"""

import re
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sen12builder.errors import ChangedError, DamagedError
from sen12builder.storage.claims import CLAIMS
from sen12builder.storage.location import CLUTTER, Location, in_threads
from sen12builder.store.keys import RECORD, ROOT, fingerprint, site_folder
from sen12builder.store.record import Record, read_record, record_in
from sen12builder.store.tables import frame_counts

STAGED = "staged"
JOURNALS = "journals"
VERSIONS = "versions"
"""An empty file for each site that has changed, named after its digest. It tells the indexes that a row is old."""
NO_RECORD = "none"
_WORD = r"[A-Za-z0-9_-]+"


@dataclass(frozen=True)
class Change:
    """New files for the `site` whose digest is `base`.

    The `tag` tells it from other changes of the same. It ends in the site's outline, which shows what users add.
    """

    site: str
    base: str
    tag: str

    @classmethod
    def of(cls, site: str, base: str, outline: str, purpose: str | None = None) -> "Change":
        """Writers with the same `purpose` share a change. Without one, it is this writer's own."""
        return cls(site, base, f"{purpose or uuid.uuid4().hex}-{outline}")

    @property
    def purpose(self) -> str:
        """What it was made for."""
        return self.tag.partition("-")[0]

    @property
    def folder(self) -> str:
        """Where its files wait."""
        return f"{STAGED}/{self.site}.{self.base}.{self.tag}"

    def stage(self, location: Location, prepared: Path) -> None:
        """Put the prepared files there. They include the site's root and its record."""
        location.publish(prepared, self.folder, self.tag)

    def is_staged(self, location: Location) -> bool:
        """Whether all of them are there."""
        return ROOT in location.names(self.folder)

    def commit(self, location: Location) -> None:
        """Make the change, unless the site has had another since `base`, or a user has added to it."""
        if not self.tag.endswith(outline_of(location, self.site)):
            return
        location.write(_journal(self.site, self.base), self.tag.encode(), replace=False)
        finish(location, self.site, self.base)
        location.remove_folder(self.folder)


def current_digest(location: Location, site: str) -> str:
    """The digest of a site's record, even if the rest of the site is damaged."""
    record = record_in(location, site_folder(site))
    return record.digest if record else NO_RECORD


def outline_of(location: Location, site: str) -> str:
    """A fingerprint that changes when a variable is added to a site, which its digest does not."""
    folder = site_folder(site)
    names = sorted(set(location.names(folder)) - CLUTTER)
    root = location.read(f"{folder}/{ROOT}") if ROOT in names else b""
    return fingerprint(root + "/".join(names).encode())


def settled_record(location: Location, site: str) -> Record | None:
    """A site's record, after a change that was under way has been finished. None while the site is not whole."""
    record = read_record(location, site)
    while record and finish(location, site, record.digest):
        record = read_record(location, site)
    return record


def require_unchanged(location: Location, site: str, digest: str) -> None:
    """Tell a reader whose check has failed that the site has moved on, if it has."""
    with suppress(DamagedError):
        record = read_record(location, site)
        if record is None and not location.names(site_folder(site)):
            raise ChangedError(f"Site {site} was removed after the dataset was opened. Open the dataset again.")
        if record and (record.digest != digest or _read_tag(location, site, digest)):
            raise ChangedError(f"Site {site} was changed after the dataset was opened. Open the dataset again.")


def require_same_frames(location: Location, site: str, record: Record | None, counts: tuple[int, int]) -> None:
    """The same for a reader to which other masks are no matter. It saw `counts` frames, and now this `record`."""
    if record is None or frame_counts(record) != counts:
        require_unchanged(location, site, NO_RECORD)


def finish(location: Location, site: str, base: str) -> bool:
    """Move in the files of the change whose journal is there, if one is. Several may do so at once."""
    tag = _read_tag(location, site, base)
    if tag is None:
        return False
    change = Change(site, base, tag)
    new = record_in(location, change.folder)
    if new and current_digest(location, site) == base:
        location.write(f"{VERSIONS}/{site}.{new.digest}", b"")
        _move_in(location, change)
    if current_digest(location, site) != base:
        location.remove(f"{VERSIONS}/{site}.{base}")
    location.remove(_journal(site, base))
    location.remove_folder(change.folder)
    return True


def finish_all(location: Location) -> None:
    """Finish every change that was cut off."""
    for site, base in _dotted_names(location, JOURNALS, 2):
        finish(location, site, base)


def staged(location: Location) -> list[Change]:
    """The changes that wait, whole or not."""
    return [Change(*parts) for parts in _dotted_names(location, STAGED, 3)]


def sweep_staged(location: Location) -> None:
    """Remove what was staged for sites that have since changed or gone."""
    for change in staged(location):
        if current_digest(location, change.site) != change.base:
            location.remove_folder(change.folder)
            location.remove(f"{CLAIMS}/{change.folder}")


def versions(location: Location) -> dict[str, set[str]]:
    """The digest of each site that has changed, with the next one while it is changing."""
    digests = defaultdict(set)
    for site, digest in _dotted_names(location, VERSIONS, 2):
        digests[site].add(digest)
    return dict(digests)


def forget_versions(location: Location, sites: set[str]) -> None:
    """For sites that are gone."""
    for site, digest in _dotted_names(location, VERSIONS, 2):
        if site in sites:
            location.remove(f"{VERSIONS}/{site}.{digest}")


def _move_in(location: Location, change: Change) -> None:
    def move(key: str) -> None:
        # Another may have moved it already.
        with suppress(FileNotFoundError):
            location.move(f"{change.folder}/{key}", f"{site_folder(change.site)}/{key}")

    in_threads(location, move, [key for key in location.keys(change.folder) if key not in (ROOT, RECORD)])
    move(ROOT)
    move(RECORD)


def _journal(site: str, base: str) -> str:
    return f"{JOURNALS}/{site}.{base}"


def _read_tag(location: Location, site: str, base: str) -> str | None:
    try:
        tag = location.read(_journal(site, base)).decode(errors="replace")
    except FileNotFoundError:
        return None
    # It goes into a path, and a dataset may come from anywhere.
    return tag if re.fullmatch(_WORD, tag) else "unreadable"


def _dotted_names(location: Location, folder: str, parts: int) -> list[list[str]]:
    pattern = re.compile(r"\.".join([_WORD] * parts))
    return [name.split(".") for name in location.names(folder) if pattern.fullmatch(name)]
