"""What `evaluate` can score: a baseline by name, a folder of predictions, or a user's callable."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import torch
from torch import Tensor

from sen12builder.errors import InputError
from sen12builder.support.wording import unknown
from sen12builder.torch.baselines import BASELINES
from sen12builder.torch.dataset import Sen12Dataset
from sen12builder.torch.evaluation.predictions import read_predictions
from sen12builder.torch.sample import Sample

Method: TypeAlias = str | Path | Callable[[Sample], Tensor]
Predictor: TypeAlias = Callable[[Sample], Tensor]
"""Gives a batch's predicted reflectance."""

# Far above what an untrained model gives, and far below an image of 8 or 16 bits.
MAX_MEAN_REFLECTANCE = 20


def named_methods(methods: Method | Sequence[Method] | Mapping[str, Method]) -> Mapping[str, Method]:
    """Each method under a name of its own."""
    if isinstance(methods, Mapping):
        return methods
    listed = [methods] if isinstance(methods, str | Path) or callable(methods) else methods
    names = [_name(method) for method in listed]
    named = {}
    for number, (name, method) in enumerate(zip(names, listed, strict=True), start=1):
        unique_name = name if names.count(name) == 1 else f"{name} {number}"
        named[unique_name] = method
    return named


def _name(method: Method) -> str:
    if callable(method):
        return getattr(method, "__name__", type(method).__name__)
    return str(method)


def predictor(method: Method, name: str, data: Sen12Dataset) -> Predictor:
    """What gives a batch's predicted reflectance."""
    if callable(method):
        return lambda batch: _called(method, name, data, batch)
    if isinstance(method, str) and method in BASELINES:
        if not data.selection.input_count:
            raise InputError(
                f"The baseline {method} needs optical inputs, which {data.selection.task} lacks. Give a folder."
            )
        return lambda batch: data.scaling.reflectance(BASELINES[method](batch))
    if not Path(method).is_dir():
        raise InputError(f"{unknown('baseline or folder', str(method), BASELINES)} A folder of predictions also works.")
    return lambda batch: read_predictions(Path(method), batch, data.bands)


@contextmanager
def evaluating(methods: Iterable[Method]) -> Iterator[None]:
    """Turn off dropout, and keep test samples out of the models' running statistics."""
    owners = (getattr(method, "__self__", method) for method in methods)
    models = [owner for owner in owners if isinstance(owner, torch.nn.Module)]
    was_training = {layer: layer.training for model in models for layer in model.modules()}
    try:
        for model in models:
            model.eval()
        yield
    finally:
        for layer, training in was_training.items():
            layer.training = training


def _called(method: Callable[[Sample], Tensor], name: str, data: Sen12Dataset, batch: Sample) -> Tensor:
    # A copy, because a model that works in place would change what the next one is given.
    own_batch = {key: value.clone() if torch.is_tensor(value) else value for key, value in batch.items()}
    made = method(own_batch)
    shape = getattr(made, "shape", None)
    if shape != batch["target"].shape:
        given = f"a {type(made).__name__}" if shape is None else f"the shape {tuple(shape)}"
        raise InputError(f"{name} gives {given}. Return one tensor like the target, {tuple(batch['target'].shape)}.")
    reflectance: Tensor = data.scaling.reflectance(torch.as_tensor(made).float())
    mean = reflectance.mean()
    if mean > MAX_MEAN_REFLECTANCE:
        raise InputError(f"{name} predicts a mean reflectance of {mean:.0f}. Return it in the batch's own scaling.")
    return reflectance
