"""A list that moves to disk as it grows, so that memory does not depend on the length of a series."""

import os
import pickle
import tempfile
from collections.abc import Sequence
from typing import IO, Any, Generic, NamedTuple, Self, TypeVar

T = TypeVar("T")

MEMORY_BYTES = 64 * 2**20


class _InMemory(NamedTuple):
    """A pickle whose arrays are not copied into it."""

    data: bytes
    buffers: list[memoryview]


class Spool(Sequence[T], Generic[T]):
    """Values by position, for one thread at a time. Do not change an array once it is in, or one that comes out."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._entries: list[_InMemory | int] = []
        self._bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give up the memory and the file."""
        self._entries = []
        if self._file:
            self._file.close()

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, position: Any) -> Any:
        entry = self._entries[position]
        if isinstance(entry, _InMemory):
            return pickle.loads(entry.data, buffers=entry.buffers)
        assert self._file is not None
        self._file.seek(entry)
        return pickle.load(self._file)

    def append(self, value: T) -> int:
        """Keep a value, and return its position."""
        self._entries.append(self._in_memory(value) if self._bytes < MEMORY_BYTES else self._on_disk(value))
        return len(self._entries) - 1

    def keep(self, positions: Sequence[int]) -> None:
        """Keep only the values at `positions`, in that order."""
        self._entries = [self._entries[position] for position in positions]

    def _in_memory(self, value: T) -> _InMemory:
        buffers: list[pickle.PickleBuffer] = []
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        views = [buffer.raw().toreadonly() for buffer in buffers]
        self._bytes += len(data) + sum(view.nbytes for view in views)
        return _InMemory(data, views)

    def _on_disk(self, value: T) -> int:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        start = self._file.seek(0, os.SEEK_END)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        return start
