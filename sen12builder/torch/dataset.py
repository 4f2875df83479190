"""The torch Dataset."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import torch
from torch.utils.data import get_worker_info

from sen12builder.errors import InputError
from sen12builder.samples.batches import Batches
from sen12builder.samples.choice import Choice
from sen12builder.samples.from_lists import list_of
from sen12builder.samples.scaling import Scaling
from sen12builder.samples.selection import SelectionKeywords
from sen12builder.samples.sites import Where
from sen12builder.store.cache import ChunkCache
from sen12builder.store.dataset import Dataset
from sen12builder.support.settings import expanded
from sen12builder.support.wording import counted
from sen12builder.torch.memory import recycled_array, shared_array
from sen12builder.torch.sample import Sample
from sen12builder.torch.stacking import rows_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_THREADS = 8
_BYTES_PER_GB = 1e9
_NO_EPOCH = -1
_DRAWN_EPOCHS = 2**62


class DatasetKeywords(SelectionKeywords, total=False):
    """All keywords of `Sen12Dataset`, for what passes them on to it."""

    bands: str | Sequence[str] | None
    scaling: str | Scaling | None
    protocol: str | None
    samples: str | os.PathLike[str] | None
    raw: bool
    align: bool
    nbar: bool
    layers: str | Sequence[str]
    where: Where | None
    varies: bool | None
    transforms: Callable[[Any], Any] | None
    cache_gb: float
    cache_dir: str | os.PathLike[str] | None


class Sen12Dataset(torch.utils.data.Dataset[Sample]):
    """Samples of a built dataset, as flat dicts that a plain `DataLoader` batches.

    For T input dates, C bands and a patch of H x W:

    - `s2` (T, C, H, W) and `target` (C, H, W): reflectance, float32 and scaled.
    - `s1` (T, 2, H, W) and `target_s1` (2, H, W): VV and VH, float32 and scaled.
    - `mask` (T, H, W) and `target_mask` (H, W): uint8; 0 clear, 1 thick cloud, 2 thin cloud, 3 shadow,
      255 no data.
    - `days` (T,): from the target to each input. `site`, `window`, `bounds` and the times say where and when.

    Args:
        root: The dataset's folder or URL.
        split: `train`, `val`, `test` or `all`.
        bands: The optical bands, in order. By default all that are stored.
        scaling: A name in `PRESETS`, `standard`, or a `Scaling`. By default `uncrtaints`, or the protocol's.
        protocol: For an imported benchmark, choose samples and masks as its own repository does.
        samples: A file that `save_samples` wrote, or the name of one of a benchmark's lists.
        raw: Give the stored 16-bit integers, for `Scale` to scale on the GPU.
        align: Move each frame back by its measured shift, where that is confident.
        nbar: Correct reflectance to a view from straight above. It needs the layer `view-angles`.
        layers: Static layers, such as `dem`. Each is a key of the sample, (H, W) or (C, H, W), as it is stored.
        where: Keep only sites with these properties, or for which this function is true.
        varies: Whether inputs and crops are drawn anew. By default for `train`, and for `all` with
            `random_crops`. They follow torch's random numbers, or after `set_epoch` only the epoch.
        transforms: Maps a sample to a sample.
        cache_gb: The most that is kept on local disk of a dataset in a bucket.
        cache_dir: Where that is kept. By default in the user's cache folder.
        **selection: `task`, `inputs`, `patch` and the other limits in `docs/training.md`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        split: str,
        *,
        bands: str | Sequence[str] | None = None,
        scaling: str | Scaling | None = None,
        protocol: str | None = None,
        samples: str | os.PathLike[str] | None = None,
        raw: bool = False,
        align: bool = False,
        nbar: bool = False,
        layers: str | Sequence[str] = (),
        where: Where | None = None,
        varies: bool | None = None,
        transforms: Callable[[Sample], Sample] | None = None,
        cache_gb: float = 20,
        cache_dir: str | os.PathLike[str] | None = None,
        **selection: Unpack[SelectionKeywords],
    ) -> None:
        if "transform" in selection or not (transforms is None or callable(transforms)):
            raise InputError("Give `transforms` one function that maps a sample to a sample.")
        dataset = Dataset(root)
        choice = Choice.of(dataset, split, selection, protocol, samples)
        self.selection = choice.selection
        self.protocol = choice.protocol.name if choice.protocol else None
        self.transforms = transforms
        self.raw = raw
        self.split = split
        if varies is None:
            varies = split == "train" or (split == "all" and selection.get("random_crops", False))
        self.varies = varies
        self.root = str(dataset.location)
        self.batches = Batches(
            dataset,
            split,
            choice,
            bands=bands,
            scaling=scaling,
            raw=raw,
            align=align,
            nbar=nbar,
            layers=layers,
            where=where,
            varies=varies,
            cache=ChunkCache(cache_gb * _BYTES_PER_GB, cache_dir) if cache_gb else None,
        )
        self.bands = self.batches.bands
        self.layers = {added.name: added for added in self.batches.layers}
        self.scaling = self.batches.scaling
        # In shared memory, so that it reaches persistent workers.
        self._epoch = torch.tensor(_NO_EPOCH).share_memory_()

    def __len__(self) -> int:
        return len(self.batches)

    def __repr__(self) -> str:
        sampler = self.batches.sampler
        sites = counted(len(set(sampler.sites().tolist())), "site")
        samples = f"{counted(len(self), f'{self.selection.task} sample')} of {sites} in {self.split!r}"
        sizes = f"{counted(sampler.steps, 'date')}, {counted(len(self.bands), 'band')}, {sampler.patch} px"
        return f"<{type(self).__name__} at {self.root}: {samples}; {sizes}>"

    def __getitem__(self, index: int) -> Sample:
        return dict(self._rows([index])[0])

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        if type(self).__getitem__ is not Sen12Dataset.__getitem__:
            # A DataLoader prefers this method, and would pass over what a subclass does to each sample.
            return [self[index] for index in indices]
        return self._rows(indices)

    def _rows(self, indices: Sequence[int]) -> list[Sample]:
        # A range counts negative indices from the end, and raises IndexError beyond it.
        all_numbers = range(len(self))
        numbers = [all_numbers[operator.index(index)] for index in indices]
        in_worker = get_worker_info() is not None
        allocate = shared_array if in_worker and self.transforms is None and len(numbers) > 1 else recycled_array
        threads = 1 if in_worker else min(torch.get_num_threads(), MAX_THREADS)
        is_drawn = self.epoch is None and self.varies
        epochs = drawn_epochs(len(numbers)) if is_drawn else [self.epoch or 0] * len(numbers)
        batch = self.batches.batch(numbers, epochs, threads, allocate)
        rows = rows_of(batch)
        if self.transforms:
            return [self.transforms(dict(row)) for row in rows]
        return rows

    @property
    def epoch(self) -> int | None:
        """The one that was set, if any."""
        epoch = int(self._epoch)
        return None if epoch == _NO_EPOCH else epoch

    def set_epoch(self, epoch: int) -> None:
        """From now on, inputs and crops depend only on `seed` and the epoch. So call it before each, or never."""
        if epoch < 0:
            raise InputError(f"Epochs count from 0, so {epoch} is none.")
        self._epoch.fill_(epoch)

    def save_samples(self, path: str | os.PathLike[str]) -> None:
        """Write which dates and windows make each sample. With `samples=path`, they stay so when masks change."""
        listed = list_of(self.batches.sampler, Dataset(self.root, warn=False), self.epoch or 0)
        listed.protocol = self.protocol
        try:
            expanded(path).write_bytes(listed.to_bytes())
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Give a file in a folder that exists.") from None

    def plot(self, sample: Sample, show_titles: bool = True, suptitle: str | None = None) -> "Figure":
        """Draw a sample's dates in columns, with its `prediction` if it has one."""
        from sen12builder.torch.plot import plot_sample

        if not isinstance(sample, Mapping) or sample["time"].ndim > 1:
            raise InputError("Give plot one sample, such as data[0], and neither a batch nor a number.")
        scaled = Scale(self.scaling)(sample)
        return plot_sample(
            scaled, self.bands, self.scaling, [added.layer for added in self.layers.values()], show_titles, suptitle
        )


def drawn_epochs(count: int) -> list[int]:
    """Stand-ins for an epoch that nobody sets. They repeat under `torch.manual_seed`, also in workers."""
    return torch.randint(_DRAWN_EPOCHS, (count,), device="cpu").tolist()


class Scale(torch.nn.Module):
    """Scales a batch of `Sen12Dataset(raw=True)` on whatever device it is on. Floats pass unchanged."""

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        self.scaling = scaling

    def forward(self, batch: Sample) -> Sample:
        """The batch as `raw=False` would have given it."""
        scaled = dict(batch)
        for key in ("s2", "target"):
            if _is_raw(batch, key):
                scaled[key] = self.scaling.optical(batch[key])
        for key in ("s1", "target_s1"):
            if _is_raw(batch, key):
                percentiles = batch[f"{key}_percentiles"].to(batch[key].device)
                scaled[key] = self.scaling.radar(batch[key], percentiles)
        return scaled


def _is_raw(batch: Sample, key: str) -> bool:
    return key in batch and not batch[key].is_floating_point()
