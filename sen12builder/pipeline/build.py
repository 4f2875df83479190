"""`build`: from a request to a dataset."""

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from sen12builder.cluster.connecting import connected
from sen12builder.cluster.mapping import map_sites
from sen12builder.cluster.tasks import Failure
from sen12builder.errors import InputError, Sen12Error, StorageError
from sen12builder.export import export
from sen12builder.export.job import ExportJob
from sen12builder.pipeline.options import BuildKeywords, PathLike, read_arguments
from sen12builder.pipeline.request import Request, resolve
from sen12builder.pipeline.update import BuildJob, Outcome, update_site
from sen12builder.sites.regions import RegionsLike
from sen12builder.sites.site import Site
from sen12builder.sources.stac.estimates import Estimate, quick_estimate
from sen12builder.sources.stac.neighbours import SiteSearch, neighbourhoods, part_of
from sen12builder.sources.stac.search import try_catalogs
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, explained
from sen12builder.storage.scratch import sweep
from sen12builder.store.card import write_card
from sen12builder.store.dataset import Dataset
from sen12builder.store.index import refresh
from sen12builder.store.manifest import KEY, read_manifest
from sen12builder.store.unbuilt import Unbuilt, noted
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota
from sen12builder.support.wording import amount, counted, tally

if TYPE_CHECKING:
    from distributed import Client

ASK_ABOVE_BYTES = 20e9
# This many sites in a row that a provider serves nothing mean that it is down.
OUTAGES_TO_STOP = 3
INDEX_EVERY_S = 120
MAX_SHARE_OF_TIME_INDEXING = 0.02


@dataclass
class Summary:
    """What a build did. `failed` maps a site to why, and `stopped` says why it ended early, if it did."""

    out: str
    built: int = 0
    empty: int = 0
    skipped: int = 0
    frames_lost: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    stopped: str | None = None

    @property
    def ok(self) -> bool:
        """Whether every site is settled."""
        return not self.failed and not self.stopped

    def __str__(self) -> str:
        counts = f"{counted(self.built, 'site')} built"
        if others := tally(
            {"with no acquisitions": self.empty, "done before": self.skipped, "failed": len(self.failed)}
        ):
            counts += f", {others}"
        lines = [f"{self.out}: {counts}."]
        if self.frames_lost:
            lines.append(f"{counted(self.frames_lost, 'frame')} dropped, because a file is gone or corrupt.")
        if self.stopped:
            lines.append(f"Stopped early: {self.stopped}")
        if not self.ok:
            lines.append("Run the same command again to build what is missing.")
        return "\n".join(lines)


def build(
    regions: RegionsLike | None = None,
    out: PathLike | None = None,
    *,
    client: "Client | None" = None,
    quiet: bool = False,
    confirm: Callable[[Estimate], None] | None = None,
    **settings: Unpack[BuildKeywords],
) -> Summary:
    """Build the sites of `regions` that the dataset at `out` does not have yet.

    `regions` is a vector file, `"world"` or a GeoDataFrame. `settings` are the options of
    `sen12builder build` with underscores, such as `start="2023-01-01"` or `masker="scl"`; `masker` may also
    be a `masks.Detector`. Without a Dask `client`, it runs on this machine's cores. `confirm` is called
    before a download of over 20 GB, and may raise to stop it.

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
        groups = self._groups_to_build()
        if groups:
            self._announce(quick_estimate(self._request.source, groups), confirm)
            try_catalogs(self._request.source, groups[0][0], self._quota)
            with connected(self._client, self._request.options.scheduler) as client, explained(self._location):
                self._begin(client)
                self._update_sites(groups, client)
        if groups or not self._request.is_new:
            self._finish()
        return self._summary

    def _groups_to_build(self) -> list[list[SiteSearch]]:
        settled = self._request.settled
        own = [site for site in self._request.sites if part_of(site, self._parts) == self._part]
        todo = [site for site in own if site.id not in settled]
        self._summary.skipped = len(own) - len(todo)
        if empty := sum(site.id in settled.empty and site.id not in settled.built for site in own):
            self._progress.note(f"{counted(empty, 'site')} had no acquisitions before; sen12builder info says why.")
        # Those that failed before go last, so that they cannot stop the others again.
        failed = set(noted(self._location, "failed"))
        untried = [site for site in todo if site.id not in failed]
        tried = [site for site in todo if site.id in failed]
        return neighbourhoods(untried) + neighbourhoods(tried)

    def _announce(self, estimate: Estimate, confirm: Callable[[Estimate], None] | None) -> None:
        self._progress.note(str(estimate))
        _require_room(self._location, 2 * estimate.stored if self._export else estimate.stored)
        if confirm and estimate.download > ASK_ABOVE_BYTES and not self._request.options.yes:
            confirm(estimate)

    def _begin(self, client: "Client") -> None:
        """Create the dataset, unless the workers cannot see it."""
        location = self._location
        manifest = self._request.manifest
        created = self._request.is_new and manifest.save(location, replace=False)
        if self._request.is_new and not created and read_manifest(location) != manifest:
            raise InputError(f"Another build has just begun {location} with other regions or settings. Run this again.")
        sweep(location)
        if not created:
            refresh(location)
        for worker, fault in client.run(_why_unreachable, location).items():
            if fault:
                if created:
                    location.remove(KEY)
                raise InputError(
                    f"The worker at {worker} cannot reach the output ({fault}) "
                    "Give an `out` on a shared file system or in a bucket, and the workers its credentials."
                )
        if self._export:
            self._export.claim()

    def _update_sites(self, groups: Sequence[Sequence[SiteSearch]], client: "Client") -> None:
        source = self._request.source
        index_due = time.monotonic() + INDEX_EVERY_S
        with map_sites(
            update_site,
            BuildJob(source, self._location, self._export),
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
                    self._count(result)
                if self._summary.stopped:
                    break
                if time.monotonic() > index_due:
                    index_due = _refresh_indexes(self._location)

    def _count(self, outcome: Outcome) -> None:
        self._outages_in_a_row = 0
        self._summary.frames_lost += outcome.frames_lost
        if outcome.status == "built":
            self._summary.built += 1
        else:
            self._summary.empty += 1

    def _count_failure(self, site: Site, failure: Failure) -> None:
        self._summary.failed[site.id] = failure.reason
        with suppress(OSError, StorageError):
            Unbuilt(site, failure.reason).save(self._location, "failed")
        self._outages_in_a_row = self._outages_in_a_row + 1 if failure.outage else 0
        if failure.fatal:
            self._summary.stopped = failure.reason
        elif self._outages_in_a_row == OUTAGES_TO_STOP:
            self._summary.stopped = "the provider fails site after site."

    def _finish(self) -> None:
        """Bring the indexes, the card and any GeoTIFFs up to date with the sites."""
        try:
            with explained(self._location):
                refresh(self._location)
                dataset = Dataset(str(self._location))
                write_card(dataset)
        except (InputError, StorageError) as error:
            self._summary.stopped = self._summary.stopped or str(error)
            return
        # The parts of a job array would each export what the others are still exporting.
        others_may_run = self._parts > 1 and self._summary.built > 0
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
