"""The formulas and baselines of published repositories, with their quirks. `docs/benchmarks.md` names each."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sen12builder.bands import CLOUD_AND_SHADOW, Mask
from sen12builder.torch.averaging import MAX_PSNR_DB
from sen12builder.torch.maps import similarity_map
from sen12builder.torch.sample import Sample

PUBLISHED_METRICS = ("ssim", "psnr", "sam", "rmse", "mae")
_IMAGE = (1, 2, 3)

Formulas = Callable[[Tensor, Tensor, Tensor], dict[str, Tensor]]
"""From (B, C, H, W) prediction and target, and the target's mask, to each metric's (B,) values."""


def _uncrtaints(prediction: Tensor, target: Tensor, _: Tensor, off_centre_px: float = 0) -> dict[str, Tensor]:
    """Every pixel counts. A black one has no angle, which leaves its image out of the mean of SAM."""
    rmse = (prediction - target).square().mean(_IMAGE).sqrt()
    cosine = (prediction * target).sum(1) / target.square().sum(1).sqrt() / prediction.square().sum(1).sqrt()
    return {
        "ssim": similarity_map(prediction, target, off_centre_px=off_centre_px).mean(_IMAGE),
        "psnr": -20 * rmse.log10(),
        "sam": cosine.clamp(-1, 1).acos().rad2deg().mean((1, 2)),
        "rmse": rmse,
        "mae": (prediction - target).abs().mean(_IMAGE),
    }


def _glf_cr(prediction: Tensor, target: Tensor, target_mask: Tensor) -> dict[str, Tensor]:
    found = _uncrtaints(prediction, target, target_mask, off_centre_px=0.5)
    return found | {"psnr": found["psnr"].nan_to_num(posinf=MAX_PSNR_DB)}


def _allclear(prediction: Tensor, target: Tensor, target_mask: Tensor) -> dict[str, Tensor]:
    """The target's cloud and shadow are left out. Its angle lies between whole columns of a band."""
    clear = (target_mask == Mask.CLEAR)[:, None].expand_as(target).float()

    def mean(values: Tensor) -> Tensor:
        return (values * clear).sum(_IMAGE) / clear.sum(_IMAGE)

    rmse = mean((prediction - target).square()).sqrt()
    cosine = (normalize(prediction, dim=2) * normalize(target, dim=2)).sum(2, keepdim=True)
    return {
        "ssim": mean(similarity_map(prediction * clear, target * clear)),
        "psnr": -20 * rmse.log10(),
        "sam": mean(cosine.clamp(-1, 1).acos().rad2deg()),
        "rmse": rmse,
        "mae": mean((prediction - target).abs()),
    }


def _allclear_least_cloudy(batch: Sample) -> Tensor:
    """A pixel under both cloud and shadow counts twice."""
    flags = (batch["mask"] != Mask.CLEAR).int() + (batch["mask"] == CLOUD_AND_SHADOW)
    best = flags.flatten(2).sum(2).argmin(1)
    chosen: Tensor = batch["s2"][torch.arange(len(best)), best]
    return chosen


def _allclear_mosaic(batch: Sample) -> Tensor:
    """Ground that no input shows stays black."""
    clear = (batch["mask"] == Mask.CLEAR)[:, :, None]
    mosaic: Tensor = (batch["s2"] * clear).sum(1) / clear.sum(1).clamp(min=1)
    return mosaic


FORMULAS: Mapping[str, Formulas] = {
    "sen12ms-cr-ts": _uncrtaints,
    "sen12ms-cr": _glf_cr,
    "sen12ms-cr-uncrtaints": _uncrtaints,
    "allclear": _allclear,
}
OWN_BASELINES = {"allclear": {"least-cloudy": _allclear_least_cloudy, "mosaic": _allclear_mosaic}}
