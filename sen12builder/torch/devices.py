"""Brings 16-bit batches to a device, and scales them there."""

import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeAlias

import torch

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


def pin(feed: Feed) -> None:
    """Let CUDA copy straight from a feed's ring. Where it refuses, copies are only slower."""
    memory = feed.ring.memory
    runtime = torch.cuda.cudart()
    if int(runtime.cudaHostRegister(memory.ctypes.data, memory.nbytes, 0)) == 0:
        # It holds the memory until then. The process's end frees it anyway.
        weakref.finalize(feed, lambda: runtime.cudaHostUnregister(memory.ctypes.data)).atexit = False
    else:
        # The next call on the device would else report the refusal as its own error.
        with suppress(RuntimeError):
            torch.zeros(1, device="cuda")


def on_device(batches: Iterator[Sample], device: torch.device, finish: Finish) -> Iterator[Sample]:
    """The same batches on a device. A thread moves and finishes the next while the caller computes on this one."""
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def prepare() -> Sample | None:
        batch = next(batches, None)
        if batch is None:
            return None
        if stream is None:
            return finish(_moved(batch, device, non_blocking=False))
        with torch.cuda.stream(stream):
            finished = finish(_moved(batch, device, non_blocking=True))
        # Until then, the copy still reads the ring, so `batch` must hold its slot.
        stream.synchronize()
        return finished

    with ThreadPoolExecutor(1, "sen12-move") as mover:
        coming = mover.submit(prepare)
        while (batch := coming.result()) is not None:
            coming = mover.submit(prepare)
            if stream is not None:
                # Else the allocator would give its memory to the next batch while the model still reads it.
                for tensor in filter(torch.is_tensor, batch.values()):
                    tensor.record_stream(torch.cuda.current_stream(device))
            yield batch


def _moved(batch: Sample, device: torch.device, *, non_blocking: bool) -> Sample:
    return {
        key: value.to(device, non_blocking=non_blocking) if torch.is_tensor(value) else value
        for key, value in batch.items()
    }
