"""What a site says of itself, so that the indexes can be rebuilt and every file verified."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import DamagedError, InputError
from sen12builder.storage.location import CLUTTER, Location
from sen12builder.store.hierarchy import ROOT, group, to_json
from sen12builder.store.shards import Shard, ShardReader, is_intact

# Groups without arrays: Zarr readers pass over them, where a stray file would draw a warning.
RECORD, SOURCES = f"record/{ROOT}", f"sources/{ROOT}"


def site_folder(site: str) -> str:
    """Where a site lies in its dataset."""
    return f"sites/{site}.zarr"


def listed_sites(location: Location) -> list[str]:
    """The ids of the sites that have a folder, whole or not. Hidden files, such as macOS leaves, are none."""
    return [name.removesuffix(".zarr") for name in location.names("sites") if name.endswith(".zarr") and name[0] != "."]


def refuse_sources_alone(location: Location) -> None:
    """What was published for `--frozen` must not pass for a damaged dataset, and be repaired away."""
    held = [location.names(site_folder(site)) for site in listed_sites(location)[:3]]
    # An upload that was cut off leaves its claim.
    if held and all(set(names) - CLUTTER == {"sources"} for names in held) and not location.names("claims"):
        raise InputError(
            f"{location} holds the sources of a dataset, but no pixels. "
            f"Make them with: sen12builder build --frozen {location} --out ANOTHER_FOLDER"
        )


def fingerprint(data: bytes) -> str:
    """A short hash."""
    return hashlib.sha256(data).hexdigest()[:16]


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
        """Write small `files` and this record, which then lists them, into a prepared folder."""
        listed = replace(self, files=self.files | {key: fingerprint(data) for key, data in files.items()})
        values = vars(listed) | {"shards": {name: vars(shard) for name, shard in self.shards.items()}}
        listed = replace(listed, digest=fingerprint(to_json(group(values | {"digest": ""}))))
        own = to_json(group(values | {"digest": listed.digest}))
        for key, data in {**files, RECORD: own}.items():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(data)
        return listed

    def small_array(self, location: Location, name: str, dtype: Any) -> Array:
        """One of the site's numeric arrays along time."""
        key = f"{name}/c/0"
        data = location.read(f"{site_folder(self.site['site'])}/{key}")
        if not is_intact(data):
            raise DamagedError(
                f"Site {self.site['site']}: {key} is damaged. Run: sen12builder verify {location} --repair"
            )
        return np.frombuffer(data[:-4], dtype)

    def reader(self, location: Location, name: str) -> ShardReader:
        """Open one of the site's arrays."""
        return ShardReader(location, site_folder(self.site["site"]), self.shards[name])


def read_record(location: Location, site: str) -> Record | None:
    """A site's record, or None while the site is not whole."""
    folder = site_folder(site)
    try:
        location.size(f"{folder}/{ROOT}")
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        data = location.read(f"{folder}/{RECORD}")
        values = json.loads(data)["attributes"]
        shards = {name: Shard(**s | {"shape": tuple(s["shape"])}) for name, s in values["shards"].items()}
        record = Record(**values | {"shards": shards})
        if record.digest == fingerprint(data.replace(record.digest.encode(), b"")) and record.site["site"] == site:
            return record
    except (AttributeError, FileNotFoundError, KeyError, TypeError, ValueError):
        pass
    fault = "its record is missing, damaged or another site's"
    raise DamagedError(f"Site {site}: {fault}. Run: sen12builder verify {location} --repair", fault)
