"""Allocates the images of a batch first, and then decodes into them on threads."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

from sen12builder.bands import Array
from sen12builder.samples.reading import MASK, OPTICAL, RADAR, WindowReader
from sen12builder.samples.sampler import Step
from sen12builder.store.layers import Layer

Allocate: TypeAlias = Callable[[tuple[int, ...], Any], Array]
"""Makes an array of a shape and a dtype, as `np.empty` does."""

Steps: TypeAlias = Sequence[Sequence[Step | None]]
"""The dates of each sample, all equally many. None pads a short sequence."""


class PendingReads:
    """Hands out (sample, date, ...) arrays, which stay unfilled until `run`."""

    def __init__(self, reader: WindowReader, allocate: Allocate) -> None:
        self._reader = reader
        self._allocate = allocate
        self._reads: list[Callable[[], None]] = []

    def optical(self, steps: Steps) -> tuple[Array, Array]:
        """The optical images and their masks."""
        images = self._unfilled(OPTICAL, steps)
        masks = self._unfilled(MASK, steps)
        for sample, dates in enumerate(steps):
            for date, step in enumerate(dates):
                read = functools.partial(self._reader.optical, step, images[sample, date], masks[sample, date])
                self._reads.append(read)
        return images, masks

    def radar(self, steps: Steps) -> Array:
        """The radar images."""
        images = self._unfilled(RADAR, steps)
        for sample, dates in enumerate(steps):
            for date, step in enumerate(dates):
                read = functools.partial(self._reader.radar, step, images[sample, date])
                self._reads.append(read)
        return images

    def run(self, threads: int) -> None:
        """Fill every array. The calling thread is one of the `threads`."""
        waiting = iter(self._reads)

        def drain() -> None:
            for read in waiting:
                read()

        other_threads = threads - 1
        futures = [_pool(os.getpid(), other_threads).submit(drain) for _ in range(other_threads)]
        try:
            drain()
        finally:
            for future in futures:
                future.result()

    def _unfilled(self, layer: Layer, steps: Steps) -> Array:
        shape = (len(steps), len(steps[0]), *self._reader.window_shape(layer))
        return self._allocate(shape, self._reader.window_dtype(layer))


@functools.cache
def _pool(_pid: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(threads, "sen12-load")
