"""Workers that pick and decode samples into a ring. Each batch is split among them all, so few slots keep all busy.

They are forked processes, because threads stop scaling at about eight. Where forking is not safe, they are threads.
"""

import gc
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import weakref
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from sen12builder.errors import Sen12Error
from sen12builder.samples.batches import Batches
from sen12builder.samples.ring import EPOCHS, NUMBERS, Ring

PARENT_CHECKED_EVERY_S = 0.5
# So that a task never fills the pipe, which its sender would have to empty.
MAX_TASKS_A_BATCH = 64


@dataclass(frozen=True)
class _Line:
    """A worker's end of the two pipes that all of them share."""

    tasks: Connection
    answers: Connection
    taking: Any
    answering: Any


class Decoders:
    """`count` workers, which end when this is closed or dropped, or when its process ends in any way."""

    def __init__(self, batches: Batches, ring: Ring, count: int) -> None:
        self.ring = ring
        self._count = count
        self._unanswered = Counter[int]()
        self._errors: dict[int, BaseException] = {}
        their_tasks, self._tasks = multiprocessing.Pipe(duplex=False)
        self._answers, their_answers = multiprocessing.Pipe(duplex=False)
        self._processes: list[BaseProcess] = []
        if can_fork():
            context = multiprocessing.get_context("fork")
            line = _Line(their_tasks, their_answers, context.Lock(), context.Lock())
            for _ in range(count):
                process = context.Process(target=_serve_forked, args=(batches, ring, line, os.getpid()), daemon=True)
                process.start()
                self._processes.append(process)
        else:
            line = _Line(their_tasks, their_answers, threading.Lock(), threading.Lock())
            for _ in range(count):
                threading.Thread(target=_serve, args=(batches, ring, line), name="sen12-decode", daemon=True).start()
        self.close = weakref.finalize(self, _stop, self._processes, self._tasks, self._answers, os.getpid())

    def begin(self, slot: int, numbers: Sequence[int], epoch: int) -> None:
        """Have a slot filled with these samples."""
        arrays = self.ring.arrays(self.ring.slot_memory(slot), slice(len(numbers)))
        arrays[NUMBERS][:] = numbers
        arrays[EPOCHS][:] = epoch
        parts = min(len(numbers), self._count, MAX_TASKS_A_BATCH)
        edges = [len(numbers) * part // parts for part in range(parts + 1)]
        self._errors.pop(slot, None)
        self._unanswered[slot] = parts
        for start, stop in itertools.pairwise(edges):
            try:
                self._tasks.send((slot, start, stop))
            except BrokenPipeError:
                raise self._death() from None

    def finish(self, slot: int) -> BaseException | None:
        """Wait until a slot is filled. Returns what a worker raised on the way, if anything."""
        sentinels = [process.sentinel for process in self._processes]
        while self._unanswered[slot]:
            if wait([self._answers, *sentinels]) != [self._answers]:
                raise self._death()
            answered, error = self._answers.recv()
            self._unanswered[answered] -= 1
            if error is not None:
                self._errors.setdefault(answered, error)
        return self._errors.get(slot)

    def _death(self) -> Sen12Error:
        ended = wait([process.sentinel for process in self._processes], timeout=1)
        dead = [process for process in self._processes if process.sentinel in ended]
        self.close()
        how = f" with status {dead[0].exitcode}" if dead else ""
        return Sen12Error(f"A process of the Loader ended{how}. If memory ran out, give a smaller `batch_size`.")


def can_fork() -> bool:
    """macOS's own libraries do not survive a fork, and a daemon may have no children."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def _serve_forked(batches: Batches, ring: Ring, line: _Line, parent: int) -> None:
    # The parent's garbage may hold CUDA tensors, and freeing one in a fork aborts the process.
    gc.freeze()
    # Ctrl-C is the parent's to answer, and its framework's handlers are not ours.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _serve(batches, ring, line)


def _end_with(parent: int) -> None:
    """The pipe would not tell, because other children of the parent hold it open too."""
    while os.getppid() == parent:
        time.sleep(PARENT_CHECKED_EVERY_S)
    os._exit(0)


def _serve(batches: Batches, ring: Ring, line: _Line) -> None:
    with suppress(EOFError, OSError):
        while True:
            with line.taking:
                slot, start, stop = line.tasks.recv()
            error = None
            try:
                _fill(batches, ring.arrays(ring.slot_memory(slot), slice(start, stop)))
            except Exception as raised:
                error = _sendable(raised)
            with line.answering:
                line.answers.send((slot, error))


def _fill(batches: Batches, arrays: dict[str, Any]) -> None:
    batch = batches.batch(arrays[NUMBERS].tolist(), arrays[EPOCHS].tolist(), allocate=lambda key, *_: arrays[key])
    for key, values in batch.items():
        if key not in batches.image_keys:
            arrays[key][:] = values


def _sendable(error: Exception) -> Exception:
    """Our own errors say all in their message. Others get the worker's traceback."""
    if not isinstance(error, Sen12Error):
        error.add_note(f"In a worker of the Loader:\n{traceback.format_exc()}")
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(traceback.format_exc())
    return error


def _stop(processes: Sequence[BaseProcess], tasks: Connection, answers: Connection, owner: int) -> None:
    """A forked child may drop its copy, and must not stop its parent's workers."""
    if os.getpid() != owner:
        return
    tasks.close()
    answers.close()
    for process in processes:
        process.kill()
    for process in processes:
        process.join()
