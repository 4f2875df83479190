"""What a site says of itself, so that the indexes can be rebuilt and every file verified."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from sen12builder.storage.location import Location
from sen12builder.store.hierarchy import group, to_json
from sen12builder.store.keys import RECORD, ROOT, damaged, fingerprint, site_folder
from sen12builder.store.shards import Shard


@dataclass(frozen=True)
class Record:
    """`site` is its row in the site index, and `frames` its columns in the frame index.

    `files` has a fingerprint of each small file, and `pixels` one of each shard's content. Two builds of a
    site have the same `digest` only if they made the same bytes.
    """

    site: dict[str, Any]
    frames: dict[str, list[Any]]
    left_out: list[dict[str, str]]
    shards: dict[str, Shard] = field(default_factory=dict)
    pixels: dict[str, int] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    digest: str = ""

    def saved(self, folder: Path, files: Mapping[str, bytes]) -> Self:
        """Write small `files` and this record, which then lists them, into a prepared folder.

        A file that it lists already, with the same bytes, is not written again. The root always is.
        """
        fingerprints = {key: fingerprint(data) for key, data in files.items()}
        files = {key: data for key, data in files.items() if key == ROOT or self.files.get(key) != fingerprints[key]}
        unsigned = replace(self, files=self.files | fingerprints, digest="")
        signed = replace(unsigned, digest=fingerprint(unsigned._to_bytes()))
        for key, data in {**files, RECORD: signed._to_bytes()}.items():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(data)
        return signed

    @classmethod
    def from_bytes(cls, data: bytes) -> Self | None:
        """The record in a file, or None if that is damaged."""
        try:
            values = json.loads(data)["attributes"]
            shards = {name: Shard.from_json(shard) for name, shard in values["shards"].items()}
            record = cls(**values | {"shards": shards})
            unsigned = data.replace(record.digest.encode(), b"")
        except (AttributeError, KeyError, TypeError, ValueError):
            return None
        return record if record.digest == fingerprint(unsigned) else None

    def _to_bytes(self) -> bytes:
        shards = {name: shard.to_json() for name, shard in self.shards.items()}
        return to_json(group(vars(self) | {"shards": shards}))


def read_record(location: Location, site: str) -> Record | None:
    """A site's record, or None while the site is not whole."""
    folder = site_folder(site)
    try:
        location.size(f"{folder}/{ROOT}")
    except (FileNotFoundError, NotADirectoryError):
        return None
    record = record_in(location, folder)
    if record is None or record.site["site"] != site:
        raise damaged(location, site, "its record is missing, damaged or another site's")
    return record


def record_in(location: Location, folder: str) -> Record | None:
    """The record in a folder, if it is intact, whatever else is there."""
    try:
        return Record.from_bytes(location.read(f"{folder}/{RECORD}"))
    except (FileNotFoundError, NotADirectoryError):
        return None
