"""The loaders of SEN12MS-CR and SEN12MS-CR-TS, as UnCRtainTS and CR-TS Net use them."""

from typing import Any, ClassVar

import numpy as np

from sen12builder.bands import DAY_S
from sen12builder.samples.selection import Task
from sen12builder.torch.contracts.contract import CLOUD, WITH_OPTICAL_INPUTS, Contract, flags, name_of
from sen12builder.torch.dataset import DatasetKeywords
from sen12builder.torch.sample import Sample

SENTINEL_1_LAUNCH_DAY = int(np.datetime64("2014-04-03").astype(int))


class UnCRtainTS(Contract):
    """UnCRtainTS and the SEN12MS-CR-TS loader: `input` and `target` hold lists over time of NumPy values."""

    tasks: ClassVar[tuple[Task, ...]] = WITH_OPTICAL_INPUTS

    def convert(self, sample: Sample) -> Any:
        """Masks are 1 for cloud, without shadows."""
        inputs = [sample[key] for key in ("s2", "s1", "mask", "time", "s1_time")]
        target = [sample[key][None] for key in ("target", "target_s1", "target_mask", "target_time", "target_s1_time")]
        times = [*sample["time"].tolist(), int(sample["target_time"])]
        *input_ranks, target_rank = np.argsort(np.argsort(times)).tolist()
        return {
            "input": self._dates(sample, *inputs) | {"idx": input_ranks},
            "target": self._dates(sample, *target) | {"idx": target_rank},
            "coverage bin": True,
        }

    def _dates(self, sample: Sample, s2: Any, s1: Any, mask: Any, time: Any, s1_time: Any) -> Sample:
        cloud = flags(mask, CLOUD).numpy()
        return {
            "S1": list(s1.numpy()),
            "S2": list(self._13_bands(s2).numpy()),
            "masks": list(cloud),
            "coverage": list(cloud.mean((1, 2))),
            "S1 TD": (s1_time // DAY_S - SENTINEL_1_LAUNCH_DAY).tolist(),
            "S2 TD": (time // DAY_S - SENTINEL_1_LAUNCH_DAY).tolist(),
            "S1 path": [f"S1/{name_of(sample, seconds)}" for seconds in s1_time],
            "S2 path": [f"S2/{name_of(sample, seconds)}" for seconds in time],
            "coord": [sample["bounds"].double().tolist()] * len(time),
        }


class Sen12MsCr(UnCRtainTS):
    """UnCRtainTS's single-date loader: no lists and no dates."""

    defaults: ClassVar[DatasetKeywords] = {"task": "monotemporal"}

    def convert(self, sample: Sample) -> Any:
        """The target has neither radar nor mask."""
        series = super().convert(sample)
        input_keys = ("S1", "S2", "masks", "coverage", "S1 path", "S2 path", "coord")
        target_keys = ("S2", "S2 path", "coord")
        return {
            "input": {key: series["input"][key][0] for key in input_keys},
            "target": {key: series["target"][key][0] for key in target_keys},
        }


class CrTsNet(Contract):
    """CR-TS Net of SEN12MS-CR-TS: lists over time, with optical from 0 to 5 and radar from 0 to 2.

    That is the range of its published network, which needs the flag `alter_initial_model`. Without it, the
    repository works from -1 to 1: give `scaling="pix2pix"`.
    """

    defaults: ClassVar[DatasetKeywords] = {"scaling": "dsen2cr"}
    tasks: ClassVar[tuple[Task, ...]] = WITH_OPTICAL_INPUTS

    def convert(self, sample: Sample) -> Any:
        """Masks are (1, H, W)."""
        return {
            "A_S1": list(sample["s1"]),
            "A_S2": list(self._13_bands(sample["s2"])),
            "A_mask": list(flags(sample["mask"], CLOUD)[:, None]),
            "B": self._13_bands(sample["target"]),
            "B_S1": sample["target_s1"],
            "B_mask": flags(sample["target_mask"], CLOUD)[None],
            "image_path": name_of(sample),
            "coverage_bin": True,
        }
