"""`mask`: new masks from the stored pixels.

All are made beside the dataset first, which goes on serving the old ones. Only then are they moved in,
and while that lasts the dataset refuses to open.
"""

import asyncio
import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sen12builder.cluster.mapping import for_each_site
from sen12builder.errors import InputError
from sen12builder.masks.context import SiteMasks
from sen12builder.masks.detector import stored_masker
from sen12builder.masks.masker import Date, Masker, MaskerLike, Observation
from sen12builder.storage.location import Location, explained, in_threads, locate, workspace
from sen12builder.store.card import write_card
from sen12builder.store.dataset import Dataset
from sen12builder.store.hierarchy import ROOT, to_json
from sen12builder.store.index import FRAMES_KEY, SITES_KEY, Index
from sen12builder.store.manifest import Manifest, read_manifest
from sen12builder.store.record import RECORD, Record, listed_sites, read_record, site_folder
from sen12builder.support import runtime
from sen12builder.support.progress import Progress
from sen12builder.support.spool import Spool
from sen12builder.support.wording import counted

if TYPE_CHECKING:
    from distributed import Client

STAGING = "new-masks"


@dataclass(frozen=True)
class _Job:
    location: Location
    masker: Masker
    bands: Sequence[str]


def remask(
    dataset: str | os.PathLike[str],
    masker: MaskerLike | None = None,
    *,
    client: "Client | None" = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> str:
    """Give every site the masks of `masker`, by default today's version of the dataset's own.

    It downloads nothing, and resumes where it was stopped. Returns a line that says what was done.
    """
    location = locate(dataset)
    with explained(location):
        manifest = _switch(location, read_manifest(location))
        recipe = manifest.recipe
        chosen = Masker.of(masker or stored_masker(recipe.masker), recipe.bands)
        sites = Index(location).sites.select(["site", "mask_version"]).to_pylist()
        outdated = [site["site"] for site in sites if site["mask_version"] != chosen.version]
        if not outdated and manifest.mask_version == chosen.version:
            return f"{location} already has the masks {chosen.version!r}."
        if chosen.needs_l1c and recipe.product != "l1c":
            raise InputError(
                f"The masker {chosen.name} reads L1C, and {location} stores L2A. "
                f"Build anew with --masker {chosen.name}, or choose another masker."
            )
        staged = set(in_threads(location, lambda site: _if_staged(location, chosen.version, site), outdated))
        todo = {site: site for site in outdated if site not in staged}
        job = _Job(location, chosen, recipe.bands)
        for_each_site(_stage, job, todo, "Masking", client, scheduler, Progress(quiet=quiet))
        renamed = recipe.model_copy(update={"masker": chosen.name})
        manifest = replace(manifest, recipe=renamed, mask_version=chosen.version, switching_masks=True)
        manifest.save(location)
        _switch(location, manifest)
        # A build that was running may have added a site meanwhile.
        remask(dataset, chosen.detector or chosen.name, client=client, scheduler=scheduler, quiet=quiet)
        write_card(Dataset(dataset))
        stale = [name for name in ("report", "geotiff") if location.names(name)]
    done = f"{location}: {counted(len(outdated), 'site')} masked again with {chosen.version!r}."
    return done + f" The old masks remain in {' and '.join(stale)} until you write that again." * bool(stale)


def _staging(version: str) -> str:
    return f"{STAGING}/{hashlib.sha256(version.encode()).hexdigest()[:12]}"


def _if_staged(location: Location, version: str, site: str) -> str | None:
    """The site, if new masks are ready for the very pixels that it has now."""
    with suppress(FileNotFoundError):
        folder = f"{_staging(version)}/{site}"
        location.size(f"{folder}/{ROOT}")
        current = read_record(location, site)
        if (
            current
            and json.loads(location.read(f"{folder}/{RECORD}"))["attributes"]["pixels"]["s2"] == current.pixels["s2"]
        ):
            return site
    location.remove_folder(f"{_staging(version)}/{site}")
    return None


async def _stage(job: _Job, site: str, _: object) -> None:
    location = job.location
    record = await asyncio.to_thread(read_record, location, site)
    if record is None:
        return
    with workspace(location) as folder, Spool[Observation]() as observations:
        masks = SiteMasks(job.masker, record.site["size"], folder / "site")
        dates = await asyncio.to_thread(_StoredDates, job, record)
        at_once = max(min(runtime.cores(), 2048**2 // record.site["size"] ** 2), 1)
        for first in range(0, dates.count, at_once):
            numbers = range(first, min(first + at_once, dates.count))
            for observation in await runtime.together(runtime.compute(dates.observe, masks, n) for n in numbers):
                observations.append(observation)

        def finish() -> Record:
            masks.write(observations)
            root = json.loads(location.read(f"{site_folder(site)}/{ROOT}"))
            root["attributes"]["mask_version"] = job.masker.version
            return replace(
                record,
                site=record.site | {"mask_version": job.masker.version},
                frames=record.frames | masks.columns,
                shards=record.shards | {name: writer.finish() for name, writer in masks.writers.items()},
                pixels=record.pixels | {name: writer.fingerprint for name, writer in masks.writers.items()},
            ).saved(folder / "site", {ROOT: to_json(root)})

        digest = (await runtime.compute(finish)).digest
        await runtime.uninterrupted(location.publish, folder / "site", f"{_staging(job.masker.version)}/{site}", digest)


class _StoredDates:
    """A stored site, as the masker saw it when it was built."""

    def __init__(self, job: _Job, record: Record) -> None:
        self._bands, self.count = job.bands, len(record.frames["time"])
        self._readers = {n: record.reader(job.location, n) for n in ("s2", "scl", "context") if n in record.shards}
        self._frames = record.frames
        angles = (record.small_array(job.location, name, np.float32) for name in ("sun_azimuth", "sun_zenith"))
        self._suns: list[Any] = np.column_stack(list(angles)).tolist()

    def observe(self, masks: SiteMasks, number: int) -> Observation:
        layers = {name: reader.frame(number) for name, reader in self._readers.items()}
        sun = tuple(self._suns[number]) if np.isfinite(self._suns[number]).all() else None
        scl = None if self._frames["scl_cloud"][number] is None else layers["scl"]
        bands, day = (dict(zip(self._bands, layers["s2"], strict=True)), self._frames["time"][number] / 86_400_000)
        return masks.observe(Date(bands, layers["s2"].min(0) > 0, day, scl, sun), layers.get("context"))


def _switch(location: Location, manifest: Manifest) -> Manifest:
    """Move staged masks in, if that is due. Each step can be done again after a crash."""
    if not manifest.switching_masks:
        return manifest
    staging = _staging(manifest.mask_version)

    def move_in(site: str) -> None:
        for key in ("mask/c/0/0/0", "clear_sky/c/0/0/0", RECORD, ROOT):
            with suppress(FileNotFoundError):
                location.move(f"{staging}/{site}/{key}", f"{site_folder(site)}/{key}")

    for key in (SITES_KEY, FRAMES_KEY):
        location.remove(key)
    in_threads(location, move_in, sorted(set(location.names(staging)).intersection(listed_sites(location))))
    Index(location, rebuild=True).save()
    location.remove_folder(STAGING)
    manifest = replace(manifest, switching_masks=False)
    manifest.save(location)
    return manifest
