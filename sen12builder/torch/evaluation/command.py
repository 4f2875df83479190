"""`evaluate`: scores methods on a split's fixed samples, with intervals from resampling sites."""

import os
from collections.abc import Mapping, Sequence
from typing import Unpack

import torch

from sen12builder.errors import InputError
from sen12builder.store.added import stored_name
from sen12builder.store.dataset import Dataset
from sen12builder.support.settings import listed
from sen12builder.torch.baselines import BASELINES
from sen12builder.torch.dataset import DatasetKeywords, Sen12Dataset
from sen12builder.torch.devices import usable_device
from sen12builder.torch.evaluation.methods import Method, named_methods
from sen12builder.torch.evaluation.result import Evaluation
from sen12builder.torch.evaluation.running import score_samples
from sen12builder.torch.evaluation.summary import sample_groups, summarise
from sen12builder.torch.scoring import MAIN_METRICS, metric_names

# One image at a time stays in a processor's cache.
CPU_BATCH_SIZE = 1
GPU_BATCH_SIZE = 8


def evaluate(
    root: str | os.PathLike[str],
    methods: Method | Sequence[Method] | Mapping[str, Method] = tuple(BASELINES),
    *,
    split: str = "test",
    metrics: str | Sequence[str] = MAIN_METRICS,
    by: str | None = None,
    batch_size: int | None = None,
    device: str | torch.device = "cpu",
    quiet: bool = False,
    **options: Unpack[DatasetKeywords],
) -> Evaluation:
    """Score baselines by name, folders of predictions, or callables.

    A callable takes a batch of `Sen12Dataset(root, split, **options)` on `device`, and gives (B, C, H, W)
    in the batch's own scaling. A module, or a method of one, runs in evaluation mode and is left as it was.
    Prediction and target are turned into reflectance and clipped to 0 to 1. `by` names a layer of classes, each
    of which is scored as a region of its own.
    """
    metrics = metric_names(metrics)
    on_cpu = usable_device(device).type == "cpu"
    if not batch_size:
        batch_size = CPU_BATCH_SIZE if on_cpu else GPU_BATCH_SIZE
    options["varies"] = False
    options["raw"] = False
    if by:
        by = stored_name(by)
        options["layers"] = [*listed(options.get("layers", ())), by]
    data = Sen12Dataset(root, split, **options)
    if by and (data.layers[by].labels or not data.layers[by].categorical):
        raise InputError(f"The layer {by} is not one band of classes. Give `by` another, such as land-cover.")
    if data.selection.task in ("sequence", "unpaired"):
        raise InputError(f"The task {data.selection.task} has no paired target to score. Choose another task.")

    named = named_methods(methods)
    # A user's own callable may not be safe on threads, and wants all the cores to itself.
    side_by_side = on_cpu and not any(map(callable, named.values()))
    scored = score_samples(
        data, named, metrics, by=by, batch_size=batch_size, device=device, side_by_side=side_by_side, quiet=quiet
    )

    groups = sample_groups(Dataset(root), scored.sites, scored.covers)
    results = {name: summarise(scores, scored.sites, groups) for name, scores in scored.by_method.items()}
    return Evaluation(split=split, samples=len(scored.sites), sites=len(set(scored.sites)), results=results)
