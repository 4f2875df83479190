"""Changes a dataset's masks so that no reader sees a mix.

All are made beside the dataset first, which goes on serving the old ones. Only then are they moved in,
and while that lasts the dataset refuses to open.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sen12builder.bands import Array
from sen12builder.storage.location import Location, in_threads
from sen12builder.store.hierarchy import to_json
from sen12builder.store.index import FRAMES_KEY, SITES_KEY, Index
from sen12builder.store.keys import RECORD, ROOT, listed_sites, site_folder
from sen12builder.store.layers import DERIVED_LAYERS
from sen12builder.store.manifest import Manifest
from sen12builder.store.reader import SiteReader
from sen12builder.store.record import Record, read_record
from sen12builder.store.writer import MaskWriter

STAGING = "new-masks"


def staging_folder(version: str, site: str = "") -> str:
    """Where the masks of a version wait, or those of one site."""
    return f"{STAGING}/{hashlib.sha256(version.encode()).hexdigest()[:12]}/{site}".rstrip("/")


def write_masks(stored: SiteReader, masks: Iterable[tuple[Array, Array]], version: str, folder: Path) -> Record:
    """Write the files of a site that change with its masks, given each date's mask and clear sky."""
    writer = MaskWriter(folder, stored.site.grid.width)
    for mask, clear_sky in masks:
        writer.add(mask, clear_sky)
    root = json.loads(stored.location.read(f"{site_folder(stored.site.id)}/{ROOT}"))
    root["attributes"]["mask_version"] = version
    old = stored.record
    new = replace(
        old,
        site=old.site | {"mask_version": version},
        frames=old.frames | writer.columns,
        shards=old.shards | writer.finish(),
        pixels=old.pixels | writer.fingerprints,
    )
    return new.saved(folder, {ROOT: to_json(root)})


def keep_if_staged(location: Location, version: str, site: str) -> bool:
    """Whether new masks are ready for the very pixels that a site has now. Any others are removed."""
    folder = staging_folder(version, site)
    with suppress(FileNotFoundError):
        location.size(f"{folder}/{ROOT}")
        staged = Record.from_bytes(location.read(f"{folder}/{RECORD}"))
        current = read_record(location, site)
        if staged and current and staged.pixels["s2"] == current.pixels["s2"]:
            return True
    location.remove_folder(folder)
    return False


def switch_masks(location: Location, manifest: Manifest) -> Manifest:
    """Move the staged masks in, if the manifest says that it is due. Each step can be done again after a crash."""
    if not manifest.switching_masks:
        return manifest
    shard_keys = [f"{layer.name}/c/0/0/0" for layer in DERIVED_LAYERS]

    def move_in(site: str) -> None:
        for key in (*shard_keys, RECORD, ROOT):
            with suppress(FileNotFoundError):
                location.move(f"{staging_folder(manifest.mask_version, site)}/{key}", f"{site_folder(site)}/{key}")

    location.remove(SITES_KEY)
    location.remove(FRAMES_KEY)
    staged = set(location.names(staging_folder(manifest.mask_version)))
    in_threads(location, move_in, sorted(staged.intersection(listed_sites(location))))
    Index(location, rebuild=True).save()
    location.remove_folder(STAGING)
    settled = replace(manifest, switching_masks=False)
    settled.save(location)
    return settled
