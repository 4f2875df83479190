"""Hands sites to a cluster's workers, a bounded number at a time."""

import logging
import math
import queue
import time
from collections import Counter, deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Generic

from sen12builder.cluster.tasks import Failure, J, R, Sealed, T, Work, end_run, run_task, unchanged
from sen12builder.errors import Sen12Error
from sen12builder.support.progress import Progress
from sen12builder.support.quota import Quota

if TYPE_CHECKING:
    from distributed import Client, Future

ROSTER_EVERY_S = 2.0
WAITING_NOTED_AFTER_S = 5
WAITING_NOTED_EVERY_S = 300


@dataclass(frozen=True)
class _InFlight(Generic[T]):
    task: T
    worker: str
    part_of_quota: Fraction


class Dispatcher(Generic[J, T, R]):
    """Runs `work` for each task. The quotas of the tasks in flight never add up to more than `quota`.

    The tasks of a group go to one worker while the others have work, so that they share its caches.
    """

    def __init__(
        self,
        client: "Client",
        work: Work[J, T, R],
        groups: Sequence[Sequence[T]],
        quota: Quota,
        max_at_once: int | None,
    ) -> None:
        self._client = client
        self._work = work
        self._lanes = _Lanes(groups)
        self._quota = quota
        self._max_at_once = max_at_once
        self._in_flight: dict[Future[Any], _InFlight[T]] = {}
        self._finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._busy_threads = Counter[str]()
        self._quota_in_use = Fraction()

    def results(self, job: J, progress: Progress) -> Generator[tuple[T, R | Failure], None, None]:
        """Each task with its result, as they finish. Closing this stops them all."""
        sent_job = self._client.submit(unchanged, Sealed(job), pure=False)
        roster = _Roster(self._client, progress)
        try:
            while self._lanes or self._in_flight:
                self._fill(roster.threads(), sent_job)
                try:
                    future = self._finished.get(timeout=ROSTER_EVERY_S if self._in_flight else 0.1)
                except queue.Empty:
                    continue
                yield self._land(future), _result(future)
        except (OSError, RuntimeError) as error:
            advice = "Start it, and run the same command again."
            raise Sen12Error(f"The Dask scheduler was lost ({error}). {advice}") from None
        finally:
            with suppress(Exception):
                self._client.cancel(list(self._in_flight))
                self._client.run(end_run, self._quota.run, on_error="ignore", callback_timeout=5)

    def _fill(self, threads: dict[str, int], sent_job: "Future[Any]") -> None:
        at_once = sum(threads.values())
        if self._max_at_once:
            at_once = min(at_once, self._max_at_once)
        for worker in self._idle_threads(threads):
            part = Fraction(1, at_once)
            if not self._lanes or self._quota_in_use + part > 1:
                return
            task = self._lanes.take(worker)
            arguments = self._work, sent_job, Sealed(task), self._quota.divided(at_once)
            future = self._client.submit(run_task, *arguments, pure=False, workers=[worker], allow_other_workers=True)
            future.add_done_callback(self._finished.put)
            self._in_flight[future] = _InFlight(task, worker, part)
            self._busy_threads[worker] += 1
            self._quota_in_use += part

    def _land(self, future: "Future[Any]") -> T:
        landed = self._in_flight.pop(future)
        self._busy_threads[landed.worker] -= 1
        self._quota_in_use -= landed.part_of_quota
        return landed.task

    def _idle_threads(self, threads: dict[str, int]) -> list[str]:
        """The worker of each idle thread, in an order that spreads tasks evenly."""
        idle = [
            (thread, worker) for worker, count in threads.items() for thread in range(self._busy_threads[worker], count)
        ]
        return [worker for _, worker in sorted(idle)]


def _result(future: "Future[Any]") -> Any:
    try:
        return future.result()
    except Exception as error:
        logging.getLogger(__name__).debug("A task raised", exc_info=error)
        return Failure.of(error)


class _Roster:
    """The workers and their threads, asked for anew now and then, because clusters grow and shrink."""

    def __init__(self, client: "Client", progress: Progress) -> None:
        self._client = client
        self._progress = progress
        self._threads: dict[str, int] = {}
        self._asked_at = 0.0
        self._note_due = time.monotonic() + WAITING_NOTED_AFTER_S

    def threads(self) -> dict[str, int]:
        now = time.monotonic()
        if not self._threads or now - self._asked_at > ROSTER_EVERY_S:
            self._threads = self._client.nthreads()
            self._asked_at = now
        if self._threads:
            self._note_due = now + WAITING_NOTED_AFTER_S
        elif now > self._note_due:
            self._progress.note("Waiting for Dask workers.")
            self._note_due = now + WAITING_NOTED_EVERY_S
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
            lane.extendleft([longest.pop() for _ in range(math.ceil(len(longest) / 2))])
        self._left -= 1
        return lane.popleft()
