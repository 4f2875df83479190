"""`build`: from a request to a dataset."""

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from sen12builder.cluster.connecting import connected
from sen12builder.cluster.mapping import map_sites
from sen12builder.cluster.tasks import Failure
from sen12builder.errors import InputError, Sen12Error, StorageError
from sen12builder.export import export
from sen12builder.export.job import ExportJob
from sen12builder.pipeline.adding import Adding
from sen12builder.pipeline.options import BuildKeywords, PathLike, read_arguments
from sen12builder.pipeline.request import Request, resolve
from sen12builder.pipeline.summary import Summary
from sen12builder.pipeline.tidying import tidy
from sen12builder.pipeline.update import BuildJob, Outcome, update_site
from sen12builder.sites.regions import RegionsLike
from sen12builder.sites.site import Site
from sen12builder.sources.stac.estimates import Estimate, FramesADay, quick_estimate, revisits_among
from sen12builder.sources.stac.neighbours import SiteSearch, neighbourhoods, part_of
from sen12builder.sources.stac.search import try_catalogs
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, explained
from sen12builder.storage.scratch import sweep
from sen12builder.store import gaps
from sen12builder.store.index import refresh
from sen12builder.store.manifest import KEY, Manifest, read_manifest, update_manifest
from sen12builder.store.unbuilt import Unbuilt, save_plan
from sen12builder.support import runtime
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota
from sen12builder.support.wording import amount, counted

if TYPE_CHECKING:
    from distributed import Client

ASK_ABOVE_BYTES = 20e9
# This many sites in a row that a provider serves nothing mean that it is down.
OUTAGES_TO_STOP = 3
SITES_TO_TRY = 6
MAX_SMALL_SITE_PX = 512
INDEX_EVERY_S = 120
MAX_SHARE_OF_TIME_INDEXING = 0.02


def build(
    regions: RegionsLike | None = None,
    out: PathLike | None = None,
    *,
    client: "Client | None" = None,
    quiet: bool = False,
    confirm: Callable[[Estimate], None] | None = None,
    **settings: Unpack[BuildKeywords],
) -> Summary:
    """Bring the dataset at `out` towards what is asked: build new sites, and extend and heal those that it has.

    `regions` is a vector file, `"world"` or a GeoDataFrame, and may be left out once the dataset exists.
    `settings` are the options of `sen12builder build` with underscores, such as `start="2023-01-01"` or
    `masker="scl"`; `masker` may also be a `masks.Detector`. Without a Dask `client`, it runs on this machine's
    cores. `confirm` is called before a download of over 20 GB, and may raise to stop it.

    Bad input raises `InputError`. A site that fails raises nothing: look at the summary's `ok`.
    """
    progress = Progress(quiet=quiet)
    request = resolve(read_arguments(regions, out, settings), progress)
    return _Build(request, client, progress).run(confirm)


