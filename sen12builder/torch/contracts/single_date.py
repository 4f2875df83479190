"""GLF-CR and DSen2-CR, which clear one cloudy date with its radar."""

from typing import Any, ClassVar

import torch

from sen12builder.samples.sampler import DEFAULT_PATCH
from sen12builder.samples.selection import Task
from sen12builder.torch.contracts.contract import CLOUD_OR_SHADOW, WITH_OPTICAL_INPUTS, Contract, flags, name_of
from sen12builder.torch.dataset import DatasetKeywords
from sen12builder.torch.sample import Sample


class GlfCr(Contract):
    """GLF-CR: one cloudy date, in patches of 128."""

    defaults: ClassVar[DatasetKeywords] = {
        "task": "monotemporal",
        "scaling": "glfcr",
        "patch": DEFAULT_PATCH // 2,
        "random_crops": True,
    }
    tasks: ClassVar[tuple[Task, ...]] = WITH_OPTICAL_INPUTS

    def convert(self, sample: Sample) -> Any:
        """`cloud_mask` is 1 for cloud or shadow."""
        return {
            "cloudy_data": self._13_bands(sample["s2"][0]),
            "cloudfree_data": self._13_bands(sample["target"]),
            "SAR_data": sample["s1"][0],
            "cloud_mask": flags(sample["mask"][0], CLOUD_OR_SHADOW),
            "file_name": f"{name_of(sample)}.tif",
        }


class DSen2Cr(GlfCr):
    """DSen2-CR: `([cloudy, radar], target)`, with the mask as the target's 14th channel."""

    defaults: ClassVar[DatasetKeywords] = GlfCr.defaults | {"scaling": "dsen2cr"}

    def convert(self, sample: Sample) -> Any:
        """The mask is 1 for cloud or shadow."""
        parts = super().convert(sample)
        inputs = [parts["cloudy_data"], parts["SAR_data"]]
        target = torch.cat([parts["cloudfree_data"], parts["cloud_mask"][None]])
        return inputs, target
