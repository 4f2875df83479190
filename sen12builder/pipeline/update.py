"""Brings one site to the state that is wanted, on a worker.

The work is what is wanted less what is stored. Building, extending, healing and restoring a damaged site
are thus one path, which differs only in the site's history.
"""

import asyncio
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Literal

from sen12builder.catalog.provider import Provider
from sen12builder.errors import ChangedError, Sen12Error, StorageError
from sen12builder.export.job import ExportJob, ExportTask
from sen12builder.export.worker import export_site
from sen12builder.masks.context import context_margin
from sen12builder.read.frames import Reader
from sen12builder.read.opening import Neighbourhood
from sen12builder.sites.site import Site, whereabouts
from sen12builder.sources.assembly import SiteAssembler, assembling
from sen12builder.sources.stac.candidates import Candidates
from sen12builder.sources.stac.frozen import freeze
from sen12builder.sources.stac.history import History
from sen12builder.sources.stac.neighbours import SiteSearch
from sen12builder.sources.stac.pairing import Plan, why_empty
from sen12builder.sources.stac.prospect import Prospect
from sen12builder.sources.stac.search import find_prospect
from sen12builder.sources.stac.series import Series, SeriesReader
from sen12builder.sources.stac.source import StacSource
from sen12builder.storage.location import Location, explained
from sen12builder.store.layers import AXES
from sen12builder.store.manifest import KEY, Manifest, find_manifest
from sen12builder.store.record import Record
from sen12builder.store.salvage import Wreck
from sen12builder.store.state import SiteState
from sen12builder.store.unbuilt import SHORTFALLS, Unbuilt, remove_notes
from sen12builder.support import runtime
from sen12builder.support.quota import Quota
from sen12builder.support.version import __version__
from sen12builder.support.wording import call, counted

# More than this is a fault of the provider's day, not of a few files.
MAX_SHARE_LOST = 0.2
# Another run may change the same site in the meantime.
ATTEMPTS = 3


@dataclass(frozen=True)
class BuildJob:
    """What all the sites of a build share. `stored_ids` are those among them that had pixels when it began."""

    source: StacSource
    location: Location
    export: ExportJob | None = None
    stored_ids: frozenset[str] = frozenset()
    software: str = __version__


@dataclass(frozen=True)
class Outcome:
    """How a site ended, if it did not fail."""

    status: Literal["built", "updated", "unchanged", "empty", "removed"]
    detail: str = ""
    frames_lost: int = 0

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}" if self.detail else self.status


async def update_site(job: BuildJob, search: SiteSearch, quota: Quota) -> Outcome:
    """Give a site all that it lacks, or note that it is empty. Doing it twice, even at once, gives the same site."""
    with explained(job.location):
        outcome = await _update_amid_others(job, search, quota)
        if outcome.status not in ("empty", "removed"):
            await asyncio.to_thread(remove_notes, job.location, search.id, *SHORTFALLS)
        if job.export and outcome.status in ("built", "updated"):
            await export_site(job.export, ExportTask(search.id), quota)
        return outcome


async def _update_amid_others(job: BuildJob, search: SiteSearch, quota: Quota) -> Outcome:
    for _ in range(ATTEMPTS - 1):
        with suppress(ChangedError):
            return await _update(job, search, quota)
    return await _update(job, search, quota)


async def _update(job: BuildJob, search: SiteSearch, quota: Quota) -> Outcome:
    source = job.source
    manifest = await asyncio.to_thread(_current_manifest, job)
    history = await asyncio.to_thread(History.read, job.location, manifest, search.id)
    if search.id in job.stored_ids and not (history.stored or history.wreck):
        return Outcome("removed", "it was taken out while this build ran")
    site = search.site
    if history.stored:
        site = _as_stored(site, history.stored.site, job.location)
        if site == history.stored.site and history.state.is_complete(source.recipe) and not source.refresh:
            return Outcome("unchanged")

    providers = source.providers(quota)
    prospect = await find_prospect(source, search, providers, history)
    reader = _reader(providers, search, quota)
    with ExitStack() as stack:
        opening = assembling(job.location, site, source.recipe, source.masker, history.stored)
        assembler = await runtime.uninterrupted(stack.enter_context, opening)
        frames = SeriesReader(source, reader, assembler, prospect, history.wreck)
        series = await frames.read()
        if series.plan is None:
            return await asyncio.to_thread(_note_empty, job, site, series.usable, history)
        if history.wreck and not source.refresh:
            _require_all_restored(history.wreck, series.plan)
        _require_few_lost(series.plan, series.usable)
        await frames.revisit(series.plan)
        if history.wreck:
            await runtime.compute(assembler.writer.add_all_static, history.wreck.intact_layers(manifest.layers))
        record = await runtime.compute(_finish, assembler, series, prospect, history)
        await runtime.uninterrupted(_publish, job, assembler, record, history)
    return _outcome(site, series.plan, history, len(series.usable.lost))


