"""Brings one site to the state that is wanted, on a worker: from its search to the moment when it appears."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from sen12builder.errors import Sen12Error, StorageError
from sen12builder.export.job import ExportJob, ExportTask
from sen12builder.export.worker import export_site
from sen12builder.masks.context import context_margin
from sen12builder.read.frames import Reader
from sen12builder.read.opening import Neighbourhood
from sen12builder.sites.site import Site
from sen12builder.sources.assembly import assembling
from sen12builder.sources.stac.candidates import Candidates
from sen12builder.sources.stac.frozen import freeze
from sen12builder.sources.stac.neighbours import SiteSearch
from sen12builder.sources.stac.pairing import why_empty
from sen12builder.sources.stac.search import find_candidates
from sen12builder.sources.stac.series import SeriesReader
from sen12builder.sources.stac.source import StacSource
from sen12builder.storage.location import Location, explained
from sen12builder.store.manifest import KEY, find_manifest
from sen12builder.store.record import Record, read_record
from sen12builder.store.unbuilt import Unbuilt, note_key
from sen12builder.store.writer import SiteWriter
from sen12builder.support import runtime
from sen12builder.support.quota import Quota
from sen12builder.support.version import __version__


@dataclass(frozen=True)
class BuildJob:
    """What all the sites of a build share."""

    source: StacSource
    location: Location
    export: ExportJob | None = None
    software: str = __version__


@dataclass(frozen=True)
class Outcome:
    """How a site ended, if it did not fail."""

    status: Literal["built", "empty"]
    detail: str = ""
    frames_lost: int = 0

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}" if self.detail else self.status


async def update_site(job: BuildJob, search: SiteSearch, quota: Quota) -> Outcome:
    """Build a site, or note that it is empty. Doing it twice, even at once, gives the same site."""
    with explained(job.location):
        await asyncio.to_thread(_require_same_dataset, job)
        if await asyncio.to_thread(read_record, job.location, search.id):
            return Outcome("built")
        outcome = await _build(job, search, quota)
        if job.export and outcome.status == "built":
            await export_site(job.export, ExportTask(search.id), quota)
        return outcome


async def _build(job: BuildJob, search: SiteSearch, quota: Quota) -> Outcome:
    source = job.source
    site = search.site
    providers = source.providers(quota)
    found = await find_candidates(source, search, providers)
    # A small site shares tiles with its own context.
    shares_tiles = search.has_neighbours or context_margin(site.grid.width) > 0
    reader = Reader(providers, quota.cache(Neighbourhood) if shares_tiles else None)
    with assembling(job.location, site, source.recipe, source.masker) as assembler:
        series = await SeriesReader(source, reader, assembler, found).read()
        timeline = series.timeline
        if timeline is None:
            return await asyncio.to_thread(_note_empty, job, site, series.usable)
        left_out = [entry.to_json() for entry in series.usable.left_out]
        record = await runtime.compute(assembler.finish, timeline, left_out=left_out, sources=freeze(site, found))
        await runtime.uninterrupted(_publish, job, assembler.writer, record)
    return Outcome("built", f"{len(timeline.optical)} optical, {len(timeline.radar)} radar", len(series.usable.lost))


def _publish(job: BuildJob, writer: SiteWriter, record: Record) -> None:
    _require_same_dataset(job)
    writer.publish(record)
    job.location.remove(note_key("failed", writer.site.id))


def _note_empty(job: BuildJob, site: Site, usable: Candidates) -> Outcome:
    """A wrong address or profile also leaves nothing, and must not be recorded as a place without data."""
    if lost := usable.lost:
        raise Sen12Error(f"{len(lost)} frames were lost and no pair is left; the first: {lost[0].detail}.")
    misread = [entry for entry in usable.left_out if entry.reason.may_be_the_profile]
    if misread and not (usable.optical and usable.radar):
        raise Sen12Error(f"No item is usable; {misread[0]}. Check the catalog's profile.")
    reason = why_empty(usable, job.source.recipe)
    Unbuilt(site, reason, [entry.to_json() for entry in usable.left_out]).save(job.location, "empty")
    job.location.remove(note_key("failed", site.id))
    return Outcome("empty", reason)


def _require_same_dataset(job: BuildJob) -> None:
    """A worker may have joined since the build began, and the dataset's masks may have changed."""
    if job.software != __version__:
        raise StorageError(f"A worker has sen12builder {__version__}, not {job.software}. Install the same on all.")
    manifest = find_manifest(job.location)
    if manifest is None:
        raise StorageError(f"A worker does not see {job.location}/{KEY}. Give an `out` that all workers share.")
    mask_version = job.source.masker.version
    if manifest.switching_masks or manifest.mask_version != mask_version:
        raise StorageError(
            f"The masks of {job.location} are now {manifest.mask_version!r}, but a worker makes "
            f"{mask_version!r}. Give all workers the same packages, and run the build again."
        )
