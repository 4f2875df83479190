"""`build`: from a request to a dataset."""

import itertools
import os
import shutil
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sen12builder.errors import InputError, RefusedError, Sen12Error, StorageError
from sen12builder.pipeline.job import Job, Outcome, Task
from sen12builder.pipeline.request import Request, resolve
from sen12builder.pipeline.update import build_site
from sen12builder.sources.stac.estimates import Estimate, quick_estimate
from sen12builder.sources.stac.search import find_candidates, tasks_by_neighbourhood
from sen12builder.storage.location import Folder, Location, explained, sweep
from sen12builder.store.card import write_card
from sen12builder.store.dataset import Dataset
from sen12builder.store.index import refresh
from sen12builder.store.manifest import KEY, read_manifest
from sen12builder.store.unbuilt import Unbuilt, noted
from sen12builder.support import runtime
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota
from sen12builder.support.wording import amount, counted

if TYPE_CHECKING:
    from distributed import Client

ASK_ABOVE_BYTES = 20e9
# This many sites in a row that a provider serves nothing mean that it is down.
OUTAGES_TO_STOP = 3
INDEX_EVERY_S = 120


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
        others = {"with no acquisitions": self.empty, "done before": self.skipped, "failed": len(self.failed)}
        tally = "".join(f", {number:,} {what}" for what, number in others.items() if number)
        lines = [f"{self.out}: {counted(self.built, 'site')} built{tally}."]
        if self.frames_lost:
            lines.append(f"{counted(self.frames_lost, 'frame')} dropped, because a file is gone or corrupt.")
        if self.stopped:
            lines.append(f"Stopped early: {self.stopped}")
        if not self.ok:
            lines.append("Run the same command again to build what is missing.")
        return "\n".join(lines)


def build(
    regions: Any = None,
    out: str | os.PathLike[str] | None = None,
    *,
    client: "Client | None" = None,
    quiet: bool = False,
    confirm: Callable[[Estimate], None] | None = None,
    **settings: Any,
) -> Summary:
    """Build the sites of `regions` that the dataset at `out` does not have yet.

    `regions` is a vector file, `"world"` or a GeoDataFrame. `settings` are the options of
    `sen12builder build` with underscores, such as `start="2023-01-01"` or `masker="scl"`; `masker` may also
    be a `masks.Detector`. Without a Dask `client`, it runs on this machine's cores. `confirm` is called
    before a download of over 20 GB, and may raise to stop it.

    Bad input raises `InputError`. A site that fails raises nothing: look at the summary's `ok`.
    """
    progress = Progress(quiet=quiet)
    request = resolve(regions, settings | {"out": out}, progress)
    job, (shard, shards) = request.job, request.options.part
    own = [site for site in request.sites if zlib.crc32(_neighbourhood(site.grid)) % shards == shard]
    todo, failed = [site for site in own if site.id not in request.done], set(noted(job.location, "failed"))
    # Those that failed before go last, so that they cannot stop the others again.
    groups = [
        group
        for again in (False, True)
        for group in tasks_by_neighbourhood([s for s in todo if (s.id in failed) == again])
    ]
    summary = Summary(str(job.location), skipped=len(own) - sum(map(len, groups)))
    if settled_empty := sum(request.done.get(site.id) == "empty" for site in own):
        progress.note(f"{counted(settled_empty, 'site')} had no acquisitions before; sen12builder info says why.")
    quota = Quota(parts=shards)
    if groups:
        estimate = quick_estimate(job, groups)
        progress.note(str(estimate))
        _require_room(job, estimate)
        if confirm and estimate.download > ASK_ABOVE_BYTES and not request.options.yes:
            confirm(estimate)
        try_catalogs(job, groups[0][0], quota)
        _run(request, groups, quota, client, progress, summary)
    if groups or not request.is_new:
        _finish(request, client, summary, progress)
    return summary


def try_catalogs(job: Job, task: Task, quota: Quota) -> None:
    """Search for one site, so that a wrong catalog is reported before there is a dataset."""
    try:
        runtime.wait(find_candidates(job, task, job.providers(quota)))
    except RefusedError as error:
        raise InputError(
            f"The catalog cannot be searched: {str(error).rstrip('.')}. Check --catalog and the network."
        ) from None


