"""Does one thing to each of many stored sites, on Dask."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

from sen12builder.errors import Sen12Error
from sen12builder.support.progress import Progress
from sen12builder.support.wording import counted

if TYPE_CHECKING:
    from distributed import Client

J = TypeVar("J")
T = TypeVar("T")


def for_each_site(
    work: Callable[[J, T, Any], Awaitable[None]],
    job: J,
    tasks: Mapping[str, T],
    verb: str,
    client: "Client | None",
    scheduler: str | None,
    progress: Progress,
) -> None:
    """Run `work` for each site's task. If any fails, the rest go on, and then it raises."""
    if not tasks:
        return
    from sen12builder.cluster.connecting import connected, require_same_version
    from sen12builder.cluster.scheduling import run_tasks
    from sen12builder.support.quota import Quota

    site_of, failures = {id(task): site for site, task in tasks.items()}, []
    with connected(client, scheduler) as client:
        require_same_version(client)
        results = run_tasks(client, work, job, [[task] for task in tasks.values()], Quota(), progress)
        with closing(results), progress.counting(verb, len(tasks)):
            for task, error in results:
                failures += [error] if error else []
                progress.advance(f"{site_of[id(task)]}: {error or 'done'}", important=bool(error))
    if failures:
        raise Sen12Error(
            f"{verb} failed for {counted(len(failures), 'site')}; run it again once this is mended: {failures[0]}"
        )
