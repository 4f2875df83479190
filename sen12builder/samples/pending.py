"""Allocates the images of a batch first, and then decodes into them on threads."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np

from sen12builder.bands import Array
from sen12builder.samples.picks import Step
from sen12builder.samples.reading import MASK, OPTICAL, RADAR, WindowReader
from sen12builder.store.added import AddedLayer
from sen12builder.store.layers import Layer

Allocate: TypeAlias = Callable[[str, tuple[int, ...], Any], Array]
"""Gives the contiguous array for a key of a batch, with a shape and a dtype."""

Steps: TypeAlias = Sequence[Sequence[Step | None]]
"""The dates of each sample, all equally many. None pads a short sequence."""


def fresh_array(_: str, shape: tuple[int, ...], dtype: Any) -> Array:
    """The plain way to allocate."""
    return np.empty(shape, dtype)


class PendingReads:
    """Collects the images of a batch by their keys: (sample, date, ...), or (sample, ...) where there are no dates."""

    def __init__(self, reader: WindowReader, allocate: Allocate) -> None:
        self._reader = reader
        self._allocate = allocate
        self.arrays: dict[str, Array] = {}
        self._reads: list[Callable[[], None]] = []

    def optical(self, key: str, mask_key: str, steps: Steps, *, has_dates: bool = True) -> None:
        """Add optical images and their masks."""
        images = self._unfilled(key, OPTICAL, steps, has_dates)
        masks = self._unfilled(mask_key, MASK, steps, has_dates)
        for step, image, mask in zip(itertools.chain(*steps), images, masks, strict=True):
            self._reads.append(functools.partial(self._reader.optical, step, image, mask))

    def radar(self, key: str, steps: Steps, *, has_dates: bool = True) -> None:
        """Add radar images."""
        images = self._unfilled(key, RADAR, steps, has_dates)
        for step, image in zip(itertools.chain(*steps), images, strict=True):
            self._reads.append(functools.partial(self._reader.radar, step, image))

    def static(self, added: AddedLayer, steps: Sequence[Step]) -> None:
        """Add a layer in each sample's window."""
        images = self._unfilled(added.name, added.layer, [[step] for step in steps], has_dates=False)
        for step, image in zip(steps, images, strict=True):
            self._reads.append(functools.partial(self._reader.static, added, step, image))

    def run(self, threads: int) -> None:
        """Fill every array. The calling thread is one of the `threads`."""
        waiting = iter(self._reads)

        def drain() -> None:
            for read in waiting:
                read()

        helpers = min(threads, len(self._reads)) - 1
        futures = [_pool(os.getpid(), threads - 1).submit(drain) for _ in range(helpers)]
        try:
            drain()
        finally:
            for future in futures:
                future.result()

    def _unfilled(self, key: str, layer: Layer, steps: Steps, has_dates: bool) -> Array:
        """The array for a key, as one image for each step."""
        window = self._reader.window_shape(layer)
        leading = (len(steps), len(steps[0])) if has_dates else (len(steps),)
        array = self.arrays[key] = self._allocate(key, (*leading, *window), self._reader.window_dtype(layer))
        return array.reshape(-1, *window)


@functools.cache
def _pool(_pid: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(threads, "sen12-load")
