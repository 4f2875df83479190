"""Losses for cloud removal. Images are (B, C, H, W), and a `mask` is (B, H, W) or (B, T, H, W).

Of several dates, a pixel takes the worst class. With `target_mask`, cloud and no-data in the target add nothing.
All work in float32, also under autocast.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from sen12builder.torch.maps import angle_map, away_from_gaps, similarity_map
from sen12builder.torch.regions import regions, require_alike, worst_view

__all__ = ["carl_loss", "class_weighted_loss", "local_loss", "perceptual_loss", "sam_loss", "ssim_loss"]


def carl_loss(
    prediction: Tensor,
    target: Tensor,
    cloudy: Tensor,
    mask: Tensor,
    *,
    weight: float = 1,
    target_mask: Tensor | None = None,
) -> Tensor:
    """The cloud-adaptive regularised loss: L1 to the target under cloud and shadow and to the `cloudy` input
    elsewhere, plus `weight` times L1 to the target everywhere."""
    return class_weighted_loss(
        prediction, target, cloudy, mask, thick=0, thin=0, shadow=0, whole=weight, target_mask=target_mask
    )


def class_weighted_loss(
    prediction: Tensor,
    target: Tensor,
    cloudy: Tensor,
    mask: Tensor,
    *,
    thick: float = 1,
    thin: float = 1,
    shadow: float = 1,
    adaptive: float = 1,
    whole: float = 1,
    target_mask: Tensor | None = None,
) -> Tensor:
    """L1 under each class, CARL's adaptive term and L1 everywhere, each weighted and divided by all values."""
    require_alike(prediction, target, cloudy)
    where = regions(target, mask, target_mask, worst_view)
    by_class = thick * where["thick"] + thin * where["thin"] + shadow * where["shadow"]
    to_target = by_class + adaptive * where["cloudy"] + whole * _counted(target, target_mask)
    to_input = adaptive * where["clear"]
    return _l1(prediction, target, to_target) + _l1(prediction, cloudy, to_input)


def local_loss(prediction: Tensor, target: Tensor, mask: Tensor, *, target_mask: Tensor | None = None) -> Tensor:
    """L1 under cloud and shadow only, divided by all values."""
    require_alike(prediction, target)
    return _l1(prediction, target, regions(target, mask, target_mask, worst_view)["cloudy"])


def perceptual_loss(prediction: Tensor, target: Tensor, features: Callable[[Tensor], Tensor]) -> Tensor:
    """The mean L1 between what a network of your own, such as VGG16's first layers, makes of each."""
    with torch.no_grad():
        wanted = features(target)
    return (features(prediction).float() - wanted.float()).abs().mean()


def sam_loss(prediction: Tensor, target: Tensor, *, target_mask: Tensor | None = None) -> Tensor:
    """The mean spectral angle in radians. The images must be proportional to reflectance."""
    require_alike(prediction, target)
    angles = angle_map(prediction.float(), target.float())
    return _mean(angles, _counted(target, target_mask))


def ssim_loss(prediction: Tensor, target: Tensor, *, target_mask: Tensor | None = None) -> Tensor:
    """One less the mean SSIM, of images from 0 to 1."""
    require_alike(prediction, target)
    counted = away_from_gaps(_counted(target, target_mask))
    ssim = similarity_map(prediction.float(), target.float()).mean(1)
    return _mean(1 - ssim, counted)


def _counted(target: Tensor, target_mask: Tensor | None) -> Tensor:
    """The pixels in which the target shows the ground."""
    return regions(target, None, target_mask)["all"]


def _l1(prediction: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
    errors = (prediction.float() - wanted.float()).abs().mean(1)
    return (errors * weights).mean()


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
