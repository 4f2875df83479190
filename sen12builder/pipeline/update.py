"""Builds one site, on a worker, from its search to the moment when it appears."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace

from sen12builder.errors import RefusedError, Sen12Error, StorageError, UnavailableError
from sen12builder.masks.context import context_margin
from sen12builder.pipeline.job import Job, Outcome, Task
from sen12builder.read.frames import Reader
from sen12builder.read.opening import Neighbourhood
from sen12builder.sources.assembly import Draft
from sen12builder.sources.stac.frames import Series
from sen12builder.sources.stac.pairing import Candidates, why_empty
from sen12builder.sources.stac.search import find_candidates, frozen_file
from sen12builder.storage.location import explained, workspace
from sen12builder.store.manifest import KEY, find_manifest
from sen12builder.store.record import SOURCES, read_record, site_folder
from sen12builder.store.unbuilt import Unbuilt, note_key
from sen12builder.support import runtime
from sen12builder.support.quota import Quota
from sen12builder.support.version import __version__

LOSSES = ("file lost",)
MISREADINGS = ("missing band", "missing annotation", "malformed item", "unsupported address")


async def build_site(job: Job, task: Task, quota: Quota) -> Outcome:
    """Build a site, or say why not. Doing it twice, even at once, gives the same site."""
    try:
        with explained(job.location):
            return await _build(job, task, quota)
    except StorageError as error:
        return Outcome(task.id, "failed", str(error), fatal=True)
    except RefusedError as error:
        advice = " Run the same command again later." if isinstance(error, UnavailableError) else ""
        return Outcome(task.id, "failed", f"{str(error).rstrip('.')}.{advice}", outage=error.outage)
    except Sen12Error as error:
        return Outcome(task.id, "failed", str(error))


async def _build(job: Job, task: Task, quota: Quota) -> Outcome:
    site, location = task.site, job.location
    await asyncio.to_thread(_require_same_dataset, job)
    if await asyncio.to_thread(read_record, location, site.id):
        return Outcome(site.id, "built")
    providers = job.providers(quota)
    found = await find_candidates(job, task, providers)
    # A small site shares tiles with its own context.
    sharing = task.crowded or context_margin(site.grid.width)
    reader = Reader(providers, quota.cache(Neighbourhood) if sharing else None)
    with workspace(location) as folder, ExitStack() as spools:
        draft = Draft(job, site, folder / "site", spools)
        plan, usable = await Series(job, reader, draft).read(found)
        dropped = sum(entry.reason in LOSSES for entry in usable.left_out)
        if not plan.optical or not plan.radar:
            return replace(await asyncio.to_thread(_nothing_to_store, job, task, usable), dropped=dropped)
        record = await runtime.compute(draft.finish, plan, usable.left_out, {SOURCES: frozen_file(site, found)})

        def publish() -> None:
            _require_same_dataset(job)
            location.publish(folder / "site", site_folder(site.id), record.digest)
            location.remove(note_key("failed", site.id))

        await runtime.uninterrupted(publish)
    if job.export_to:
        from sen12builder.export.worker import Export, SiteTask, export_site

        await export_site(Export(location, job.export_to, job.recipe.bands), SiteTask(site.id))
    return Outcome(site.id, "built", f"{len(plan.optical)} optical, {len(plan.radar)} radar", dropped)


def _nothing_to_store(job: Job, task: Task, usable: Candidates) -> Outcome:
    if lost := [entry for entry in usable.left_out if entry.reason in LOSSES]:
        # More likely a wrong address than a place without data, so it must not be recorded as one.
        detail = f"{len(lost)} frames were lost and no pair is left; the first: {lost[0].detail}."
        return Outcome(task.id, "failed", detail)
    unread = [entry for entry in usable.left_out if entry.reason in MISREADINGS]
    if unread and not (usable.optical and usable.radar):
        first = unread[0]
        detail = f"No item is usable; {first.id}: {first.reason} {first.detail}. Check the catalog's profile."
        return Outcome(task.id, "failed", detail)
    reason = why_empty(usable, job.recipe)
    Unbuilt(task.site, reason, usable.left_out).save(job.location, "empty")
    job.location.remove(note_key("failed", task.id))
    return Outcome(task.id, "empty", reason)


def _require_same_dataset(job: Job) -> None:
    if job.software != __version__:
        raise StorageError(f"A worker has sen12builder {__version__}, not {job.software}. Install the same on all.")
    manifest = find_manifest(job.location)
    if manifest is None:
        raise StorageError(f"A worker does not see {job.location}/{KEY}. Give an --out that all workers share.")
    if manifest.switching_masks or manifest.mask_version != job.masker.version:
        raise StorageError(
            f"The masks of {job.location} are now {manifest.mask_version!r}, but a worker makes "
            f"{job.masker.version!r}. Give all workers the same packages, and run the build again."
        )
