"""Memory for a `DataLoader`'s batches that is used again once nothing refers to it, in any process.

Fresh memory costs the kernel as much time as decoding into it costs us.
"""

import math
import os
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch

from sen12builder.bands import Array

T = TypeVar("T")

RECYCLED_FROM_BYTES = 1 << 20
MOST_SPARE_ARRAYS = 8
# A worker's batches wait in a queue and in the main process, so more of them are out at a time.
MOST_SPARE_SHARED_ARRAYS = 30

_spare: deque[Array] = deque(maxlen=MOST_SPARE_ARRAYS)
# Each of these has one more byte at its end, which is 1 while the main process holds it.
_spare_shared: deque[torch.Tensor] = deque(maxlen=MOST_SPARE_SHARED_ARRAYS)
_shared_by_address: dict[int, torch.Tensor] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare.clear)


def recycled_array(_: str, shape: tuple[int, ...], dtype: Any) -> Array:
    """An array in the memory of a spent one."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < RECYCLED_FROM_BYTES:
        return np.empty(shape, dtype)
    memory = _take(_spare, lambda spare: spare.size == size)
    memory = np.empty(size, np.uint8) if memory is None else memory
    return _watched(memory, shape, dtype, _spare.append, memory)


def shared_array(_: str, shape: tuple[int, ...], dtype: Any) -> Array:
    """The same in shared memory, which a worker can send without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < RECYCLED_FROM_BYTES:
        return np.empty(shape, dtype)
    memory = _take(_spare_shared, lambda spare: len(spare) == size + 1 and not spare[-1])
    if memory is None:
        # As torch's own collate function does: `share_memory_` would copy the bytes that are not there yet.
        memory = torch.empty(0, dtype=torch.uint8).set_(torch.UntypedStorage._new_shared(size + 1))
        memory[-1] = 0
    _shared_by_address[memory.data_ptr()] = memory
    return _watched(memory.numpy()[:-1], shape, dtype, _make_spare, memory)


def sendable(value: Any) -> Any:
    """What to pickle in place of a batch's value. A tensor of `shared_array` arrives as the same tensor."""
    memory = _shared_by_address.get(value.data_ptr()) if torch.is_tensor(value) else None
    is_all_of_it = memory is not None and value.is_contiguous() and value.nbytes == len(memory) - 1
    if memory is None or not is_all_of_it or memory[-1]:
        return value
    memory[-1] = 1
    return _Parcel(memory, tuple(value.shape), value.numpy().dtype)


class _Parcel:
    def __init__(self, memory: torch.Tensor, shape: tuple[int, ...], dtype: Any) -> None:
        self._contents = memory, shape, dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, self._contents


def _received(memory: torch.Tensor, shape: tuple[int, ...], dtype: Any) -> torch.Tensor:
    """Through NumPy, so that torch does not take it for shared, and hand it to yet another process unwatched."""
    as_bytes = memory.numpy()
    return torch.from_numpy(_watched(as_bytes[:-1], shape, dtype, as_bytes[-1:].fill, 0))


def _make_spare(memory: torch.Tensor) -> None:
    del _shared_by_address[memory.data_ptr()]
    _spare_shared.append(memory)


def _watched(memory: Array, shape: tuple[int, ...], dtype: Any, release: Callable[[T], None], argument: T) -> Array:
    """An array in `memory`. When the last view of it is gone, `release` is called."""
    # Every view and tensor keeps this array alive, because it does not see through the memoryview.
    owner = np.frombuffer(memory.data, dtype)
    weakref.finalize(owner, release, argument).atexit = False
    return owner.reshape(shape)


def _take(spares: deque[T], fits: Callable[[T], bool]) -> T | None:
    for _ in range(len(spares)):
        try:
            spare = spares.popleft()
        except IndexError:
            # Another thread took the last.
            break
        if fits(spare):
            return spare
        spares.append(spare)
    return None
