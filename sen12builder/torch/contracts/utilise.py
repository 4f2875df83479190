"""U-TILISE, which fills gaps in a series of clear dates."""

import operator
import os
from collections.abc import Sequence
from typing import Any, ClassVar, Unpack

import numpy as np
import torch

from sen12builder.bands import DAY_S, L1C_BANDS, L2A_BANDS, Mask
from sen12builder.errors import InputError
from sen12builder.samples.selection import Task
from sen12builder.support.wording import counted
from sen12builder.torch.contracts.contract import CLOUD, Contract, flags, name_of
from sen12builder.torch.dataset import DatasetKeywords
from sen12builder.torch.sample import Sample

# One date to mask, and one before it that is not masked.
_FEWEST_DATES = 2
_RADAR_CHANNELS = 2
_RGB = ("B04", "B03", "B02")
_NIR = "B08"


class UTilise(Contract):
    """U-TILISE: a clear series `y`, and `x` with real cloud shapes set to 1 in half of its dates.

    The defaults are the rules of its configuration for SEN12MS-CR-TS. A window's clear dates are cut into runs of
    `length`, and a series is the longest stretch of a run that has no gap of more than `max_gap_days`.

    Args:
        root: The dataset's folder or URL.
        split: `train`, `val`, `test` or `all`.
        min_length: The fewest dates in a series. Shorter ones are left out.
        max_gap_days: The most days from one date to the next, or None for no limit.
        with_radar: Append VV and VH to `x`, as its `include_S1` does.
        **options: Those of `Sen12Dataset`.
    """

    defaults: ClassVar[DatasetKeywords] = {
        "task": "sequence",
        "length": 10,
        "overlay_clouds": True,
        "scaling": "utilise",
    }
    tasks: ClassVar[tuple[Task, ...]] = ("sequence",)
    # This makes its loader pad the series of a batch.
    variable_seq_length = True

    def __init__(
        self,
        root: str | os.PathLike[str],
        split: str,
        *,
        min_length: int = 5,
        max_gap_days: float | None = 28,
        with_radar: bool = False,
        **options: Unpack[DatasetKeywords],
    ) -> None:
        _check_rules(min_length, max_gap_days, options)
        super().__init__(root, split, **options)
        self.min_length = min_length
        self.max_gap_days = max_gap_days
        self.with_radar = with_radar
        self._numbers = self._long_enough()

        # Its training script reads these by name.
        sampler = self.data.batches.sampler
        bands = L1C_BANDS if self.data.bands == L2A_BANDS else self.data.bands
        self.seq_length = sampler.steps
        self.image_size = (sampler.patch, sampler.patch)
        self.num_channels = len(bands) + (_RADAR_CHANNELS if with_radar else 0)
        self.c_index_rgb = torch.tensor([bands.index(band) if band in bands else 0 for band in _RGB])
        self.c_index_nir = torch.tensor([bands.index(_NIR) if _NIR in bands else torch.nan])

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        rules = f"min_length={self.min_length}, max_gap_days={self.max_gap_days}, with_radar={self.with_radar}"
        return f"{type(self).__name__}({len(self):,} series, {rules}) of {self.data!r}"

    def convert(self, sample: Sample) -> Any:
        """Like its own, a series is as long as it is; its collate function pads."""
        run_times = sample["time"][sample["present"]]
        stretch = _longest_stretch(run_times.tolist(), self.max_gap_days)
        times = run_times[stretch]
        clear = self._13_bands(sample["target"][stretch])
        masks = _cloud_shapes(sample, len(times))
        inputs = torch.where(masks > 0, 1, clear)
        if self.with_radar:
            inputs = torch.cat([inputs, sample["s1"][stretch]], 1)

        dates = times.numpy().astype("datetime64[s]").astype("datetime64[D]")
        day_of_year = dates - dates.astype("datetime64[Y]")
        day_of_series = dates - dates[0]
        unfit_as_truth = sample["target_mask"][stretch, None] != Mask.CLEAR
        name = name_of(sample, times[0])
        return {
            "x": inputs,
            "y": clear,
            "masks": masks,
            # Padded with zeros like the rest, which keeps the padding out of the loss.
            "masks_valid_obs": torch.ones(len(times)),
            "cloud_mask": unfit_as_truth.float(),
            "position_days": torch.from_numpy(day_of_year.astype(np.float32)),
            "days": torch.from_numpy(day_of_series.astype(np.float32)),
            "c_index_rgb": self.c_index_rgb,
            "c_index_nir": self.c_index_nir,
            "filepath": name,
            "sample_name": name,
        }

    def _converted(self, index: int) -> Any:
        position = range(len(self))[operator.index(index)]
        series = super()._converted(self._numbers[position])
        return series | {"sample_index": position}

    def _long_enough(self) -> list[int]:
        """The numbers of the samples of `data` that hold a series. No site is opened."""
        sampler = self.data.batches.sampler
        lengths = []
        for number in range(len(sampler)):
            times = [step.time for step in sampler.pick(number).inputs]
            lengths.append(len(times[_longest_stretch(times, self.max_gap_days)]))
        if max(lengths) < self.min_length:
            raise InputError(
                f"No series has `min_length={self.min_length}` clear dates with `max_gap_days={self.max_gap_days}` "
                f"and `length={self.data.selection.length}`: the longest has {counted(max(lengths), 'date')}. "
                "Loosen one of them, or build with more dates."
            )
        return [number for number, length in enumerate(lengths) if length >= self.min_length]


