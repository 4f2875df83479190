"""What a model has to beat. Each takes a batch of `Sen12Dataset` and gives (B, C, H, W) in its scaling."""

import numpy as np
import torch
from torch import Tensor

from sen12builder.bands import REFLECTANCE_SCALE, Array, Mask
from sen12builder.methods import METHODS
from sen12builder.methods.composites import LEAST_DAYS
from sen12builder.methods.series import Series
from sen12builder.samples.scaling import Scaling
from sen12builder.torch.sample import Sample

__all__ = ["BASELINES", "by_method", "interpolation", "least_cloudy", "mosaic"]

# This keeps a division finite.
_LEAST_WEIGHT = 1e-12


def least_cloudy(batch: Sample) -> Tensor:
    """The input with the fewest masked pixels."""
    masked_pixels = (batch["mask"] != Mask.CLEAR).flatten(2).sum(2)
    best = masked_pixels.argmin(1)
    chosen: Tensor = batch["s2"][torch.arange(len(best)), best]
    return chosen


def mosaic(batch: Sample) -> Tensor:
    """The mean of each pixel's clear views, and the least cloudy input where it has none."""
    return _weighted(batch, (batch["mask"] == Mask.CLEAR).float())


def interpolation(batch: Sample) -> Tensor:
    """A straight line in time between each pixel's nearest clear views before and after the target.

    With a view on one side only it is that, and with none the least cloudy input.
    """
    days = batch["days"][..., None, None]
    clear = batch["mask"] == Mask.CLEAR
    weights = torch.zeros_like(clear, dtype=torch.float32)
    for side in (days < 0, days >= 0):
        days_away = days.abs().where(clear & side, torch.inf)
        nearest, which = days_away.min(1, keepdim=True)
        weights.scatter_add_(1, which, 1 / nearest.clamp(min=LEAST_DAYS))
    return _weighted(batch, weights)


def _weighted(batch: Sample, weights: Tensor) -> Tensor:
    total = weights.sum(1, keepdim=True)
    shares = weights / total.clamp(min=_LEAST_WEIGHT)
    never_clear = total == 0
    result = least_cloudy(batch).mul_(never_clear)
    for date, share in enumerate(shares.split(1, 1)):
        result.addcmul_(batch["s2"][:, date], share)
    return result


def by_method(name: str, scaling: Scaling, batch: Sample) -> Tensor:
    """Any method of `fill`, on the processor. It sees a sample's inputs and the target's radar."""
    images = [METHODS[name](_series_of(batch, number, scaling), 0) for number in range(len(batch["s2"]))]
    stored = torch.from_numpy(np.stack(images)).to(batch["s2"].device) * REFLECTANCE_SCALE
    scaled: Tensor = scaling.optical(stored)
    return scaled


def _series_of(batch: Sample, number: int, scaling: Scaling) -> Series:
    def of_inputs(key: str) -> Array:
        return np.asarray(batch[key][number][batch["time"][number] != 0].cpu())

    days = of_inputs("days").astype(float)
    optical = scaling.reflectance(of_inputs("s2"))
    radar = list(scaling.decibels(of_inputs("s1"), of_inputs("s1_percentiles")))
    paired = np.flatnonzero(of_inputs("s1_time"))
    passes = [radar[date] for date in paired]
    radar_days = days[paired].tolist()
    partners = np.full(len(days), -1)
    partners[paired] = range(len(paired))
    if "target_s1_time" in batch and batch["target_s1_time"][number]:
        target_radar = (batch[key][number].cpu().numpy() for key in ("target_s1", "target_s1_percentiles"))
        passes.append(scaling.decibels(*target_radar))
        radar_days.append(0)
    return Series(days, of_inputs("mask"), optical.__getitem__, np.array(radar_days), passes.__getitem__, partners)


BASELINES = {"least-cloudy": least_cloudy, "mosaic": mosaic, "interpolation": interpolation}
"""These run in torch, on any device."""
