"""Keeps the slots of a ring filling ahead of their use, and lends each out until nothing refers to it."""

import itertools
import os
import weakref
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from typing import Any

from sen12builder.errors import InputError
from sen12builder.samples.batches import Batches
from sen12builder.samples.decoders import Decoders
from sen12builder.samples.ring import Ring

# A loop still holds its last batch while it asks for the next.
MAX_LENT = 2
MIN_AHEAD = 2
MAX_AHEAD = 16
# With this many samples waiting for each worker, none runs dry.
SAMPLES_A_WORKER = 2
SAMPLES_A_WORKER_FROM_BUCKETS = 16


class Feed:
    """Batches of up to `rows` samples as NumPy arrays. A batch that is kept is never overwritten."""

    def __init__(self, batches: Batches, rows: int, workers: int) -> None:
        waiting = workers * (SAMPLES_A_WORKER_FROM_BUCKETS if batches.is_remote else SAMPLES_A_WORKER)
        self._ahead = min(max(-(-waiting // rows), MIN_AHEAD), MAX_AHEAD)
        self.ring = Ring(batches.layout(), batches.image_keys, rows, self._ahead + MAX_LENT)
        self._owner = os.getpid()
        self._decoders = Decoders(batches, self.ring, workers)
        # The slot that was used last comes first again, while it is in the processor's cache.
        self._free = deque(range(self.ring.slots))
        self._filling: deque[tuple[int, int]] = deque()

    @property
    def is_usable(self) -> bool:
        """Whether it has workers, and they are this process's own: a fork would share its parent's ring and pipes."""
        return self._decoders.close.alive and self._owner == os.getpid()

    def close(self) -> None:
        """End its workers. Batches that are kept stay as they are."""
        self._decoders.close()

    def stream(self, numbers: Iterable[Sequence[int]], epoch: int) -> Generator[dict[str, Any], None, None]:
        """The batches of these samples, in order. One stream runs at a time, and may be left unfinished."""
        self._forget_earlier_stream()
        waiting = iter(numbers)
        self._fill_ahead(waiting, epoch)
        while self._filling:
            if not self.is_usable:
                raise InputError("This pass was begun in another process, or its Loader is closed. Begin another.")
            slot, length = self._filling[0]
            if error := self._finish(slot):
                raise error
            self._filling.popleft()
            batch = [self._take(slot, length)]
            self._fill_ahead(waiting, epoch)
            # No name may hold on to it here, or its slot would stay lent.
            yield batch.pop()

    def _finish(self, slot: int) -> BaseException | None:
        try:
            return self._decoders.finish(slot)
        except BaseException:
            # After Ctrl-C, an answer may be half read.
            self.close()
            raise

    def _forget_earlier_stream(self) -> None:
        while self._filling:
            slot, _ = self._filling.popleft()
            self._finish(slot)
            self._free.append(slot)

    def _fill_ahead(self, waiting: Iterable[Sequence[int]], epoch: int) -> None:
        for numbers in itertools.islice(waiting, self._ahead - len(self._filling)):
            slot = self._free.pop()
            self._filling.append((slot, len(numbers)))
            self._decoders.begin(slot, numbers, epoch)

    def _take(self, slot: int, length: int) -> dict[str, Any]:
        memory = self.ring.slot_memory(slot)
        if len(self._free) + len(self._filling) < self._ahead:
            # The caller keeps so many that lending another would starve the workers.
            memory = memory.copy()
            self._free.append(slot)
        else:
            weakref.finalize(memory, self._free.append, slot)
        return self.ring.batch(memory, length)
