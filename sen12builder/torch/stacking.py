"""Lets a batch be decoded where it will lie, so that the default collate function has nothing to copy."""

import math
import weakref
from collections import deque
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from sen12builder.bands import Array

Sample: TypeAlias = dict[str, Any]

RECYCLED_FROM_BYTES = 1 << 20
# Fresh memory costs the kernel as much time as decoding into it costs us.
_spare: deque[Array] = deque(maxlen=8)


class Allocator:
    """Makes the arrays of one batch: in `shared` memory for a worker, or else in that of a spent batch."""

    def __init__(self, *, shared: bool) -> None:
        self._shared = shared
        self._tensors: dict[int, torch.Tensor] = {}

    def __call__(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """An array that is not yet filled."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self._shared:
            # As torch's own collate function does: `share_memory_` would copy the bytes that are not there yet.
            storage = torch.UntypedStorage._new_shared(size)
            tensor = torch.from_numpy(np.empty(0, dtype)).set_(storage).view(shape)
            self._tensors[tensor.data_ptr()] = tensor
            return np.asarray(tensor.numpy())
        if size < RECYCLED_FROM_BYTES:
            return np.empty(shape, dtype)
        memory = _spare_memory(size)
        # Every view and tensor keeps this array alive, because it does not see through the memoryview.
        owner = np.frombuffer(memory.data, dtype)
        weakref.finalize(owner, _spare.append, memory)
        return owner.reshape(shape)

    def tensors(self, batch: Sample) -> Sample:
        """The batch with tensors in place of arrays."""

        def tensor(array: Array) -> torch.Tensor:
            shared = self._tensors.get(array.ctypes.data)
            return torch.from_numpy(array) if shared is None else shared.view(array.shape)

        return {key: tensor(value) if isinstance(value, np.ndarray) else value for key, value in batch.items()}


def _spare_memory(size: int) -> Array:
    for _ in range(len(_spare)):
        try:
            memory = _spare.popleft()
        except IndexError:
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
        same = self.keys() == self.original.keys() and all(self[key] is self.original[key] for key in self)
        return same and self.batch is batch and self.position == position


def rows_of(batch: Sample) -> list[Sample]:
    """The samples of a batch, which collate back into it at no cost."""
    rows: list[Sample] = []
    for position, values in enumerate(zip(*batch.values(), strict=True)):
        row = _Row(zip(batch, values, strict=True))
        row.batch, row.position, row.original = batch, position, dict(row)
        rows.append(row)
    return rows


def _collate_rows(rows: Any, *, collate_fn_map: Any = None) -> Any:
    batch = rows[0].batch
    whole = len(rows) == len(batch["site"])
    if whole and all(isinstance(row, _Row) and row.is_untouched(batch, n) for n, row in enumerate(rows)):
        return dict(batch)
    return collate([dict(row) for row in rows], collate_fn_map=collate_fn_map)


default_collate_fn_map[_Row] = _collate_rows