def _check_rules(min_length: int, max_gap_days: float | None, options: DatasetKeywords) -> None:
    if min_length < _FEWEST_DATES:
        raise InputError(f"`min_length={min_length}` leaves no date to mask. Give {_FEWEST_DATES} or more.")
    if max_gap_days is not None and not max_gap_days > 0:
        raise InputError(f"`max_gap_days={max_gap_days}` admits no series. Give more than 0, or None for no limit.")
    if not options.get("overlay_clouds", True):
        raise InputError("UTilise takes its clear series and its masks from `overlay_clouds=True`. Leave it on.")
    has_rules = min_length > _FEWEST_DATES or max_gap_days is not None
    if has_rules and options.get("random_crops"):
        raise InputError(
            "A window that `random_crops` moves has other clear dates, which may break the rules of a series. "
            f"Give a smaller `stride` instead, or `min_length={_FEWEST_DATES}` and `max_gap_days=None`."
        )


def _longest_stretch(times: Sequence[int], max_gap_days: float | None) -> slice:
    """Of POSIX seconds in order, the most that follow each other within so many calendar days."""
    if max_gap_days is None:
        return slice(0, len(times))
    gaps = np.diff(np.array(times) // DAY_S)
    after_a_gap = np.flatnonzero(gaps > max_gap_days) + 1
    edges = [0, *after_a_gap.tolist(), len(times)]
    longest = int(np.diff(edges).argmax())
    return slice(edges[longest], edges[longest + 1])


def _cloud_shapes(sample: Sample, dates: int) -> torch.Tensor:
    """(T, 1, H, W): the clouds that were laid over the run, dealt out to half of a series, but never its first date."""
    overlaid = (sample["mask"] != sample["target_mask"]).flatten(1).any(1)
    lent = flags(sample["mask"][overlaid], CLOUD)
    # Seeded by the sampler's own draw, so that the masks vary when the sample does, and only then.
    rng = np.random.default_rng([int(sample["time"][0]), int(lent.count_nonzero()), *overlaid.tolist()])
    count = min(dates // 2, len(lent))
    masked_dates = rng.choice(np.arange(1, dates), count, replace=False)
    masks = torch.zeros(dates, 1, *lent.shape[1:])
    masks[masked_dates.tolist(), 0] = lent[:count]
    return masks
