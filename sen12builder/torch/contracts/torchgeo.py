"""The samples of torchgeo's datasets."""

from typing import Any, ClassVar

import torch

from sen12builder.bands import REFLECTANCE_SCALE
from sen12builder.torch.contracts.contract import Contract
from sen12builder.torch.dataset import DatasetKeywords
from sen12builder.torch.sample import Sample


class TorchGeo(Contract):
    """torchgeo: only tensors, unscaled. `image` is (T, C, H, W) with radar in dB after the optical bands."""

    defaults: ClassVar[DatasetKeywords] = {"scaling": "physical"}
    named = False
    has_13_bands = False

    def convert(self, sample: Sample) -> Any:
        """Optical values are reflectance x 10000."""
        channels = [sample["s1"]]
        if "s2" in sample:
            channels.insert(0, _as_stored(sample["s2"]))
        left, bottom, right, top = sample["bounds"].tolist()
        times = sample["time"][sample["time"] != 0].tolist()
        side = sample["s1"].shape[-1]
        step_x, step_y = (right - left) / side, (top - bottom) / side
        affine = [step_x, 0, left, 0, -step_y, top, 0, 0, 1]
        # Start, stop and step along x, y and time.
        bounds = [left, right, step_x, bottom, top, step_y, times[0], times[-1], 1]
        converted = {
            "image": torch.cat(channels, 1),
            "transform": torch.tensor(affine, dtype=torch.float64),
            "bounds": torch.tensor(bounds, dtype=torch.float64),
        }
        if "mask" in sample:
            converted["mask"] = sample["mask"].long()
        if "target" in sample:
            converted["target"] = _as_stored(sample["target"])
        return converted | {name: sample[name] for name in self.data.layers}


def _as_stored(reflectance: torch.Tensor) -> torch.Tensor:
    return (reflectance * REFLECTANCE_SCALE).round()
