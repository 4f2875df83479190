"""Runs one coroutine for each site on a Dask cluster, a bounded number at a time."""

import asyncio
import logging
import queue
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Generator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, Generic, TypeVar

from distributed import Client, Future, get_worker

from sen12builder.errors import Sen12Error
from sen12builder.support import runtime
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota, free_caches

J = TypeVar("J")
T = TypeVar("T")
R = TypeVar("R")

ROSTER_EVERY_S = 2.0
_running: dict["asyncio.Task[Any]", str] = {}


def run_tasks(
    client: Client,
    work: Callable[[J, T, Quota], Awaitable[R]],
    job: J,
    groups: Sequence[Sequence[T]],
    quota: Quota,
    progress: Progress,
    max_at_once: int | None = None,
) -> Generator[tuple[T, R | Exception], None, None]:
    """Yield each task with its result, or with what it raised, as they finish.

    The tasks of a group go to one worker while others have work, so that they share its caches. The
    shares of the tasks in flight never add up to more than `share`. Leaving early stops them all.
    """
    # As the result of a task, the job is sent once, and made again if its worker dies.
    sent_job = client.submit(_opened, _Sealed(job), pure=False)
    lanes, finished = _Lanes(groups), queue.SimpleQueue[Future[Any]]()
    flying: dict[Future[Any], tuple[T, str, Fraction]] = {}
    roster = _Roster(client, progress)
    busy, load = Counter[str](), Fraction()
    try:
        while lanes or flying:
            threads = roster.threads()
            window = min(sum(threads.values()), max_at_once or 1 << 30)
            for worker in _free_slots(threads, busy):
                if not lanes or load + Fraction(1, window) > 1:
                    break
                task, part = lanes.take(worker), quota.divided(window)
                future = client.submit(
                    _on_worker, work, sent_job, _Sealed(task), part,
                    pure=False, workers=[worker], allow_other_workers=True,
                )  # fmt: skip
                future.add_done_callback(finished.put)
                flying[future] = task, worker, Fraction(1, window)
                busy[worker] += 1
                load += Fraction(1, window)
            with suppress(queue.Empty):
                future = finished.get(timeout=ROSTER_EVERY_S if flying else 0.1)
                task, worker, fraction = flying.pop(future)
                busy[worker] -= 1
                load -= fraction
                yield task, _result(future)
    except (OSError, RuntimeError) as error:
        raise Sen12Error(f"The Dask scheduler was lost ({error}). Start it, and run the same command again.") from None
    finally:
        with suppress(Exception):
            client.cancel(list(flying))
            client.run(_stop, quota.run, on_error="ignore", callback_timeout=5)


def _result(future: Future[Any]) -> Any:
    try:
        return future.result()
    except Exception as error:
        logging.getLogger(__name__).debug("A task raised", exc_info=error)
        return error


def _free_slots(threads: dict[str, int], busy: Counter[str]) -> list[str]:
    slots = [(rank, worker) for worker, count in threads.items() for rank in range(busy[worker], count)]
    return [worker for _, worker in sorted(slots)]


class _Sealed:
    """Keeps Dask from looking through a value for tasks, and from taking it apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _opened(sealed: _Sealed) -> _Sealed:
    return sealed


class _Roster:
    """The workers and their threads, asked for anew now and then, because clusters grow and shrink."""

    def __init__(self, client: Client, progress: Progress) -> None:
        self._client, self._progress = client, progress
        self._threads: dict[str, int] = {}
        self._asked_at, self._empty_since = 0.0, time.monotonic()

    def threads(self) -> dict[str, int]:
        now = time.monotonic()
        if not self._threads or now - self._asked_at > ROSTER_EVERY_S:
            self._threads, self._asked_at = self._client.nthreads(), now
        if self._threads:
            self._empty_since = now
        elif now - self._empty_since > 5:
            self._progress.note("Waiting for Dask workers.")
            self._empty_since = now + 300
        return self._threads


class _Lanes(Generic[T]):
    """Each worker goes through a group of its own. At the end, an idle one takes half of the longest."""

    def __init__(self, groups: Sequence[Sequence[T]]) -> None:
        self._waiting = deque(group for group in groups if group)
        self._lanes: dict[str, deque[T]] = {}
        self._left = sum(map(len, groups))

    def __bool__(self) -> bool:
        return self._left > 0

    def take(self, worker: str) -> T:
        lane = self._lanes.setdefault(worker, deque())
        if not lane and self._waiting:
            lane.extend(self._waiting.popleft())
        elif not lane:
            longest = max(self._lanes.values(), key=len)
            lane.extendleft([longest.pop() for _ in range(-(-len(longest) // 2))])
        self._left -= 1
        return lane.popleft()


def _on_worker(work: Callable[[J, T, Quota], Awaitable[R]], job: _Sealed, task: _Sealed, quota: Quota) -> R:
    async def tracked() -> R:
        current = asyncio.current_task()
        assert current is not None
        _running[current] = quota.run
        try:
            return await work(job.value, task.value, quota)
        finally:
            del _running[current]

    runtime.start(get_worker().state.nthreads)
    return runtime.wait(tracked())


def _stop(run: str) -> None:
    """Dask cannot stop a task that has begun, but these are coroutines."""
    for task, its_run in list(_running.items()):
        if its_run == run:
            task.get_loop().call_soon_threadsafe(task.cancel)
    free_caches(run)
