"""Checks every byte of a dataset against its checksums, and the indexes against the sites."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from sen12builder.errors import DamagedError
from sen12builder.storage.location import REQUESTS_AT_ONCE, Folder, Location, explained, locate
from sen12builder.store.hierarchy import ROOT
from sen12builder.store.index import SITES_KEY, Index
from sen12builder.store.manifest import read_manifest, require_settled_masks
from sen12builder.store.record import Record, fingerprint, listed_sites, read_record, refuse_sources_alone, site_folder
from sen12builder.support.progress import Progress
from sen12builder.support.runtime import cores
from sen12builder.support.wording import counted

INDEXES = "the indexes"


@dataclass
class Verdict:
    """`damaged` maps a site, or the indexes, to what is wrong."""

    dataset: str
    whole: int = 0
    damaged: dict[str, str] = field(default_factory=dict)
    repaired: bool = False

    def __str__(self) -> str:
        lines = [f"{name}: {fault}" for name, fault in self.damaged.items()]
        sites = len(self.damaged.keys() - {INDEXES})
        lines.append(f"{self.dataset}: {counted(self.whole, 'site')} whole, {sites:,} damaged.")
        if self.repaired:
            lines.append(
                "The indexes are rebuilt." + " Run the build again to make the damaged sites anew." * bool(sites)
            )
        elif self.damaged:
            lines.append("Run this with --repair, and then the build again.")
        return "\n".join(lines)


def verify(dataset: str | os.PathLike[str], *, repair: bool = False, quiet: bool = False) -> Verdict:
    """Name what is damaged. With `repair`, remove those sites, so that the next build makes them anew."""
    location, progress = locate(dataset), Progress(quiet=quiet)
    require_settled_masks(read_manifest(location), location)
    verdict, digests = Verdict(str(location)), {}
    threads = cores() if isinstance(location, Folder) else REQUESTS_AT_ONCE
    with explained(location), ThreadPoolExecutor(threads) as pool:
        refuse_sources_alone(location)
        index = Index(location, tolerant=True)
        indexed = set(index.stored_ids)
        sites = sorted(indexed.union(listed_sites(location)))
        with progress.counting("Verifying", len(sites)):
            for site, found in zip(sites, pool.map(lambda s: _examine(location, s, s in indexed), sites), strict=True):
                if isinstance(found, str):
                    verdict.damaged[site] = found
                elif found:
                    digests[site] = found.digest
                progress.advance(f"{site} checked", rarely=True)
        verdict.whole = len(digests)
        if fault := _index_fault(location, index, digests):
            verdict.damaged[INDEXES] = fault
        if repair and verdict.damaged:
            for site in verdict.damaged.keys() - {INDEXES}:
                location.remove_folder(site_folder(site))
            Index(location, rebuild=True).save()
            verdict.repaired = True
    return verdict


def _examine(location: Location, site: str, indexed: bool) -> Record | str | None:
    """The record of a whole site, what is wrong with a damaged one, or None for one that is being uploaded."""
    try:
        record = read_record(location, site)
        if record is None:
            return f"{ROOT} is missing" if indexed or isinstance(location, Folder) else None
        for key, expected in record.files.items():
            if fingerprint(location.read(f"{site_folder(site)}/{key}")) != expected:
                return f"{key} fails its checksum"
        for name, shard in record.shards.items():
            reader = record.reader(location, name)
            for chunk in np.ndindex(shard.shape[0], shard.across, shard.across):
                reader.packed(*chunk)
            if location.size(f"{site_folder(site)}/{shard.key}") != shard.length:
                return f"{name} has grown"
    except FileNotFoundError:
        return f"{key} is missing"
    except DamagedError as error:
        return error.fault
    return record


def _index_fault(location: Location, index: Index, digests: dict[str, str]) -> str | None:
    """An index that only lags behind a build is no fault."""
    if not index.was_stored:
        return "they cannot be read, or do not belong together" if SITES_KEY in location.names("") else None
    rows = index.sites.select(["site", "digest"]).to_pylist()
    if stale := [row["site"] for row in rows if digests.get(row["site"], row["digest"]) != row["digest"]]:
        return f"they describe another build of {stale[0]}"
    try:
        for sites, frames in index.frames():
            if pc.unique(frames["site"]).to_pylist() != sites["site"].to_pylist():
                return "their frames are not those of their sites"
    except DamagedError as error:
        return error.fault
    return None
