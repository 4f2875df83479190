"""The metrics, as a function of one batch and as a torchmetrics `Metric`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from sen12builder.torch.averaging import from_mean, terms
from sen12builder.torch.regions import REGIONS
from sen12builder.torch.scoring import MAIN_METRICS, METRICS, metric_names, scores

__all__ = ["MAIN_METRICS", "METRICS", "REGIONS", "CloudRemovalMetrics", "scores"]


class CloudRemovalMetrics(Metric):
    """The mean of `scores` over images, batches and distributed ranks. Empty regions are left out."""

    full_state_update = False
    is_differentiable = False
    totals: Tensor
    counts: Tensor

    def __init__(self, metrics: str | Sequence[str] = MAIN_METRICS, **options: Any) -> None:
        super().__init__(**options)
        self.metrics = metric_names(metrics)
        self._keys = [f"{name}/{region}" for name in self.metrics for region in REGIONS]
        for state in ("totals", "counts"):
            self.add_state(state, torch.zeros(len(self._keys), dtype=torch.float64), dist_reduce_fx="sum")

    def update(
        self, prediction: Tensor, target: Tensor, mask: Tensor | None = None, target_mask: Tensor | None = None
    ) -> None:
        """Add a batch, with the arguments of `scores`."""
        found = scores(prediction, target, mask, target_mask, self.metrics)
        empty_region = target.new_full([len(target)], torch.nan).float()
        weighted = [terms(key, found.get(key, empty_region)) for key in self._keys]
        # A model that gives NaN must show as NaN, and not pass for an empty region.
        broken = torch.where(prediction.isfinite().all(), 0, torch.nan)
        self.totals += torch.stack([(values * weights).sum() for values, weights in weighted]) + broken
        self.counts += torch.stack([weights.sum() for _, weights in weighted])

    def compute(self) -> dict[str, Tensor]:
        """The means, under the keys of `scores`. A region that no image had is NaN."""
        means = zip(self._keys, self.totals / self.counts, strict=True)
        return {key: from_mean(key, mean).float() for key, mean in means}
