"""What `evaluate` can score: a baseline by name, a folder of predictions, or a user's callable."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias, cast

import torch
from torch import Tensor

from sen12builder.bands import Mask
from sen12builder.errors import InputError
from sen12builder.methods import METHODS
from sen12builder.samples.scaling import Scaling
from sen12builder.support.settings import expanded
from sen12builder.support.wording import unknown
from sen12builder.torch.baselines import BASELINES, by_method
from sen12builder.torch.dataset import Sen12Dataset
from sen12builder.torch.evaluation.predictions import PredictionFolder
from sen12builder.torch.evaluation.published import OWN_BASELINES
from sen12builder.torch.sample import Sample

BASELINE_NAMES = tuple(dict.fromkeys([*BASELINES, *METHODS]))

Method: TypeAlias = str | Path | Callable[[Sample], Tensor]


class Predictor(NamedTuple):
    """`predict` gives values like a batch's target, in a `scaling` or else as reflectance.

    `advice` says what to do about a wrong scale. Our own baselines need none.
    """

    predict: Callable[[Sample], Tensor]
    scaling: Scaling | None
    advice: str = ""

    def reflectance(self, values: Tensor) -> Tensor:
        """Of what it has predicted."""
        return cast(Tensor, self.scaling.reflectance(values) if self.scaling else values)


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
    """What runs a method on the batches of `data`."""
    if callable(method):
        advice = "Return them in the batch's own scaling, like its target."
        return Predictor(functools.partial(_called, method, name), data.scaling, advice)
    if isinstance(method, str) and method in BASELINE_NAMES:
        if data.selection.task == "sar2optical":
            raise InputError(f"The baseline {method} needs optical inputs, which sar2optical lacks. Give a folder.")
        in_torch = BASELINES | OWN_BASELINES.get(data.protocol or "", {})
        baseline = in_torch.get(method) or functools.partial(by_method, method, data.scaling)
        is_sequence = data.selection.task == "sequence"
        return Predictor(functools.partial(_on_each_date, baseline) if is_sequence else baseline, data.scaling)
    folder = expanded(method)
    if not folder.is_dir():
        raise InputError(
            f"{unknown('baseline or folder', str(method), BASELINE_NAMES)} A folder of predictions also works."
        )
    advice = "Save data.scaling.reflectance(prediction), which runs from 0 to 1."
    return Predictor(PredictionFolder(folder, data.bands, data.batches.stored_bands).read, None, advice)


def _on_each_date(baseline: Callable[[Sample], Tensor], batch: Sample) -> Tensor:
    """Each date of a sequence is a target in turn, and keeps what it shows itself."""
    dates = []
    for date in range(batch["days"].shape[1]):
        seen_from_there = batch | {"days": batch["days"] - batch["days"][:, date, None]}
        is_clear = batch["mask"][:, date, None] == Mask.CLEAR
        own = batch["s2"][:, date]
        dates.append(own if is_clear.all() else own.where(is_clear, baseline(seen_from_there)))
    return torch.stack(dates, 1)


def _called(method: Callable[[Sample], Tensor], name: str, batch: Sample) -> Tensor:
    # A copy, because a model that works in place would change what the next one is given.
    own_batch = {key: value.clone() if torch.is_tensor(value) else value for key, value in batch.items()}
    made = method(own_batch)
    shape = getattr(made, "shape", None)
    if shape != batch["target"].shape:
        given = f"a {type(made).__name__}" if shape is None else f"the shape {tuple(shape)}"
        raise InputError(f"{name} gives {given}. Return one tensor like the target, {tuple(batch['target'].shape)}.")
    return torch.as_tensor(made).float()