def _neighbourhood(grid: Any) -> bytes:
    """Sites within about 20 km go to one shard, where they share source tiles."""
    return f"{grid.epsg} {grid.left // 20_480:.0f} {grid.top // 20_480:.0f}".encode()


def _require_room(job: Job, estimate: Estimate) -> None:
    if isinstance(job.location, Folder):
        root = job.location.root
        free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
        if estimate.stored * (2 if job.export_to else 1) > free:
            raise InputError(
                f"{job.location} has {amount(free)} free, too little for these sites. "
                "Give --sites N or --limit N to build fewer, or another --out."
            )


def _run(
    request: Request,
    groups: Sequence[Sequence[Task]],
    quota: Quota,
    given: "Client | None",
    progress: Progress,
    summary: Summary,
) -> None:
    from sen12builder.cluster.connecting import connected, require_same_version
    from sen12builder.cluster.scheduling import run_tasks

    job, outages = request.job, 0
    with connected(given, request.options.scheduler) as client, explained(job.location):
        require_same_version(client)
        _begin(request, client)
        results = run_tasks(client, build_site, job, groups, quota, progress, job.max_sites_at_once // quota.parts or 1)
        index_due = time.monotonic() + INDEX_EVERY_S
        with closing(results), progress.counting("Building", sum(map(len, groups))):
            for task, result in results:
                outcome = Outcome(task.id, "failed", repr(result)) if isinstance(result, Exception) else result
                _count(outcome, task, job, summary, progress)
                outages = outages + 1 if outcome.outage else 0
                if outcome.fatal or outages == OUTAGES_TO_STOP:
                    summary.stopped = outcome.detail if outcome.fatal else "the provider fails site after site."
                    break
                if (now := time.monotonic()) > index_due:
                    refresh(job.location)
                    index_due = time.monotonic() + max(INDEX_EVERY_S, 50 * (time.monotonic() - now))


def _begin(request: Request, client: "Client") -> None:
    """Create the dataset, unless the workers cannot see it."""
    location = request.job.location
    created = request.is_new and request.manifest.save(location, replace=False)
    if request.is_new and not created and read_manifest(location) != request.manifest:
        raise InputError(f"Another build has just begun {location} with other regions or settings. Run this again.")
    sweep(location)
    if not created:
        refresh(location)
    for worker, answer in client.run(_why_unreachable, location).items():
        if answer:
            if created:
                location.remove(KEY)
            raise InputError(
                f"The worker at {worker} cannot reach the output ({answer}) "
                "Give an --out on a shared file system or in a bucket, and the workers its credentials."
            )
    if request.job.export_to:
        from sen12builder.export.command import claim
        from sen12builder.export.worker import Export

        claim(Export(location, request.job.export_to, request.job.recipe.bands))


def _why_unreachable(location: Location) -> str | None:
    try:
        read_manifest(location)
    except Sen12Error as error:
        return str(error)
    return None


def _count(outcome: Outcome, task: Task, job: Job, summary: Summary, progress: Progress) -> None:
    summary.built += outcome.status == "built"
    summary.empty += outcome.status == "empty"
    summary.frames_lost += outcome.dropped
    if outcome.status == "failed":
        summary.failed[outcome.site] = outcome.detail
        with suppress(OSError, StorageError):
            Unbuilt(task.site, outcome.detail).save(job.location, "failed")
    words = itertools.compress((outcome.site, outcome.status, outcome.detail), (1, 1, outcome.detail))
    progress.advance(": ".join(words), important=outcome.status == "failed")


def _finish(request: Request, client: "Client | None", summary: Summary, progress: Progress) -> None:
    """Bring the indexes, the card and any GeoTIFFs up to date with the sites."""
    location, export_to = request.job.location, request.job.export_to
    try:
        with explained(location):
            refresh(location)
            write_card(dataset := Dataset(str(location)))
    except (InputError, StorageError) as error:
        summary.stopped = summary.stopped or str(error)
        return
    # The parts of a job array would each export what the others are still exporting.
    if export_to and len(dataset) and (request.options.part[1] == 1 or not summary.built):
        from sen12builder.export import export

        export(str(location), str(export_to), client=client, scheduler=request.options.scheduler, quiet=True)
        progress.note(f"The GeoTIFFs of {counted(len(dataset), 'site')} are in {export_to}.")
