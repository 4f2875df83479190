"""Scores of cloud removal, over the whole image and under each kind of cloud."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from sen12builder.errors import InputError
from sen12builder.support.settings import listed
from sen12builder.support.wording import unknown
from sen12builder.torch.fsim import feature_maps
from sen12builder.torch.maps import WINDOW_PX, angle_map, away_from_gaps, similarity_map
from sen12builder.torch.regions import regions, require_alike

METRICS = ("ssim", "psnr", "sam", "rmse", "cc", "fsim", "uiqi", "mae", "mse", "dd", "r2", "kge")
MAIN_METRICS = METRICS[:4]
# A perfect match would make every mean infinite.
MAX_PSNR_DB = 100
# Past all that a Sentinel-2 product can hold.
REFLECTANCE_LIMITS = (-0.2, 7)
# On a processor, an image of about this many values stays in the cache through all the steps.
_VALUES_AT_ONCE = 1 << 20


@torch.no_grad()
def scores(
    prediction: Tensor,
    target: Tensor,
    mask: Tensor | None = None,
    target_mask: Tensor | None = None,
    metrics: str | Sequence[str] = MAIN_METRICS,
) -> dict[str, Tensor]:
    """One value an image under keys such as `ssim/thick`; NaN where the region is empty.

    `prediction` and `target` are (B, C, H, W) reflectance from 0 to 1. `mask` is the inputs', (B, H, W) or
    (B, T, H, W). Without it there is only the region `all`.
    """
    metrics = metric_names(metrics)
    require_alike(prediction, target)
    _require_reflectance(target)
    named = regions(target, mask, target_mask)
    flags = torch.stack(list(named.values()), 1)
    step = max(_VALUES_AT_ONCE // target[0].numel(), 1) if target.is_cpu else len(target)
    # Once glibc has freed a block this large, it keeps smaller ones at hand instead of mapping fresh pages.
    torch.empty(30 << 20, dtype=torch.uint8)
    parts = []
    with torch.autocast(target.device.type, enabled=False):
        for images in zip(prediction.split(step), target.split(step), flags.split(step), strict=True):
            pair = _Pair(*images)
            parts.append(torch.stack([getattr(pair, name) for name in metrics]))
    values = torch.cat(parts, 1).float()
    return {f"{name}/{region}": values[m, :, r] for m, name in enumerate(metrics) for r, region in enumerate(named)}


def metric_names(metrics: str | Sequence[str]) -> tuple[str, ...]:
    """The metrics in a list, in a text with commas between, or `all`."""
    names = tuple(name.lower() for name in listed(metrics))
    if names == ("all",):
        return METRICS
    if strays := [name for name in names or [""] if name not in METRICS]:
        raise InputError(unknown("metric", strays[0], METRICS))
    return names


def _require_reflectance(target: Tensor) -> None:
    least, most = target.float().aminmax()
    if least < REFLECTANCE_LIMITS[0] or most > REFLECTANCE_LIMITS[1]:
        raise InputError(
            f"The target runs from {least:.3g} to {most:.3g}, and metrics need reflectance from 0 to 1. "
            "Pass both images through data.scaling.reflectance."
        )


class _Pair:
    """Each metric is (image, region)."""

    def __init__(self, prediction: Tensor, target: Tensor, flags: Tensor) -> None:
        self.prediction, self.target, self._weights = (prediction.float(), target.float(), flags.flatten(2).float())
        self._counted = flags[:, 0]
        if not self._counted.all():
            # Zeros make an edge that both images share, so metrics with windows also keep away from it.
            self.prediction, self.target = (image.where(flags[:, :1], 0) for image in (self.prediction, self.target))

    def _mean(self, values: Tensor, counted: Tensor | None = None) -> Tensor:
        """Of (B, H, W) values. `counted` weighs the pixels."""
        weights = self._weights if counted is None else self._weights * counted.flatten(1)[:, None]
        return (weights.to(values.dtype) @ values.flatten(1)[..., None])[..., 0] / weights.sum(2)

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
        return self._mean(similarity_map(self.prediction, self.target).mean(1), away_from_gaps(self._counted))

    @property
    def uiqi(self) -> Tensor:
        # With no constants to steady it, it needs the digits, and only windows that lie in the image.
        values = similarity_map(self.prediction.double(), self.target.double(), 1e-15, 1e-15).mean(1).float()
        reach = WINDOW_PX // 2
        inside = torch.zeros_like(values)
        inside[:, reach:-reach, reach:-reach] = 1
        return self._mean(values, inside * away_from_gaps(self._counted))

    @property
    def fsim(self) -> Tensor:
        similarity, weight = feature_maps(self.prediction, self.target)
        weight *= away_from_gaps(self._counted)[:, None]
        return torch.stack(
            [self._mean(*band) for band in zip(similarity.unbind(1), weight.unbind(1), strict=True)]
        ).mean(0)

    @functools.cached_property
    def _moments(self) -> tuple[Tensor, ...]:
        """The two means, the two variances and the covariance, over bands and pixels together."""
        one, other = self.prediction.double(), self.target.double()
        mean, target_mean, square, target_square, product = (
            self._mean(values.mean(1)) for values in (one, other, one * one, other * other, one * other)
        )
        variance, target_variance = (square - mean**2).clamp(min=1e-12), target_square - target_mean**2
        return (
            mean,
            target_mean,
            variance,
            target_variance.where(target_variance > 1e-12, torch.nan),
            product - mean * target_mean,
        )

    @property
    def cc(self) -> Tensor:
        _, _, variance, target_variance, covariance = self._moments
        return covariance / (variance * target_variance).sqrt()

    @property
    def r2(self) -> Tensor:
        return 1 - self.mse / self._moments[3]

    @property
    def kge(self) -> Tensor:
        mean, target_mean, variance, target_variance, _ = self._moments
        return (
            1
            - (torch.stack([self.cc, (variance / target_variance).sqrt(), mean / target_mean]) - 1)
            .square()
            .sum(0)
            .sqrt()
        )
