"""Lets a batch be decoded where it will lie, so that the default collate function has nothing to copy."""

import math
import weakref
from collections import deque
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from sen12builder.bands import Array
from sen12builder.torch.sample import Sample

RECYCLED_FROM_BYTES = 1 << 20
MOST_SPARE_ARRAYS = 8
# Fresh memory costs the kernel as much time as decoding into it costs us.
_spare: deque[Array] = deque(maxlen=MOST_SPARE_ARRAYS)


class Allocator:
    """Makes the arrays of one batch: in `shared` memory for a worker, or else in that of a spent batch."""

    def __init__(self, *, shared: bool) -> None:
        self._shared = shared
        self._shared_by_address: dict[int, torch.Tensor] = {}

    def __call__(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """An array that is not yet filled."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self._shared:
            return self._shared_array(shape, dtype, size)
        if size < RECYCLED_FROM_BYTES:
            return np.empty(shape, dtype)
        return _recycled_array(shape, dtype, size)

    def tensors(self, batch: Sample) -> Sample:
        """The batch with tensors in place of arrays."""
        return {key: self._tensor(value) if isinstance(value, np.ndarray) else value for key, value in batch.items()}

    def _shared_array(self, shape: tuple[int, ...], dtype: Any, size: int) -> Array:
        # As torch's own collate function does: `share_memory_` would copy the bytes that are not there yet.
        storage = torch.UntypedStorage._new_shared(size)
        empty = torch.from_numpy(np.empty(0, dtype))
        tensor = empty.set_(storage).view(shape)
        self._shared_by_address[tensor.data_ptr()] = tensor
        return np.asarray(tensor.numpy())

    def _tensor(self, array: Array) -> torch.Tensor:
        shared = self._shared_by_address.get(array.ctypes.data)
        if shared is None:
            return torch.from_numpy(array)
        return shared.view(array.shape)


def _recycled_array(shape: tuple[int, ...], dtype: Any, size: int) -> Array:
    """An array whose memory becomes spare again once nothing uses it."""
    memory = _spare_memory(size)
    # Every view and tensor keeps this array alive, because it does not see through the memoryview.
    owner = np.frombuffer(memory.data, dtype)
    weakref.finalize(owner, _spare.append, memory)
    return owner.reshape(shape)


def _spare_memory(size: int) -> Array:
    for _ in range(len(_spare)):
        try:
            memory = _spare.popleft()
        except IndexError:
            # Another thread took the last.
            break
        if memory.size == size:
            return memory
        _spare.append(memory)
    return np.empty(size, np.uint8)


class _Row(dict[str, Any]):
    """A sample whose tensors are views of a whole batch."""

    batch: Sample
    position: int
    original: Sample

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def is_untouched(self, batch: Sample, position: int) -> bool:
        """Whether it still is that row of that batch, with nothing added, removed or replaced."""
        if self.batch is not batch or self.position != position:
            return False
        if self.keys() != self.original.keys():
            return False
        return all(self[key] is self.original[key] for key in self)


def rows_of(batch: Sample) -> list[Sample]:
    """The samples of a batch, which collate back into it at no cost."""
    rows: list[Sample] = []
    for position, values in enumerate(zip(*batch.values(), strict=True)):
        row = _Row(zip(batch, values, strict=True))
        row.batch = batch
        row.position = position
        row.original = dict(row)
        rows.append(row)
    return rows


def _collate_rows(rows: Any, *, collate_fn_map: Any = None) -> Any:
    batch = rows[0].batch
    is_whole = len(rows) == len(batch["site"])
    untouched = (isinstance(row, _Row) and row.is_untouched(batch, position) for position, row in enumerate(rows))
    if is_whole and all(untouched):
        return dict(batch)
    return collate([dict(row) for row in rows], collate_fn_map=collate_fn_map)


default_collate_fn_map[_Row] = _collate_rows
