"""Scores of cloud removal, over the whole image and under each kind of cloud."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sen12builder.errors import InputError
from sen12builder.support.settings import listed, require_choices
from sen12builder.torch.averaging import MAX_PSNR_DB
from sen12builder.torch.fsim import feature_maps
from sen12builder.torch.maps import WINDOW_PX, angle_map, away_from_gaps, similarity_map
from sen12builder.torch.regions import regions, require_alike

METRICS = ("ssim", "psnr", "sam", "rmse", "cc", "fsim", "uiqi", "mae", "mse", "dd", "r2", "kge")
MAIN_METRICS = METRICS[:4]
# Past all that a Sentinel-2 product can hold.
REFLECTANCE_LIMITS = (-0.2, 7)
# On a processor, an image of about this many values stays in the cache through all the steps.
_VALUES_AT_ONCE = 1 << 20
_LARGE_BLOCK_BYTES = 30 << 20
_LEAST_VARIANCE = 1e-12
# UIQI is SSIM without its constants. This only keeps the division finite.
_UIQI_CONSTANT = 1e-15


@torch.no_grad()
def scores(
    prediction: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    metrics: str | Sequence[str] = MAIN_METRICS,
    parts: Mapping[str, Tensor] | None = None,
) -> dict[str, Tensor]:
    """One value an image under keys such as `ssim/thick`; NaN where the region is empty.

    `prediction` and `target` are (B, C, H, W) reflectance from 0 to 1. `mask` is the inputs', (B, H, W) or
    (B, T, H, W), where a pixel takes the best view of any date. Without it there is only the region `all`.
    `parts` are more regions, as (B, H, W) flags by name.
    """
    metrics = metric_names(metrics)
    require_alike(prediction, target)
    _require_reflectance(target)
    by_region = regions(target, mask, target_mask)
    by_region |= {name: by_region["all"] & own for name, own in (parts or {}).items()}
    flags = torch.stack(list(by_region.values()), 1)
    step = _images_at_once(target)
    # Once glibc has freed a block this large, it keeps smaller ones at hand instead of mapping fresh pages.
    torch.empty(_LARGE_BLOCK_BYTES, dtype=torch.uint8)
    by_step = []
    with torch.autocast(target.device.type, enabled=False):
        for images in zip(prediction.split(step), target.split(step), flags.split(step), strict=True):
            pair = _Pair(*images)
            by_step.append(torch.stack([getattr(pair, name) for name in metrics]))
    found = {}
    for name, values in zip(metrics, torch.cat(by_step, 1).float(), strict=True):
        for column, region in enumerate(by_region):
            found[f"{name}/{region}"] = values[:, column]
    return found


def metric_names(metrics: str | Sequence[str]) -> tuple[str, ...]:
    """The metrics in a list, in a text with commas between, or `all`."""
    names = tuple(name.lower() for name in listed(metrics))
    if "all" in names:
        return METRICS
    require_choices("metric", names, METRICS)
    return names


def _images_at_once(images: Tensor) -> int:
    if not images.is_cpu:
        return len(images)
    return max(_VALUES_AT_ONCE // images[0].numel(), 1)


def _require_reflectance(target: Tensor) -> None:
    least, most = target.float().aminmax()
    if least < REFLECTANCE_LIMITS[0] or most > REFLECTANCE_LIMITS[1]:
        raise InputError(
            f"The target runs from {least:.3g} to {most:.3g}, and metrics need reflectance from 0 to 1. "
            "Pass both images through data.scaling.reflectance."
        )


class _Moments(NamedTuple):
    """Each is (image, region), over bands and pixels together."""

    mean: Tensor
    target_mean: Tensor
    variance: Tensor
    target_variance: Tensor
    covariance: Tensor


class _Pair:
    """Each metric is (image, region)."""

    def __init__(self, prediction: Tensor, target: Tensor, flags: Tensor) -> None:
        self.prediction = prediction.float()
        self.target = target.float()
        # In float32, a processor's sums would differ with its number of threads. Not every GPU has float64.
        self._weights = flags.flatten(2).to(torch.float64 if flags.is_cpu else torch.float32)
        self._counted = flags[:, 0]
        if not self._counted.all():
            # Zeros make an edge that both images share, so metrics with windows also keep away from it.
            self.prediction = self.prediction.where(self._counted[:, None], 0)
            self.target = self.target.where(self._counted[:, None], 0)

    def _mean(self, values: Tensor, counted: Tensor | None = None) -> Tensor:
        """Of (B, H, W) values. `counted` weighs the pixels."""
        weights = self._weights if counted is None else self._weights * counted.flatten(1)[:, None]
        dtype = torch.promote_types(weights.dtype, values.dtype)
        totals = weights.to(dtype) @ values.flatten(1)[..., None].to(dtype)
        return (totals[..., 0] / weights.sum(2)).to(values.dtype)

    @functools.cached_property
    def mse(self) -> Tensor:
        return self._mean((self.prediction - self.target).square_().mean(1))

    @property
    def rmse(self) -> Tensor:
        return self.mse.sqrt()

    @property
    def psnr(self) -> Tensor:
        return (-10 * self.mse.log10()).clamp(max=MAX_PSNR_DB)

    @functools.cached_property
    def mae(self) -> Tensor:
        return self._mean((self.prediction - self.target).abs_().mean(1))

    @property
    def dd(self) -> Tensor:
        return self.mae

    @property
    def sam(self) -> Tensor:
        return self._mean(angle_map(self.prediction, self.target)).rad2deg()

    @property
    def ssim(self) -> Tensor:
        values = similarity_map(self.prediction, self.target).mean(1)
        return self._mean(values, away_from_gaps(self._counted))

    @property
    def uiqi(self) -> Tensor:
        # With no constants to steady it, it needs the digits, and only windows that lie in the image.
        by_band = similarity_map(self.prediction.double(), self.target.double(), _UIQI_CONSTANT, _UIQI_CONSTANT)
        values = by_band.mean(1).float()
        reach = WINDOW_PX // 2
        inside = torch.zeros_like(values)
        inside[:, reach:-reach, reach:-reach] = 1
        return self._mean(values, inside * away_from_gaps(self._counted))

    @property
    def fsim(self) -> Tensor:
        similarity, weight = feature_maps(self.prediction, self.target)
        weight *= away_from_gaps(self._counted)[:, None]
        by_band = [self._mean(similarity[:, band], weight[:, band]) for band in range(similarity.shape[1])]
        return torch.stack(by_band).mean(0)

    @functools.cached_property
    def _moments(self) -> _Moments:
        def mean_of(images: Tensor) -> Tensor:
            return self._mean(images.mean(1))

        prediction = self.prediction.double()
        target = self.target.double()
        mean = mean_of(prediction)
        target_mean = mean_of(target)
        variance = mean_of(prediction * prediction) - mean**2
        target_variance = mean_of(target * target) - target_mean**2
        return _Moments(
            mean=mean,
            target_mean=target_mean,
            variance=variance.clamp(min=_LEAST_VARIANCE),
            target_variance=target_variance.where(target_variance > _LEAST_VARIANCE, torch.nan),
            covariance=mean_of(prediction * target) - mean * target_mean,
        )

    @property
    def cc(self) -> Tensor:
        moments = self._moments
        return moments.covariance / (moments.variance * moments.target_variance).sqrt()

    @property
    def r2(self) -> Tensor:
        return 1 - self.mse / self._moments.target_variance

    @property
    def kge(self) -> Tensor:
        moments = self._moments
        variability = (moments.variance / moments.target_variance).sqrt()
        bias = moments.mean / moments.target_mean
        from_ideal = torch.stack([self.cc, variability, bias]) - 1
        return 1 - from_ideal.square().sum(0).sqrt()
