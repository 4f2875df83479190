"""Adds a layer to one site, on a worker."""

import asyncio
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias

from sen12builder.errors import ChangedError, InputError
from sen12builder.sources.layers.source import LayerSource, LayerTask
from sen12builder.storage.location import Location, explained
from sen12builder.store.additions import is_users
from sen12builder.store.manifest import Manifest
from sen12builder.store.reader import SiteReader
from sen12builder.store.tables import site_row
from sen12builder.store.writer import writing
from sen12builder.support import runtime
from sen12builder.support.quota import Quota

Outcome: TypeAlias = Literal["added", "added in part", "blank", "removed"]
# A build may change the same site in the meantime.
ATTEMPTS = 3


@dataclass(frozen=True)
class AddJob:
    """What all sites share."""

    location: Location
    manifest: Manifest
    source: LayerSource


async def add_to_site(job: AddJob, task: LayerTask, quota: Quota) -> Outcome:
    """The site is replaced in one step."""
    with explained(job.location):
        for _ in range(ATTEMPTS - 1):
            with suppress(ChangedError):
                return await _add_once(job, task, quota)
        return await _add_once(job, task, quota)


async def _add_once(job: AddJob, task: LayerTask, quota: Quota) -> Outcome:
    stored = await asyncio.to_thread(SiteReader.find, job.location, task.id)
    if stored is None:
        return "removed"
    await asyncio.to_thread(require_free, job.location, task.id, job.source.added.name)
    with ExitStack() as stack:
        opening = writing(job.location, stored.site, job.manifest.recipe, stored)
        writer = await runtime.uninterrupted(stack.enter_context, opening)
        is_whole = await job.source.fill(writer, task, quota)
        record = await runtime.compute(writer.finish_with_stored_frames, job.manifest.state_of(site_row(stored.record)))
        await runtime.uninterrupted(writer.publish, record)
    if not is_whole:
        return "added in part"
    return "blank" if writer.blank_layers else "added"


def require_free(location: Location, site: str, name: str) -> None:
    """Refuse to overwrite a variable that a user has written into a site."""
    if is_users(location, site, name):
        raise InputError(
            f"The name {name} is taken by a variable of your own in the site {site}. Give another `layer`."
        )
