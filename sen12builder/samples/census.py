"""What the loader makes of a whole dataset under its default limits."""

import functools
from contextlib import suppress

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.samples.frames import load_frames
from sen12builder.samples.sampler import Sampler
from sen12builder.samples.selection import Selection, Task
from sen12builder.sites.site import SPLIT_NAMES
from sen12builder.store.dataset import Dataset

PAIRED_TASKS: tuple[Task, ...] = ("multitemporal", "monotemporal", "sar2optical")


class Census:
    """Works out each task's samples when they are first asked for."""

    def __init__(self, dataset: Dataset) -> None:
        self._splits = np.array(dataset.index.sites["split"].to_pylist())
        # This task limits cloud, so its frames have all that any other needs.
        self._blocks = list(load_frames(dataset, np.ones(len(dataset), bool), Selection(task="monotemporal")))
        self._samplers: dict[Task, Sampler | None] = {}

    def sampler(self, task: Task) -> Sampler | None:
        """None if the task has no sample."""
        if task not in self._samplers:
            self._samplers[task] = None
            with suppress(InputError):
                self._samplers[task] = (
                    Sampler(self._blocks, Selection(task=task), varies=False) if self._blocks else None
                )
        return self._samplers[task]

    @functools.cached_property
    def main_task(self) -> Task:
        """The default one, or else the first simpler one that has samples."""
        return next(filter(self.sampler, PAIRED_TASKS), PAIRED_TASKS[0])

    def anchors(self, task: Task) -> Array:
        """A row for each sample: its site, its target's frame there, and its window's row and column."""
        sampler = self.sampler(task)
        return sampler.anchors.table() if sampler else np.zeros((0, 4), np.int32)

    def samples(self, task: Task) -> dict[str, int]:
        """How many each split has."""
        return self.by_split(np.bincount(self.anchors(task)[:, 0], minlength=len(self._splits)))

    def by_split(self, by_site: Array) -> dict[str, int]:
        """The sums of a count over the sites of each split."""
        return {split: int(by_site[self._splits == split].sum()) for split in SPLIT_NAMES}
