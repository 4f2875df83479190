"""`evaluate`: scores methods on a split's fixed samples, with intervals from resampling sites."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import torch

from sen12builder.errors import InputError
from sen12builder.samples.from_lists import SHAPE
from sen12builder.store.added import stored_name
from sen12builder.store.dataset import Dataset
from sen12builder.store.keys import fingerprint
from sen12builder.support.settings import listed
from sen12builder.torch.baselines import BASELINES
from sen12builder.torch.dataset import DatasetKeywords, Sen12Dataset
from sen12builder.torch.evaluation.judge import Judge
from sen12builder.torch.evaluation.methods import Method, named_methods, predictor
from sen12builder.torch.evaluation.published import PUBLISHED_METRICS
from sen12builder.torch.evaluation.result import Evaluation
from sen12builder.torch.evaluation.running import score_samples
from sen12builder.torch.evaluation.summary import Bootstrap, independent_places, sample_groups
from sen12builder.torch.modules import common_device
from sen12builder.torch.scoring import MAIN_METRICS, METRICS, metric_names

# One image at a time stays in a processor's cache.
CPU_BATCH_SIZE = 1
GPU_BATCH_SIZE = 8


def evaluate(
    root: str | os.PathLike[str],
    methods: Method | Sequence[Method] | Mapping[str, Method] = tuple(BASELINES),
    *,
    split: str = "test",
    metrics: str | Sequence[str] | None = None,
    by: str | None = None,
    any_scale: bool = False,
    batch_size: int | None = None,
    device: str | torch.device | None = None,
    quiet: bool = False,
    **options: Unpack[DatasetKeywords],
) -> Evaluation:
    """Score baselines by name, folders of predictions, or callables.

    A callable takes a batch of `Sen12Dataset(root, split, **options)` on `device`, and gives a tensor like its
    target, in the same scaling. A module, or a method of one, runs in evaluation mode and is left as it was.
    The `device` is by default that of the modules, or else the processor.
    Prediction and target are turned into reflectance and clipped to 0 to 1; a `protocol` has its own formulas.
    `by` names a layer of classes, each of which is scored as a region of its own. Predictions that seem to be on
    another scale are refused, unless `any_scale` is true.
    """
    chosen_metrics = _metrics(metrics, options.get("protocol"))
    named = named_methods(methods)
    chosen_device = common_device(named, device)
    if by:
        by = stored_name(by)
        options["layers"] = [*listed(options.get("layers", ())), by]
    data = scored_samples(root, split, options)
    if by:
        _require_classes(data, by)

    predictors = {name: predictor(method, name, data) for name, method in named.items()}
    judge = Judge(data, predictors, chosen_metrics, chosen_device, by, any_scale)
    batch_size = batch_size or (CPU_BATCH_SIZE if chosen_device.type == "cpu" else GPU_BATCH_SIZE)
    scored = score_samples(judge, named, batch_size=batch_size, quiet=quiet)
    scored.by_method = {name: dict(scores) for name, scores in scored.by_method.items()}

    dataset = Dataset(root, warn=False)
    places = independent_places(dataset, scored.sites)
    bootstrap = Bootstrap(places, sample_groups(dataset, scored), plain=data.protocol is not None)
    return Evaluation(
        split=split,
        samples=len(scored.sites),
        sites=len(set(scored.sites)),
        results={name: bootstrap.summarise(scores) for name, scores in scored.by_method.items()},
        settings=_settings(dataset, data, options, scored.names),
        remark=data.batches.sampler.remark,
        _scored=scored,
        _bootstrap=bootstrap,
    )


def scored_samples(root: str | os.PathLike[str], split: str, options: DatasetKeywords) -> Sen12Dataset:
    """The fixed samples that `evaluate` scores under these options. A sequence gets clouds laid over it."""
    fixed: DatasetKeywords = {"varies": False, "raw": False}
    if options.get("task") == "sequence":
        fixed["overlay_clouds"] = True
    data = Sen12Dataset(root, split, **options | fixed)
    selection = data.selection
    if selection.task == "unpaired" or (selection.task == "sequence" and not selection.overlay_clouds):
        raise InputError(f"These samples of the task {selection.task} have no paired target. Choose another task.")
    return data


def _metrics(given: str | Sequence[str] | None, protocol: str | None) -> tuple[str, ...]:
    if not protocol:
        return metric_names(MAIN_METRICS if given is None else given)
    names = METRICS if given is None else metric_names(given)
    if names == METRICS:
        return PUBLISHED_METRICS
    if strays := [name for name in names if name not in PUBLISHED_METRICS]:
        raise InputError(f"No protocol has a formula for {strays[0]}. Choose from: {', '.join(PUBLISHED_METRICS)}.")
    return names


def _require_classes(data: Sen12Dataset, by: str) -> None:
    if data.protocol:
        raise InputError("A protocol scores whole images. Leave out `by` or `protocol`.")
    added = data.layers[by]
    if added.labels:
        raise InputError(f"The layer {by} has several bands. Give `by` one of classes.")
    if not added.categorical and added.origin.get("resampling") != "nearest":
        raise InputError(f"The layer {by} was interpolated. If it holds classes, add it with `resampling='nearest'`.")


def _settings(dataset: Dataset, data: Sen12Dataset, options: DatasetKeywords, names: Sequence[str]) -> dict[str, Any]:
    """All that two results must share to stand in one table."""
    patch = data.batches.sampler.patch
    selection = data.selection.model_dump(mode="json")
    is_chosen_by_limits = not (data.protocol or options.get("samples"))
    asked = {*SHAPE, *data.selection.model_fields_set}
    limits = {name: value for name, value in selection.items() if is_chosen_by_limits or name in asked}
    return {
        "task": limits.pop("task"),
        "inputs": data.selection.input_count,
        "patch": patch,
        "limits": limits,
        "bands": list(data.bands),
        "align": options.get("align", False),
        "nbar": options.get("nbar", False),
        "benchmark": dataset.recipe.benchmark,
        "protocol": data.protocol,
        "mask_version": dataset.manifest.mask_version,
        "samples_hash": fingerprint(f"{patch} {' '.join(names)}".encode()),
    }
