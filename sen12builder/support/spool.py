"""A list that moves to disk as it grows, so that memory does not depend on the length of a series."""

import os
import pickle
import tempfile
from collections.abc import Sequence
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")

MEMORY_BYTES = 64 * 2**20


class Spool(Sequence[T], Generic[T]):
    """Values by position, for one thread at a time."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self._starts: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give up the memory or the file."""
        self._file.close()

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, position: Any) -> Any:
        self._file.seek(self._starts[position])
        return pickle.load(self._file)

    def append(self, value: T) -> int:
        """Keep a value, and return its position."""
        end = self._file.seek(0, os.SEEK_END)
        self._starts.append(end)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        return len(self._starts) - 1

    def keep(self, positions: Sequence[int]) -> None:
        """Keep only the values at `positions`, in that order."""
        self._starts = [self._starts[position] for position in positions]
