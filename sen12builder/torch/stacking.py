"""Lets a batch be decoded where it will lie, so that the default collate function has nothing to copy."""

import copy
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from sen12builder.torch.memory import sendable
from sen12builder.torch.sample import Sample


class _Batch(dict[str, Any]):
    """A worker's batch. It arrives as a plain dict, whose memory goes back to the worker when it is dropped."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ({key: sendable(value) for key, value in self.items()},)

    def __copy__(self) -> "_Batch":
        return _Batch(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Sample:
        return copy.deepcopy(dict(self), memo)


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


def rows_of(arrays: Sample) -> list[Sample]:
    """The samples of a batch of arrays, as tensors that collate back into one batch at no cost."""
    batch = {key: torch.from_numpy(value) if isinstance(value, np.ndarray) else value for key, value in arrays.items()}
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
        return dict(batch) if get_worker_info() is None else _Batch(batch)
    return collate([dict(row) for row in rows], collate_fn_map=collate_fn_map)


default_collate_fn_map[_Row] = _collate_rows
