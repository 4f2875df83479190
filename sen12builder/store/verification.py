"""Checks every byte of a site against its checksums, and the indexes against the sites."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from sen12builder.errors import DamagedError, InputError
from sen12builder.storage.claims import CLAIMS
from sen12builder.storage.location import CLUTTER, Location
from sen12builder.store.index import SITES_KEY, Index
from sen12builder.store.keys import SOURCES_GROUP, site_folder
from sen12builder.store.reader import SiteReader
from sen12builder.store.record import damaged
from sen12builder.support.wording import call

SITES_TO_LOOK_INTO = 3


def check_site(stored: SiteReader) -> None:
    """Raise a `DamagedError` for the first fault in any of a site's files."""
    location, site = stored.location, stored.site.id
    for key in stored.record.files:
        stored.file(key)
    for name, shard in stored.record.shards.items():
        layer = stored.layer(name)
        for chunk in np.ndindex(shard.frame_count, shard.across, shard.across):
            layer.packed(*chunk)
        if location.size(f"{site_folder(site)}/{shard.key}") != shard.length:
            raise damaged(location, site, f"{name} has grown")


def index_fault(location: Location, index: Index, digests: Mapping[str, str]) -> str | None:
    """What is wrong with the indexes, given the whole sites' `digests`. To lag behind a build is no fault."""
    if not index.was_stored:
        return "they cannot be read, or do not belong together" if SITES_KEY in location.names("") else None
    for row in index.sites.select(["site", "digest"]).to_pylist():
        if row["site"] in digests and digests[row["site"]] != row["digest"]:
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
