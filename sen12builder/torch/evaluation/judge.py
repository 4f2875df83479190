"""Scores one batch under every method."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from sen12builder.bands import Array, Mask
from sen12builder.errors import InputError
from sen12builder.store.added import AddedLayer
from sen12builder.torch.averaging import from_mean, terms
from sen12builder.torch.dataset import Sen12Dataset
from sen12builder.torch.evaluation.methods import Predictor
from sen12builder.torch.evaluation.predictions import sample_names
from sen12builder.torch.evaluation.published import FORMULAS
from sen12builder.torch.evaluation.scale import judge_scales
from sen12builder.torch.sample import Sample
from sen12builder.torch.scoring import scores

MAX_CLASSES_AT_ONCE = 100


@dataclass
class Scored:
    """Each sample's name and site, and its scores by method and key.

    `covers` is the share of its optical inputs that is hidden, and `day_gaps` the days to the nearest of them. Both
    may be NaN. `scales` has the verdicts on the scale of each method that is not ours.
    """

    by_method: dict[str, dict[str, Array]]
    names: list[str] = field(default_factory=list)
    sites: list[str] = field(default_factory=list)
    covers: list[float] = field(default_factory=list)
    day_gaps: list[float] = field(default_factory=list)
    scales: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def with_room_for(cls, samples: int, methods: Sequence[str]) -> "Scored":
        """An empty one, to `extend`."""

        # Whole from the start: small arrays kept among the images would stop their memory from being used again.
        def room() -> Array:
            return np.full(samples, np.nan, np.float32)

        return cls({name: defaultdict(room) for name in methods})

    def extend(self, batch: "Scored") -> None:
        """Add the next samples."""
        first = len(self.sites)
        stop = first + len(batch.sites)
        for name, by_key in batch.by_method.items():
            for key, values in by_key.items():
                self.by_method[name][key][first:stop] = values
        for name, verdicts in batch.scales.items():
            self.scales.setdefault(name, []).extend(verdicts)
        self.names += batch.names
        self.sites += batch.sites
        self.covers += batch.covers
        self.day_gaps += batch.day_gaps


@dataclass(frozen=True)
class Judge:
    """`by` names a layer whose classes are scored apart. With `any_scale`, the level of predictions is not checked."""

    data: Sen12Dataset
    predictors: Mapping[str, Predictor]
    metrics: Sequence[str]
    device: torch.device
    by: str | None = None
    any_scale: bool = False

    @torch.no_grad()
    def score(self, batch: Sample) -> Scored:
        """Any thread may call it."""
        scored = Scored({}, sample_names(batch), batch["site"], _cloud_covers(batch), _day_gaps(batch))
        target = self.data.scaling.reflectance(batch["target"]).clamp_(0, 1)
        for name, predictor in self.predictors.items():
            given = predictor.predict(batch).to(self.device)
            _require_finite(name, given, scored.names)
            if predictor.advice and not self.any_scale:
                scored.scales[name] = self._scales(given, predictor, target, batch)
            found = self._scores(predictor.reflectance(given), target, batch)
            scored.by_method[name] = {key: values.cpu().numpy() for key, values in found.items()}
        return scored

    def _scales(self, given: Tensor, predictor: Predictor, target: Tensor, batch: Sample) -> list[str]:
        inputs = self.data.scaling.reflectance(batch["s2"]) if "s2" in batch else None
        if self.data.selection.task == "sequence":
            given, target = given[:, 0], target[:, 0]
        return judge_scales(given, predictor.scaling, target, inputs)

    def _scores(self, prediction: Tensor, target: Tensor, batch: Sample) -> dict[str, Tensor]:
        if self.data.protocol:
            found = FORMULAS[self.data.protocol](prediction, target, batch["target_mask"])
            return {f"{metric}/all": found[metric] for metric in self.metrics}
        prediction.clamp_(0, 1)
        classes = _classes(batch[self.by], self.data.layers[self.by]) if self.by else {}
        if self.data.selection.task != "sequence":
            return scores(prediction, target, batch.get("mask"), batch["target_mask"], self.metrics, classes)
        # A date without clouds is its own target, and says nothing of a method.
        is_clouded = (batch["mask"] != batch["target_mask"]).flatten(2).any(2)
        target_mask = batch["target_mask"].where(is_clouded[..., None, None], Mask.NO_DATA)
        by_date = [
            scores(
                prediction[:, date],
                target[:, date],
                batch["mask"][:, date],
                target_mask[:, date],
                self.metrics,
                classes,
            )
            for date in range(target.shape[1])
        ]
        return {key: _mean_of_dates(key, torch.stack([found[key] for found in by_date])) for key in by_date[0]}


def _mean_of_dates(key: str, values: Tensor) -> Tensor:
    averaged, weights = terms(key, values)
    mean: Tensor = from_mean(key, (averaged * weights).sum(0) / weights.sum(0))
    return mean


def _require_finite(name: str, values: Tensor, samples: Sequence[str]) -> None:
    for sample, image in zip(samples, values, strict=True):
        if not image.sum().isfinite():
            fault = "NaN" if image.isnan().any() else "infinity"
            raise InputError(f"{name} predicts {fault} for the sample {sample}. Mend the model or the file.")


def _classes(images: Tensor, added: AddedLayer) -> dict[str, Tensor]:
    """Where each class of a layer lies, by its name in the scores."""
    names = {kind.value: kind.name for kind in added.classes}
    values = [value for value in images[images.isfinite()].unique().tolist() if value != added.no_data]
    if len(values) > MAX_CLASSES_AT_ONCE:
        raise InputError(
            f"The layer {added.name} has over {MAX_CLASSES_AT_ONCE} values in one batch. Give one of classes."
        )
    return {f"{added.name} {names.get(value, str(value).removesuffix('.0'))}": images == value for value in values}


def _cloud_covers(batch: Sample) -> list[float]:
    if "mask" not in batch:
        return [np.nan] * len(batch["site"])
    hidden = (batch["mask"] != Mask.CLEAR) & (batch["mask"] != Mask.NO_DATA)
    pixels = (batch["time"] != 0).sum(1) * hidden[0, 0].numel()
    return [int(own.count_nonzero()) / int(count) for own, count in zip(hidden, pixels, strict=True)]


def _day_gaps(batch: Sample) -> list[float]:
    if "s2" not in batch or "target_time" not in batch:
        return [np.nan] * len(batch["site"])
    return list(batch["days"].abs().amin(1).where(batch["target_time"] > 0, torch.nan).tolist())
