"""What all drop-in datasets share."""

import os
from typing import Any, ClassVar, Unpack, get_args

import torch

from sen12builder.bands import CLOUD_AND_SHADOW, CLOUD_CLASSES, L1C_BANDS, L2A_BANDS, Mask
from sen12builder.errors import InputError
from sen12builder.recipe import require_all_bands
from sen12builder.samples.names import sample_name, with_inputs
from sen12builder.samples.selection import Task
from sen12builder.torch.dataset import DatasetKeywords, Sen12Dataset
from sen12builder.torch.sample import Sample

CLOUD = (*(kind.value for kind in CLOUD_CLASSES), CLOUD_AND_SHADOW)
SHADOW = (Mask.SHADOW, CLOUD_AND_SHADOW)
CLOUD_OR_SHADOW = (*CLOUD, *SHADOW)
WITH_OPTICAL_INPUTS: tuple[Task, ...] = ("multitemporal", "monotemporal")
_CIRRUS = L1C_BANDS.index("B10")


class Contract(torch.utils.data.Dataset[Any]):
    """A view of `data`, a `Sen12Dataset` that is opened with `defaults` unless told otherwise.

    It takes only the `tasks` that it can convert. If it is `named`, a dict with a target also gets
    the key `sample_name`.
    """

    defaults: ClassVar[DatasetKeywords] = {}
    tasks: ClassVar[tuple[Task, ...]] = get_args(Task)
    named: ClassVar[bool] = True
    has_13_bands: ClassVar[bool] = True

    def __init__(self, root: str | os.PathLike[str], split: str, **options: Unpack[DatasetKeywords]) -> None:
        self.transforms = options.pop("transforms", None)
        keywords = self.defaults | options
        if options.get("samples") and "patch" not in options:
            keywords.pop("patch", None)
        if options.get("protocol") and "random_crops" not in options:
            keywords.pop("random_crops", None)
        if "task" in keywords and keywords["task"] not in self.tasks:
            fitting = " or ".join(f"`task={task!r}`" for task in self.tasks)
            raise InputError(f"{type(self).__name__} does not fit the task {keywords['task']!r}. Give {fitting}.")
        self.data = Sen12Dataset(root, split, **keywords)
        if self.has_13_bands and keywords.get("bands") is None:
            require_all_bands(self.data.bands, f"A sample of {type(self).__name__}")

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> Any:
        sample = self._converted(index)
        return self.transforms(sample) if self.transforms else sample

    def __repr__(self) -> str:
        return f"{type(self).__name__} of {self.data!r}"

    def set_epoch(self, epoch: int) -> None:
        """Draw the inputs and crops of this epoch, as `Sen12Dataset.set_epoch` does."""
        self.data.set_epoch(epoch)

    def convert(self, sample: Sample) -> Any:
        """One of our samples as one of theirs."""
        raise NotImplementedError

    def _converted(self, index: int) -> Any:
        ours = self.data[index]
        theirs = self.convert(ours)
        if self.named and isinstance(theirs, dict) and "target_time" in ours:
            theirs["sample_name"] = with_inputs(name_of(ours), ours)
        return theirs

    def _13_bands(self, optical: torch.Tensor) -> torch.Tensor:
        """L2A has no B10, so zero reflectance stands in for it."""
        if self.data.bands != L2A_BANDS:
            return optical
        offset = self.data.scaling.s2_offset
        scaled_zero = 0 if isinstance(offset, tuple) else offset
        cirrus = torch.full_like(optical[..., :1, :, :], scaled_zero)
        before = optical[..., :_CIRRUS, :, :]
        after = optical[..., _CIRRUS:, :, :]
        return torch.cat([before, cirrus, after], -3)


def name_of(sample: Sample, seconds: Any = None) -> str:
    """The sample's site and window, with a time. By default that is the target's."""
    if seconds is None:
        seconds = sample["target_time"]
    return sample_name(sample["site"], sample["window"].tolist(), seconds)


def flags(mask: torch.Tensor, kinds: tuple[int, ...]) -> torch.Tensor:
    """As float32, 1 where the mask has one of these classes and 0 elsewhere."""
    return torch.isin(mask, torch.tensor(kinds, dtype=mask.dtype)).float()
