"""The one loop over sites on Dask, which every command that works site by site goes through."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from sen12builder.cluster.connecting import connected
from sen12builder.cluster.scheduling import Dispatcher
from sen12builder.cluster.tasks import Failure, J, R, T, Work
from sen12builder.errors import Sen12Error
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota
from sen12builder.support.wording import counted

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def map_sites(
    work: Work[J, T, R],
    job: J,
    groups: Sequence[Sequence[T]],
    *,
    client: "Client",
    progress: Progress,
    verb: str,
    noun: str = "site",
    quota: Quota | None = None,
    max_at_once: int | None = None,
    line_for_each: bool = True,
) -> Iterator[Iterator[tuple[T, R | Failure]]]:
    """Run `work` for every task, and give each with its result as it finishes. Leaving the block stops the rest.

    The tasks of a group are neighbours, which go to one worker. A result is shown as its `str`.
    """
    results = Dispatcher(client, work, groups, quota or Quota(), max_at_once).results(job, progress)

    def shown() -> Iterator[tuple[T, R | Failure]]:
        for task, result in results:
            line = f"{task.id}: {result or 'done'}"
            progress.advance(line, important=isinstance(result, Failure), rarely=not line_for_each)
            yield task, result

    with closing(results), progress.counting(verb, sum(map(len, groups)), f"{noun}s"):
        yield shown()


def for_each_site(
    work: Work[J, T, None],
    job: J,
    tasks: Sequence[T],
    *,
    client: "Client | None",
    scheduler: str | None,
    progress: Progress,
    verb: str,
    noun: str = "site",
) -> None:
    """`map_sites` for work that gives no result. If a site fails, it raises after the others that can work."""
    if not tasks:
        return
    groups = [[task] for task in tasks]
    with (
        connected(client, scheduler) as client,
        map_sites(work, job, groups, client=client, progress=progress, verb=verb, noun=noun) as results,
    ):
        failures = []
        for _, result in results:
            if isinstance(result, Failure):
                failures.append(result)
                if result.fatal:
                    raise Sen12Error(f"{verb} stopped; run it again once this is mended: {result.reason}")
    if failures:
        failed = counted(len(failures), noun)
        raise Sen12Error(f"{verb} failed for {failed}; run it again once this is mended: {failures[0].reason}")