class _Build:
    """One run of `build`."""

    def __init__(self, request: Request, client: "Client | None", progress: Progress) -> None:
        self._request = request
        self._location = request.location
        self._client = client
        self._progress = progress
        self._part, self._parts = request.options.part
        self._quota = Quota(parts=self._parts)
        self._summary = Summary(str(request.location))
        self._outages_in_a_row = 0
        self._export = None
        if request.options.format == "geotiff":
            self._export = ExportJob(
                request.location, locate(f"{request.location}/geotiff"), request.source.recipe.bands
            )

    def run(self, confirm: Callable[[Estimate], None] | None) -> Summary:
        request = self._request
        own = [site for site in request.sites if part_of(site, self._parts) == self._part]
        todo = [site for site in own if request.needs_work(site)]
        self._summary.skipped = len(own) - len(todo)
        if todo:
            request.require_same_masks()
            # Dask is needed after the first searches, and pyarrow takes pandas for the indexes.
            runtime.import_meanwhile("distributed", "pandas")
            groups = self._in_groups(todo)
            days = {site.id: request.days_to_fetch(site) for site in todo}
            self._announce(quick_estimate(request.source, groups, days, self._revisits(groups)), confirm)
            are_small = all(site.grid.width <= MAX_SMALL_SITE_PX for site in todo)
            cluster = connected(self._client, request.options.scheduler, sites_per_core=2 if are_small else 1)
            with cluster as client, explained(self._location):
                self._begin(client)
                self._save_plan(todo)
                self._update_sites(groups, client)
        elif not request.is_new:
            with explained(self._location):
                request.excluded.save(self._location)
        if todo or not request.is_new:
            self._finish()
        return self._summary

    def _in_groups(self, sites: Sequence[Site]) -> list[list[SiteSearch]]:
        """Those that failed before go last, so that they cannot stop the others again."""
        failed = self._request.holdings.failed
        untried = [site for site in sites if site.id not in failed]
        tried = [site for site in sites if site.id in failed]
        return neighbourhoods(untried) + neighbourhoods(tried)

    def _revisits(self, groups: Sequence[Sequence[SiteSearch]]) -> FramesADay | None:
        """Those of the built sites, or else of the first few. Either way, the catalogs are tried."""
        request = self._request
        if request.holdings.frames_a_day:
            try_catalogs(request.source, groups[0][:1], self._quota, request.days_to_try)
            return request.holdings.frames_a_day
        first_sites = [group[0] for group in groups[:SITES_TO_TRY]]
        found = try_catalogs(request.source, first_sites, self._quota, request.days_to_try)
        return revisits_among(found, request.source.recipe)

    def _save_plan(self, todo: Sequence[Site]) -> None:
        """It replaces that of an earlier run which was stopped, unless this run only goes on with that."""
        if self._request.names_sites:
            unstored = [site for site in todo if site.id not in self._request.holdings.built]
            save_plan(self._location, f"{self._part}-of-{self._parts}", unstored)

    def _announce(self, estimate: Estimate, confirm: Callable[[Estimate], None] | None) -> None:
        self._progress.note(str(estimate))
        _require_room(self._location, 2 * estimate.stored if self._export else estimate.stored)
        if confirm and estimate.download > ASK_ABOVE_BYTES and not self._request.options.yes:
            confirm(estimate)

    def _begin(self, client: "Client") -> None:
        """Create the dataset or widen its period, unless the workers cannot see it."""
        location = self._location
        manifest = self._request.manifest
        created = self._request.is_new and manifest.save(location, replace=False)
        if self._request.is_new and not created and read_manifest(location) != manifest:
            raise InputError(f"Another build has just begun {location} with other regions or settings. Run this again.")
        for worker, fault in client.run(_why_unreachable, location).items():
            if fault:
                if created:
                    location.remove(KEY)
                raise InputError(
                    f"The worker at {worker} cannot reach the output ({fault}) "
                    "Give an `out` on a shared file system or in a bucket, and the workers its credentials."
                )
        sweep(location)
        self._request.excluded.save(location)
        if not created:
            update_manifest(location, self._with_period)
            refresh(location)
        if self._export:
            self._export.claim()

    def _with_period(self, current: Manifest) -> Manifest:
        """Another build may have begun or widened the dataset since this one began."""
        ours = self._request.source.recipe
        return current.covering([ours.start, ours.end])

    def _update_sites(self, groups: Sequence[Sequence[SiteSearch]], client: "Client") -> None:
        source = self._request.source
        stored = self._request.holdings.stored
        stored_ids = frozenset(search.id for group in groups for search in group if search.id in stored)
        index_due = time.monotonic() + INDEX_EVERY_S
        with map_sites(
            update_site,
            BuildJob(source, self._location, self._export, stored_ids),
            groups,
            client=client,
            progress=self._progress,
            verb="Building",
            quota=self._quota,
            max_at_once=max(source.max_sites_at_once // self._parts, 1),
        ) as results:
            for search, result in results:
                if isinstance(result, Failure):
                    self._count_failure(search.site, result)
                else:
                    self._count(search.site, result)
                if self._summary.stopped:
                    break
                if time.monotonic() > index_due:
                    index_due = _refresh_indexes(self._location)

    def _count(self, site: Site, outcome: Outcome) -> None:
        summary = self._summary
        self._outages_in_a_row = 0
        summary.frames_lost += outcome.frames_lost
        if outcome.status == "empty":
            summary.empty += 1
        elif outcome.status == "removed":
            return
        elif site.id not in self._request.holdings.built:
            # Also if a worker died just after publishing it, and the next found nothing left to do.
            summary.built += 1
        elif outcome.status == "unchanged":
            summary.skipped += 1
        else:
            summary.updated += 1

    def _count_failure(self, site: Site, failure: Failure) -> None:
        self._summary.failed[site.id] = failure.reason
        with suppress(OSError, StorageError):
            Unbuilt(site, failure.reason).save(self._location, "failed")
        self._outages_in_a_row = self._outages_in_a_row + 1 if failure.outage else 0
        if failure.fatal:
            self._summary.stopped = failure.reason
        elif self._outages_in_a_row == OUTAGES_TO_STOP:
            self._summary.stopped = "the provider fails site after site."

    def _add_layers(self) -> None:
        """Those that were asked for, and those that the dataset has and its new sites or dates lack."""
        options = self._request.options
        profiles = list(self._request.source.profiles.values())
        adding = Adding(
            self._location, profiles, self._progress, self._client, options.scheduler, options.requester_pays
        )
        for added in adding.complete(options.layers, lambda site: part_of(site, self._parts) == self._part):
            self._progress.note(str(added))
            for site, reason in added.failed.items():
                self._summary.failed.setdefault(site, f"The layer {added.layer}: {reason}")

    def _finish(self) -> None:
        """Bring the indexes, the card and any GeoTIFFs up to date with the sites."""
        try:
            with explained(self._location):
                if not self._summary.stopped:
                    self._save_plan([])
                    self._add_layers()
                dataset, figures = tidy(self._location)
        except (InputError, StorageError) as error:
            self._summary.stopped = self._summary.stopped or str(error)
            return
        self._summary.gaps = {key: figures[key] for key in gaps.LABELS}
        # What the other parts of a job array have found counts too.
        asked_for = self._request.sites[: self._request.asked_count]
        all_empty = bool(asked_for) and all(site.id in figures["empty"] for site in asked_for)
        self._summary.found_nothing = all_empty and not self._summary.updated
        # The parts of a job array would each export what the others are still exporting.
        others_may_run = self._parts > 1 and (self._summary.built or self._summary.updated)
        if self._export and len(dataset) and not others_may_run:
            out = str(self._export.out)
            export(dataset, out, client=self._client, scheduler=self._request.options.scheduler, quiet=True)
            self._progress.note(f"The GeoTIFFs of {counted(len(dataset), 'site')} are in {out}.")


def _require_room(location: Location, needed: float) -> None:
    if not location.is_local:
        return
    root = Path(str(location))
    free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
    if needed > free:
        raise InputError(
            f"{location} has {amount(free)} free, too little for these sites. "
            "Give `sites=N` or `limit=N` to build fewer, or another `out`."
        )


def _why_unreachable(location: Location) -> str | None:
    try:
        read_manifest(location)
    except Sen12Error as error:
        return str(error)
    return None


def _refresh_indexes(location: Location) -> float:
    """Returns when that is due again."""
    began = time.monotonic()
    refresh(location)
    now = time.monotonic()
    return now + max(INDEX_EVERY_S, (now - began) / MAX_SHARE_OF_TIME_INDEXING)
