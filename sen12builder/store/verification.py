"""Checks every byte of a site against its checksums, and the indexes against the sites."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

import pyarrow.compute as pc

from sen12builder.errors import DamagedError, InputError
from sen12builder.sites.site import Site
from sen12builder.storage.claims import CLAIMS
from sen12builder.storage.location import CLUTTER, Location
from sen12builder.store.changes import versions
from sen12builder.store.index import SITES_KEY, Index
from sen12builder.store.keys import SOURCES, SOURCES_GROUP, damaged, site_folder
from sen12builder.store.reader import SiteReader
from sen12builder.store.record import record_in
from sen12builder.support.wording import call

SITES_TO_LOOK_INTO = 3


def check_site(stored: SiteReader) -> None:
    """Raise a `DamagedError` for the first fault in any of a site's files."""
    with stored.telling_changes_from_damage():
        stored.check_small_files()
        for name, shard in stored.record.shards.items():
            layer = stored.layer(name)
            for frame in range(shard.frame_count):
                layer.check(frame)
            if stored.location.size(f"{site_folder(stored.site.id)}/{shard.key}") != shard.length:
                raise damaged(stored.location, stored.site.id, f"{name} has grown")


def identify(location: Location, site: str) -> Site | None:
    """The site that a damaged folder held, if its record or its sources still say so."""
    if record := record_in(location, site_folder(site)):
        return Site.from_json(record.site) if record.site["site"] == site else None
    with suppress(FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
        values = json.loads(location.read(f"{site_folder(site)}/{SOURCES}"))["attributes"]["site"]
        return Site.from_json(values) if values["site"] == site else None
    return None


def index_fault(location: Location, index: Index, digests: Mapping[str, str]) -> str | None:
    """What is wrong with the indexes, given the whole sites' `digests`. To lag behind a build is no fault."""
    if not index.was_stored:
        return "they cannot be read, or do not belong together" if SITES_KEY in location.names("") else None
    changed = versions(location)
    for row in index.sites.select(["site", "digest"]).to_pylist():
        if row["site"] in digests and digests[row["site"]] != row["digest"] and row["site"] not in changed:
            return f"they describe another build of {row['site']}"
    try:
        for sites, frames in index.frames():
            if pc.unique(frames["site"]).to_pylist() != sites["site"].to_pylist():
                return "their frames are not those of their sites"
    except DamagedError as error:
        return error.fault
    return None


def refuse_sources_alone(location: Location, listed_ids: Sequence[str]) -> None:
    """Sources that were published in place of pixels must not pass for a damaged dataset, and be repaired away."""
    held = [set(location.names(site_folder(site))) - CLUTTER for site in listed_ids[:SITES_TO_LOOK_INTO]]
    only_sources = bool(held) and all(names == {SOURCES_GROUP} for names in held)
    # An upload that was cut off may look the same, but leaves its claim.
    if only_sources and not location.names(CLAIMS):
        making = call("build", frozen=str(location), out="ANOTHER_FOLDER")
        raise InputError(f"{location} holds the sources of a dataset, but no pixels. Make them with: {making}")
