"""`mask`, which is `remask` in Python: new masks from the stored pixels.

All are staged beside the dataset first, which goes on serving the old ones. Only then are they moved in,
and while that lasts the dataset refuses to open, so that nobody gets a mix.
"""

import asyncio
import hashlib
import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sen12builder.cluster.mapping import for_each_site
from sen12builder.errors import InputError
from sen12builder.masks.detector import stored_masker
from sen12builder.masks.masker import Masker, MaskerLike
from sen12builder.pipeline.tidying import remark_on_copies, tidy
from sen12builder.sources.assembly import assembling
from sen12builder.sources.stac.source import needs_l1c_twins
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, explained, in_threads
from sen12builder.store import changes, format_1
from sen12builder.store.changes import Change
from sen12builder.store.index import Index, SiteIndex, refresh
from sen12builder.store.manifest import Manifest, read_manifest, update_manifest
from sen12builder.store.reader import SiteReader
from sen12builder.store.tables import site_row
from sen12builder.support import runtime
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota
from sen12builder.support.wording import counted

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class _MaskJob:
    location: Location
    manifest: Manifest
    masker: Masker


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
        manifest = _switch(location, read_manifest(location))
        chosen = Masker.of(masker or stored_masker(manifest.recipe.masker), manifest.recipe.bands)
        outdated = _outdated_sites(location, chosen.version)
        if not outdated and manifest.mask_version == chosen.version:
            return f"{location} already has the masks {chosen.version!r}."
        if needs_l1c_twins(chosen, manifest.recipe):
            raise InputError(
                f"The masker {chosen.name} reads L1C, and {location} stores L2A. "
                f"Build anew with `masker={chosen.name!r}`, or choose another masker."
            )
        if missing := chosen.missing_bands(manifest.recipe.bands):
            raise InputError(
                f"The masker {chosen.name} needs {', '.join(missing)}, which {location} lacks. "
                "Build anew with those `bands`, or choose another masker."
            )

        def switching(current: Manifest) -> Manifest:
            recipe = current.recipe.model_copy(update={"masker": chosen.name})
            return replace(current, recipe=recipe, mask_version=chosen.version, switching_masks=True)

        job = _MaskJob(location, update_manifest(location), chosen)
        tasks = [_MaskTask(site) for site in outdated]
        progress = Progress(quiet=quiet)
        for_each_site(_stage_masks, job, tasks, client=client, scheduler=scheduler, progress=progress, verb="Masking")
        _switch(location, update_manifest(location, switching))
        # Meanwhile a build may have added or extended a site, or a user a variable.
        remask(dataset, chosen.detector or chosen.name, client=client, scheduler=scheduler, quiet=quiet)
        tidy(location)
        remark = remark_on_copies(location, "The old masks")
    return f"{location}: {counted(len(outdated), 'site')} masked again with {chosen.version!r}.{remark}"


def _outdated_sites(location: Location, mask_version: str) -> list[str]:
    """Those with other masks, or whose snow was not yet stored with them."""
    rows = SiteIndex(location).sites.select(["site", "mask_version", "snow"]).to_pylist()
    return [row["site"] for row in rows if row["mask_version"] != mask_version or row["snow"] is None]


def _purpose(mask_version: str) -> str:
    """The same for every run that makes these masks, so that one finds what another has staged."""
    return hashlib.sha256(mask_version.encode()).hexdigest()[:12]


async def _stage_masks(job: _MaskJob, task: _MaskTask, _: Quota) -> None:
    stored = await asyncio.to_thread(SiteReader.find, job.location, task.id)
    if stored is None:
        return
    outline = await asyncio.to_thread(changes.outline_of, job.location, task.id)
    change = Change.of(task.id, stored.record.digest, outline, _purpose(job.masker.version))
    if await asyncio.to_thread(change.is_staged, job.location):
        return
    state = job.manifest.state_of(site_row(stored.record))
    with ExitStack() as stack:
        opening = assembling(job.location, stored.site, job.manifest.recipe, job.masker, stored)
        assembler = await runtime.uninterrupted(stack.enter_context, opening)
        await assembler.revisit(stored.timeline)
        await runtime.compute(assembler.finish, stored.timeline, state, left_out=stored.record.left_out)
        await runtime.uninterrupted(assembler.writer.stage, change)


def _switch(location: Location, manifest: Manifest) -> Manifest:
    """Move the staged masks in, if the manifest says that it is due. Each step can be done again after a crash."""
    changes.finish_all(location)
    if not manifest.switching_masks:
        return manifest
    if manifest.format_version == 1:
        format_1.move_in_new_masks(location, manifest.mask_version)
        Index(location, rebuild=True).save()

    def commit(change: Change) -> None:
        if change.purpose == _purpose(manifest.mask_version) and change.is_staged(location):
            change.commit(location)

    in_threads(location, commit, changes.staged(location))
    refresh(location)
    location.remove_folder(format_1.NEW_MASKS)
    return update_manifest(location, lambda current: replace(current, switching_masks=False))
