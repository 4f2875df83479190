"""One figure of several methods on some samples, each with its error."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import torch
from torch.utils.data import default_collate

from sen12builder.bands import Array, Mask
from sen12builder.errors import InputError
from sen12builder.imaging.colours import shown_bands, true_colour
from sen12builder.torch.baselines import BASELINES, least_cloudy
from sen12builder.torch.dataset import DatasetKeywords, Sen12Dataset
from sen12builder.torch.devices import moved
from sen12builder.torch.evaluation.command import scored_samples
from sen12builder.torch.evaluation.methods import Method, Predictor, named_methods, predictor
from sen12builder.torch.modules import common_device, evaluating
from sen12builder.torch.sample import Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_SAMPLES = 3
MAX_SAMPLES = 20
PANEL_INCHES = 2
LARGEST_ERROR = 0.1


def plot_methods(
    root: str | os.PathLike[str],
    methods: Method | Sequence[Method] | Mapping[str, Method] = tuple(BASELINES),
    *,
    split: str = "test",
    numbers: Sequence[int] | None = None,
    device: str | torch.device | None = None,
    **options: Unpack[DatasetKeywords],
) -> "Figure":
    """Draw what `evaluate` would score: the least cloudy input, the target, and each method over its error.

    `numbers` are the samples to show, by default three from across the split.
    """
    from matplotlib import pyplot

    data = scored_samples(root, split, options)
    if numbers is None:
        numbers = np.unique(np.linspace(0, len(data) - 1, DEFAULT_SAMPLES, dtype=int)).tolist()
    if not 0 < len(numbers) <= MAX_SAMPLES or not all(0 <= number < len(data) for number in numbers):
        raise InputError(f"Give `numbers` up to {MAX_SAMPLES} samples, from 0 to {len(data) - 1}.")
    named = named_methods(methods)
    chosen_device = common_device(named, device)
    predictors = {name: predictor(method, name, data) for name, method in named.items()}
    rows, columns = 2 * len(numbers), 1 + len(named)
    size = (PANEL_INCHES * columns + 1, PANEL_INCHES * rows + 0.3)
    figure, axes = pyplot.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")
    for axis in axes.flat:
        axis.set(xticks=[], yticks=[], frame_on=False)
    with evaluating(named.values()), torch.no_grad():
        for number, (images, errors) in zip(numbers, axes.reshape(-1, 2, columns), strict=True):
            shown_error = _draw_sample(data, number, predictors, chosen_device, images, errors)
    figure.colorbar(shown_error, ax=axes, shrink=0.6, aspect=40, extend="max", label="RMSE over bands, in reflectance")
    return figure


def _draw_sample(
    data: Sen12Dataset, number: int, predictors: Mapping[str, Predictor], device: torch.device, images: Any, errors: Any
) -> Any:
    """Into two rows of axes. Of a sequence, it shows the cloudiest date. Returns the last picture of errors."""
    from matplotlib import colormaps

    batch = moved(default_collate([data[number]]), device)
    is_sequence = data.selection.task == "sequence"

    def one(values: torch.Tensor) -> Array:
        image = values[0, _cloudiest_date(batch)] if is_sequence else values[0]
        return image.cpu().numpy()

    def show(axis: Any, reflectance: Array, title: str) -> None:
        axis.imshow(true_colour(reflectance[shown_bands(data.bands)]))
        axis.set_title(title.replace("$", r"\$"), fontsize=9)

    target = one(data.scaling.reflectance(batch["target"]))
    show(images[0], target, f"target, {batch['site'][0]}")
    if "s2" in batch:
        cloudy = batch["s2"] if is_sequence else least_cloudy(batch)
        show(errors[0], one(data.scaling.reflectance(cloudy)), "input" if is_sequence else "least cloudy input")
    is_scored = one(batch["target_mask"]) == Mask.CLEAR
    for (name, method), image_axis, error_axis in zip(predictors.items(), images[1:], errors[1:], strict=True):
        prediction = one(method.reflectance(method.predict(batch))).clip(0, 1)
        squared = np.ma.masked_array(np.square(prediction - target).mean(0), ~is_scored)
        show(image_axis, prediction, name)
        shown_error = error_axis.imshow(
            np.sqrt(squared), cmap=colormaps["magma"].with_extremes(bad="grey"), vmin=0, vmax=LARGEST_ERROR
        )
        error_axis.set_title(f"RMSE {np.sqrt(squared.mean()):.4f}" if is_scored.any() else "no clear pixel", fontsize=9)
    return shown_error


def _cloudiest_date(batch: Sample) -> int:
    """Of its first sequence."""
    is_clouded = batch["mask"][0] != batch["target_mask"][0]
    return int(is_clouded.flatten(1).sum(1).argmax())
