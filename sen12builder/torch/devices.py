"""Brings 16-bit batches to a device, and scales them there."""

import functools
import os
import weakref
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeAlias

import torch

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.samples.feed import Feed
from sen12builder.torch.sample import Sample

Finish: TypeAlias = Callable[[Sample], Sample]
"""What is done to a batch once it is on its device."""


def usable_device(device: str | torch.device) -> torch.device:
    """With its index, because each thread has a current device of its own."""
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"torch cannot use the device {device!r}: {error}. Give another, such as 'cpu'.") from None


def pin(feed: Feed, device: torch.device) -> None:
    """Let CUDA copy straight from a feed's ring. Where it refuses, copies are only slower."""
    memory = feed.ring.memory
    with torch.cuda.device(device):
        if int(torch.cuda.cudart().cudaHostRegister(memory.ctypes.data, memory.nbytes, 0)) == 0:
            # It holds the memory until then. The process's end frees it anyway.
            weakref.finalize(feed, _unpin, memory, device, os.getpid()).atexit = False
        else:
            # The next call on the device would else report the refusal as its own error.
            with suppress(RuntimeError):
                torch.zeros(1, device=device)


def _unpin(memory: Array, device: torch.device, owner: int) -> None:
    """A forked child may drop its copy of the feed, and must not call CUDA."""
    if os.getpid() == owner:
        with torch.cuda.device(device):
            torch.cuda.cudart().cudaHostUnregister(memory.ctypes.data)


def on_device(batches: Iterator[Sample], device: torch.device, finish: Finish) -> Generator[Sample, None, None]:
    """The same batches on a device. A thread moves and finishes the next while the caller computes on this one."""

    def prepare() -> Sample | None:
        batch = next(batches, None)
        if batch is None:
            return None
        if device.type == "cuda":
            return _finished_on_side_stream(batch, device, finish)
        return finish(moved(batch, device))

    with ThreadPoolExecutor(1, "sen12-move") as mover:
        coming = mover.submit(prepare)
        while (batch := coming.result()) is not None:
            coming = mover.submit(prepare)
            if device.type == "cuda":
                # Else the allocator would give its memory to the next batch while the model still reads it.
                for tensor in filter(torch.is_tensor, batch.values()):
                    tensor.record_stream(torch.cuda.current_stream(device))
            yield batch


def _finished_on_side_stream(batch: Sample, device: torch.device, finish: Finish) -> Sample:
    # A new thread starts on the first GPU, where every rank would else open a context.
    torch.cuda.set_device(device)
    stream = _side_stream(device)
    with torch.cuda.stream(stream):
        finished = finish(moved(batch, device, non_blocking=True))
    # Until then, the copy still reads the ring, so `batch` must hold its slot.
    stream.synchronize()
    return finished


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all passes, because the allocator keeps the memory of each stream apart."""
    return torch.cuda.Stream(device)


def moved(batch: Sample, device: torch.device, *, non_blocking: bool = False) -> Sample:
    """With its tensors on a device."""
    return {
        key: value.to(device, non_blocking=non_blocking) if torch.is_tensor(value) else value
        for key, value in batch.items()
    }