def _reader(providers: Mapping[str, Provider], search: SiteSearch, quota: Quota) -> Reader:
    """A site shares tiles with its neighbours, and a small one with its own context."""
    margin = context_margin(search.site.grid.width)
    if search.shared is None and not margin:
        return Reader(providers)
    return Reader(providers, quota.cache(Neighbourhood), (search.shared or search.site.grid).padded(margin))


def _as_stored(wanted: Site, stored: Site, location: Location) -> Site:
    """A stored site takes over new properties, but keeps its place and its split."""
    if wanted.grid != stored.grid:
        raise Sen12Error(
            f"Another build has stored {whereabouts(stored.grid)} under this id, and here it is "
            f"{whereabouts(wanted.grid)}. Give this place another name, or run: {call('remove', location, stored.id)}"
        )
    return replace(wanted, split=stored.split)


def _require_all_restored(wreck: Wreck, plan: Plan) -> None:
    """What is left of a damaged frame may be all that there is of it."""
    missing = 0
    for axis, overpasses in zip(AXES, (plan.optical, plan.radar), strict=True):
        missing += wreck.frames_not_among(axis, {overpass.seconds for overpass in overpasses})
    if missing:
        raise Sen12Error(
            f"{counted(missing, 'damaged frame')} cannot be fetched or dated, so the site stays as it is. "
            "Try later, or give `refresh=True` to restore what can be had and give up the rest."
        )


def _require_few_lost(plan: Plan, usable: Candidates) -> None:
    lost = usable.lost
    total = len(plan.optical) + len(plan.radar) + len(lost)
    if len(lost) > MAX_SHARE_LOST * total:
        raise Sen12Error(
            f"{len(lost)} of its {total} frames were lost, which is over a fifth; the first: {lost[0].detail}. "
            "Run the same command again later."
        )


def _finish(assembler: SiteAssembler, series: Series, prospect: Prospect, history: History) -> Record:
    plan = series.plan
    assert plan is not None
    stored_keys = frozenset(overpass.key for overpass in (*plan.optical, *plan.radar))
    found = replace(prospect.found, main_orbit=plan.main_orbit, kept=stored_keys)
    return assembler.finish(
        plan.timeline(series.slots),
        SiteState(found.searched, len(series.usable.lost)),
        left_out=[entry.to_json() for entry in sorted(series.usable.left_out)],
        sources=freeze(assembler.writer.site, found),
        replaced_times={axis: history.times(axis) for axis in AXES} if history.wreck else None,
    )


def _publish(job: BuildJob, assembler: SiteAssembler, record: Record, history: History) -> None:
    _current_manifest(job)
    assembler.writer.publish(record, replacing=history.wreck.record.digest if history.wreck else None)


def _outcome(site: Site, plan: Plan, history: History, frames_lost: int) -> Outcome:
    if history.stored is None:
        return Outcome("built", f"{len(plan.optical)} optical, {len(plan.radar)} radar", frames_lost)
    dates = len(plan.optical) - len(history.frames["time"])
    passes = len(plan.radar) - len(history.frames["s1_time"])
    if dates or passes:
        return Outcome("updated", f"{dates} more optical, {passes} more radar", frames_lost)
    if site != history.stored.site:
        return Outcome("updated", "new properties", frames_lost)
    return Outcome("unchanged", "nothing new could be read" if frames_lost else "nothing new", frames_lost)


def _note_empty(job: BuildJob, site: Site, usable: Candidates, history: History) -> Outcome:
    """A wrong address or profile also leaves nothing, and must not be recorded as a place without data."""
    if lost := usable.lost:
        raise Sen12Error(f"{counted(len(lost), 'frame')} lost, and no pair is left; the first: {lost[0].detail}.")
    if usable.misread and not (usable.optical and usable.radar):
        raise Sen12Error(f"No item is usable; {usable.misread[0]}. Check the catalog's profile.")
    reason = why_empty(usable, job.source.recipe)
    if history.wreck:
        raise Sen12Error(f"It cannot be restored now: {reason}. Run the same command again later.")
    Unbuilt(site, reason, [entry.to_json() for entry in usable.left_out]).save(job.location, "empty")
    remove_notes(job.location, site.id, "failed")
    return Outcome("empty", reason)


def _current_manifest(job: BuildJob) -> Manifest:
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
            f"{mask_version!r}. Run the build again. If this stays, give all workers the same packages."
        )
    return manifest
