"""One site's task on a worker, and what comes back if it fails."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from sen12builder.errors import NetworkError, RefusedError, Sen12Error, StorageError, UnavailableError
from sen12builder.support import runtime
from sen12builder.support.quota import Quota, free_caches


class SiteTask(Protocol):
    """What a worker is told of one site. It is small: no pixel passes through Dask."""

    @property
    def id(self) -> str:
        """The site's id."""


J = TypeVar("J")
T = TypeVar("T", bound=SiteTask)
R = TypeVar("R")
Work: TypeAlias = Callable[[J, T, Quota], Awaitable[R]]
"""A coroutine of what all sites share, one site's task, and its quota."""

_quota_of: dict["asyncio.Task[Any]", Quota] = {}


@dataclass(frozen=True)
class Failure:
    """Why a site's work failed. It holds text only, because an exception's causes may quote a token.

    In an `outage`, a provider served the site nothing of some kind. A `fatal` fault would meet every site.
    """

    reason: str
    outage: bool = False
    fatal: bool = False

    @classmethod
    def of(cls, error: Exception) -> Self:
        """The failure that an exception stands for."""
        if not isinstance(error, Sen12Error):
            return cls(repr(error))
        if not isinstance(error, RefusedError):
            return cls(str(error), fatal=isinstance(error, StorageError))
        reason = f"{str(error).rstrip('.')}."
        if isinstance(error, UnavailableError):
            reason += " Run the same command again later."
        return cls(reason, outage=error.outage, fatal=isinstance(error, NetworkError))

    def __str__(self) -> str:
        return f"failed: {self.reason}"


class Sealed:
    """Keeps Dask from looking through a value for tasks, and from taking it apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def unchanged(sealed: Sealed) -> Sealed:
    """As the result of this task, a value is sent once, and made again if its worker dies."""
    return sealed


def run_task(work: Work[J, T, R], job: Sealed, task: Sealed, quota: Quota) -> R | Failure:
    """Run a site's coroutine on the worker's event loop."""
    from distributed import get_worker

    async def stoppable() -> R:
        current = asyncio.current_task()
        assert current is not None
        taken = {other.lane for other in _quota_of.values() if other.run == quota.run}
        free_lane = min(set(range(len(taken) + 1)) - taken)
        _quota_of[current] = replace(quota, lane=free_lane)
        try:
            return await work(job.value, task.value, _quota_of[current])
        finally:
            del _quota_of[current]

    runtime.start(get_worker().state.nthreads)
    try:
        return runtime.wait(stoppable())
    except Sen12Error as error:
        return Failure.of(error)


def end_run(run: str) -> None:
    """Stop what a worker still does for a run. Dask cannot stop a task that has begun, but these are coroutines."""
    for task, quota in list(_quota_of.items()):
        if quota.run == run:
            task.get_loop().call_soon_threadsafe(task.cancel)
    free_caches(run)
