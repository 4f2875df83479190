"""A few batches' worth of memory that processes share, and fill again and again."""

import math
import mmap
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.sites.site import MAX_STORED_ID_LENGTH

ALIGNMENT_BYTES = 4096
NUMBERS = "_numbers"
EPOCHS = "_epochs"


class Ring:
    """`slots` of `rows` samples each, laid out like the batch `example`. Lists of site ids are kept as bytes.

    The memory has no name, so it does not count against /dev/shm, and goes when its last user does.
    """

    def __init__(self, example: Mapping[str, Any], image_keys: Collection[str], rows: int, slots: int) -> None:
        self._image_keys = image_keys
        self.slots = slots
        self._layout: dict[str, tuple[int, tuple[int, ...], np.dtype[Any]]] = {}
        self._slot_bytes = 0
        for key, values in {**example, NUMBERS: np.zeros(1, np.int64), EPOCHS: np.zeros(1, np.int64)}.items():
            array = values if isinstance(values, np.ndarray) else np.array(values, f"S{MAX_STORED_ID_LENGTH}")
            shape = rows, *array.shape[1:]
            self._layout[key] = self._slot_bytes, shape, array.dtype
            self._slot_bytes += math.ceil(math.prod(shape) * array.itemsize / ALIGNMENT_BYTES) * ALIGNMENT_BYTES
        self._memory = mmap.mmap(-1, slots * self._slot_bytes)

    @property
    def memory(self) -> Array:
        """All of it, as bytes."""
        return np.frombuffer(self._memory, np.uint8)

    def slot_memory(self, slot: int) -> Array:
        """A new array of a slot's bytes. Every view of it keeps this very array alive."""
        return np.frombuffer(self._memory, np.uint8, self._slot_bytes, slot * self._slot_bytes)

    def arrays(self, slot_memory: Array, rows: slice) -> dict[str, Array]:
        """Some rows of each array in a slot. `NUMBERS` and `EPOCHS` say which samples they are to hold."""
        return {
            key: np.ndarray(shape, dtype, slot_memory, start)[rows]
            for key, (start, shape, dtype) in self._layout.items()
        }

    def batch(self, slot_memory: Array, length: int) -> dict[str, Any]:
        """The batch in a slot. Its images are views, and all else is copied."""
        batch: dict[str, Any] = {}
        for key, array in self.arrays(slot_memory, slice(length)).items():
            if array.dtype.kind == "S":
                batch[key] = array.astype(str).tolist()
            elif key not in (NUMBERS, EPOCHS):
                batch[key] = array if key in self._image_keys else array.copy()
        return batch
