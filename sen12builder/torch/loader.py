"""`Loader`: ready batches on a device, decoded ahead on all the cores."""

import functools
import itertools
import math
import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any, Self, cast

import numpy as np
import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import Subset, default_collate

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.samples.feed import Feed
from sen12builder.support.runtime import cores
from sen12builder.support.wording import counted
from sen12builder.torch.dataset import Scale, Sen12Dataset, drawn_epochs
from sen12builder.torch.devices import on_device, pin, usable_device
from sen12builder.torch.orientation import orient, orientations
from sen12builder.torch.sample import Sample

# From this many cores on, one is left to the training loop.
CORES_TO_SPARE_ONE = 6
MAX_WORKERS = 32


class Loader:
    """Iterates over the batches of a `Sen12Dataset`, or of a `Subset` of one, as a `DataLoader` would.

    Its workers start with the first pass, serve all later ones, and end with it. A batch that you keep is never
    overwritten. The dataset's `transforms` run on each sample once it is on the device.

    Args:
        data: The samples.
        batch_size: The samples in a batch, on each rank.
        shuffle: Take them in another order in each pass.
        device: Where batches are given. Pixels go there in 16 bits, and are scaled there.
        drop_last: Leave out a last batch that is not full.
        flips: Mirror samples at random. A batch then has each one's `orientation`.
        turns: Turn samples by random quarters, likewise.
        workers: The processes that decode. By default, this rank's share of the machine's cores.
        rank: Which share of the samples to take. By default that of `torch.distributed`, if it is in use.
        world_size: The number of shares. Some samples are repeated to make them equally long.
    """

    def __init__(
        self,
        data: Sen12Dataset | Subset[Sample],
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        device: str | torch.device = "cpu",
        drop_last: bool = False,
        flips: bool = False,
        turns: bool = False,
        workers: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if not isinstance(batch_size, int | np.integer) or batch_size < 1 or (workers is not None and workers < 1):
            raise InputError("`batch_size` and `workers` are counts, so give 1 or more.")
        self.dataset, self._subset = _unwrapped(data)
        self._batch_size = int(batch_size)
        self._shuffle = shuffle
        self._device = device
        self._drop_last = drop_last
        self._orientations = orientations(flips=flips, turns=turns)
        self._workers = workers
        self._share = _checked_share(rank, world_size)
        self.sampler = _PassCount()
        self._feeds = weakref.WeakSet[Feed]()
        self._idle_feed: Feed | None = None

    def __len__(self) -> int:
        _, ranks = self._rank_and_ranks()
        batches = math.ceil(self._samples / ranks) / self.batch_size
        return math.floor(batches) if self._drop_last else math.ceil(batches)

    def __iter__(self) -> Iterator[Sample]:
        device = usable_device(self._device)
        epoch = self.dataset.epoch
        _, ranks = self._rank_and_ranks()
        if epoch is not None:
            order_seed = epoch
        else:
            is_random = self.dataset.varies or self._shuffle or len(self._orientations) > 1
            epoch, order_seed = drawn_epochs(2) if is_random else (0, 0)
            if ranks > 1:
                # Ranks must agree on the order, and their random numbers need not.
                order_seed = self.sampler.passes
        return self._pass(device, epoch, np.random.default_rng([self.dataset.selection.seed, order_seed]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """Another process starts its own workers."""
        return vars(self) | {"_idle_feed": None, "_feeds": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _feeds=weakref.WeakSet[Feed]())

    def __repr__(self) -> str:
        return f"<Loader of {counted(len(self), 'step')} of {self.batch_size} on {self._device}, from {self.dataset!r}>"

    def set_epoch(self, epoch: int) -> None:
        """Set the dataset's epoch, which then also fixes the order and the orientations."""
        self.dataset.set_epoch(epoch)

    def close(self) -> None:
        """End the workers now. Another pass would start new ones."""
        for feed in list(self._feeds):
            feed.close()
        self._idle_feed = None

    @property
    def batch_size(self) -> int:
        """The samples in a batch. For another size, make another `Loader`."""
        return self._batch_size

    @property
    def _samples(self) -> int:
        return len(self.dataset if self._subset is None else self._subset)

    def _rank_and_ranks(self) -> tuple[int, int]:
        """Asked late, because a framework may start its ranks after this is made."""
        if self._share:
            return self._share
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return 0, 1

    def _pass(self, device: torch.device, epoch: int, rng: np.random.Generator) -> Iterator[Sample]:
        numbers, drawn = self._own_share(rng)
        rows = [
            slice(first, first + self.batch_size) for first in range(0, len(self) * self.batch_size, self.batch_size)
        ]
        # A second pass that runs beside this one gets workers of its own.
        feed, self._idle_feed = self._idle_feed, None
        if feed is None or not feed.is_usable:
            feed = self._new_feed(device)

        def as_tensors(own: slice, batch: Sample) -> Sample:
            if len(self._orientations) > 1:
                batch["orientation"] = drawn[own]
            return {key: value if isinstance(value, list) else torch.from_numpy(value) for key, value in batch.items()}

        try:
            batches = map(as_tensors, rows, feed.stream((numbers[own].tolist() for own in rows), epoch))
            with self._made_ready(batches, device) as ready:
                yield from self.sampler.counting(map(functools.partial(self._transformed, device=device), ready))
        finally:
            self._idle_feed = feed

    def _made_ready(self, batches: Iterator[Sample], device: torch.device) -> AbstractContextManager[Iterator[Sample]]:
        if device.type == "cpu":
            return nullcontext(map(self._scaled, batches))
        # Its thread must have let go of the feed before another pass takes that, also after an error.
        return closing(on_device(batches, device, self._scaled))

    def _own_share(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """This rank's samples in their order, and the orientation of each."""
        rank, ranks = self._rank_and_ranks()
        numbers = np.arange(len(self.dataset)) if self._subset is None else self._subset
        if self._shuffle:
            numbers = rng.permutation(numbers)
        numbers = np.resize(numbers, math.ceil(len(numbers) / ranks) * ranks)
        return numbers[rank::ranks], rng.choice(self._orientations, len(numbers))[rank::ranks].copy()

    def _new_feed(self, device: torch.device) -> Feed:
        batches = self.dataset.batches if device.type == "cpu" else self.dataset.batches.unscaled()
        rows = max(min(self.batch_size, self._samples), 1)
        feed = Feed(batches, rows, self._workers or _default_workers())
        self._feeds.add(feed)
        if device.type == "cuda":
            pin(feed, device)
        return feed

    def _scaled(self, batch: Sample) -> Sample:
        data = self.dataset
        if "orientation" in batch:
            batch = orient(batch, data.batches.image_keys)
        if not data.raw:
            batch = Scale(data.scaling)(batch)
        return batch

    def _transformed(self, batch: Sample, device: torch.device) -> Sample:
        """On the caller's thread, so that random transforms draw their numbers in the same order in each run."""
        transforms = self.dataset.transforms
        if transforms is None:
            return batch
        samples = (dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True))
        collated = default_collate([transforms(sample) for sample in samples])
        return cast(Sample, tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), collated))


class _PassCount:
    """What ranks agree on their order by. Frameworks look for a `sampler` to tell the epoch to."""

    def __init__(self) -> None:
        self.passes = 0

    def set_epoch(self, epoch: int) -> None:
        self.passes = epoch

    def counting(self, batches: Iterator[Sample]) -> Iterator[Sample]:
        """A look at the first batch, which one rank may take alone, is no pass."""
        yield from itertools.islice(batches, 1)
        self.passes += 1
        yield from batches


def _checked_share(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise InputError("Give both `rank` and `world_size`, with the rank from 0 and below that, or neither.")
    return rank, world_size


def _unwrapped(data: object) -> tuple[Sen12Dataset, Array | None]:
    """The dataset under any number of subsets, and which of its samples those leave."""
    if type(data) is Subset:
        dataset, outer = _unwrapped(data.dataset)
        indices: Sequence[int] = data.indices
        return dataset, (np.arange(len(dataset)) if outer is None else outer)[np.array(indices, np.int64)]
    if not isinstance(data, Sen12Dataset) or type(data).__getitem__ is not Sen12Dataset.__getitem__:
        raise InputError(
            f"Loader takes a Sen12Dataset or a Subset of one, and would pass over what {type(data).__name__} does to "
            "each sample. Give that to a DataLoader, or give Sen12Dataset `transforms`."
        )
    return data, None


def _default_workers() -> int:
    ranks_here = os.environ.get("LOCAL_WORLD_SIZE")
    if ranks_here is None and torch.distributed.is_available() and torch.distributed.is_initialized():
        ranks_here = str(min(torch.distributed.get_world_size(), max(torch.cuda.device_count(), 1)))
    own_cores = max(cores() // int(ranks_here or 1), 1)
    return min(own_cores - 1 if own_cores >= CORES_TO_SPARE_ONE else own_cores, MAX_WORKERS)
