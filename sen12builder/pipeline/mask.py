"""`mask`, which is `remask` in Python: new masks from the stored pixels."""

import asyncio
import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sen12builder.cluster.mapping import for_each_site
from sen12builder.errors import InputError
from sen12builder.masks.context import SiteMasker
from sen12builder.masks.detector import stored_masker
from sen12builder.masks.masker import Masker, MaskerLike, Observation
from sen12builder.sources.assembly import date_to_mask
from sen12builder.sources.stac.source import needs_l1c_twins
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, explained, in_threads
from sen12builder.storage.scratch import workspace
from sen12builder.store import new_masks
from sen12builder.store.card import write_card
from sen12builder.store.dataset import Dataset
from sen12builder.store.index import site_table
from sen12builder.store.keys import listed_sites
from sen12builder.store.manifest import read_manifest
from sen12builder.store.reader import SiteReader
from sen12builder.store.record import read_record
from sen12builder.support import runtime
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota
from sen12builder.support.spool import Spool
from sen12builder.support.wording import counted

if TYPE_CHECKING:
    from distributed import Client

MAX_PIXELS_AT_ONCE = 2048**2


@dataclass(frozen=True)
class _MaskJob:
    location: Location
    masker: Masker
    bands: tuple[str, ...]


@dataclass(frozen=True)
class _MaskTask:
    id: str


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
        manifest = new_masks.switch_masks(location, read_manifest(location))
        recipe = manifest.recipe
        chosen = Masker.of(masker or stored_masker(recipe.masker), recipe.bands)
        outdated = _outdated_sites(location, chosen.version)
        if not outdated and manifest.mask_version == chosen.version:
            return f"{location} already has the masks {chosen.version!r}."
        if needs_l1c_twins(chosen, recipe):
            raise InputError(
                f"The masker {chosen.name} reads L1C, and {location} stores L2A. "
                f"Build anew with `masker={chosen.name!r}`, or choose another masker."
            )

        staged = in_threads(location, lambda site: new_masks.keep_if_staged(location, chosen.version, site), outdated)
        tasks = [_MaskTask(site) for site, is_staged in zip(outdated, staged, strict=True) if not is_staged]
        job = _MaskJob(location, chosen, recipe.bands)
        progress = Progress(quiet=quiet)
        for_each_site(_stage_masks, job, tasks, client=client, scheduler=scheduler, progress=progress, verb="Masking")

        renamed = recipe.model_copy(update={"masker": chosen.name})
        manifest = replace(manifest, recipe=renamed, mask_version=chosen.version, switching_masks=True)
        manifest.save(location)
        new_masks.switch_masks(location, manifest)
        # A build that was running may have added a site meanwhile.
        remask(dataset, chosen.detector or chosen.name, client=client, scheduler=scheduler, quiet=quiet)
        write_card(Dataset(dataset))
        stale = [name for name in ("report", "geotiff") if location.names(name)]
    done = f"{location}: {counted(len(outdated), 'site')} masked again with {chosen.version!r}."
    if stale:
        done += f" The old masks remain in {' and '.join(stale)} until you write that again."
    return done


def _outdated_sites(location: Location, mask_version: str) -> list[str]:
    rows = site_table(location, listed_sites(location)).select(["site", "mask_version"]).to_pylist()
    return [row["site"] for row in rows if row["mask_version"] != mask_version]


async def _stage_masks(job: _MaskJob, task: _MaskTask, _: Quota) -> None:
    record = await asyncio.to_thread(read_record, job.location, task.id)
    if record is None:
        return
    stored = SiteReader(job.location, record)
    size = stored.site.grid.width
    masker = SiteMasker(job.masker, size)

    def observe(number: int) -> Observation:
        frame = stored.optical(number)
        return masker.observe(date_to_mask(frame, job.bands), frame.context)

    dates = range(len(await asyncio.to_thread(stored.acquisitions, "time")))
    at_once = max(min(runtime.cores(), MAX_PIXELS_AT_ONCE // size**2), 1)
    version = job.masker.version
    with workspace(job.location) as folder, Spool[Observation]() as observations:
        for first in dates[::at_once]:
            some = dates[first : first + at_once]
            for observation in await runtime.together(runtime.compute(observe, number) for number in some):
                observations.append(observation)
        prepared = folder / "site"
        record = await runtime.compute(new_masks.write_masks, stored, masker.finish(observations), version, prepared)
        staging = new_masks.staging_folder(version, task.id)
        await runtime.uninterrupted(job.location.publish, prepared, staging, record.digest)
