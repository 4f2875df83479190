"""Finds predictions that are on another scale than they should be, and tells them from ones that are just poor.

A prediction on the wrong scale shows the same pattern as its target or an input, at another level.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from sen12builder.bands import REFLECTANCE_SCALE
from sen12builder.errors import InputError
from sen12builder.samples.scaling import PRESETS, Scaling, is_possible_level

STRIDE = 4
ALIKE_CORRELATION = 0.5
SAME_PATTERN_CORRELATION = 0.8
# Another scale must leave at most this share of the error.
BETTER_ERROR_SHARE = 0.35
FITTING_LEVELS = (0.55, 1.8)
LEAST_ERROR = 0.01
# Of all samples, this share must look wrong, and more than look right.
WRONG_SHARE = 1 / 3
RIGHT = "right"
UNSURE = "unsure"
_ANOTHER_SCALE = "on another scale"
_AS_REFLECTANCE: Mapping[str, Callable[[Tensor], Tensor]] = {
    "reflectance from 0 to 1": lambda values: values,
    "reflectance x 10000": lambda values: values / REFLECTANCE_SCALE,
    "divided by 10000 once too often": lambda values: values * REFLECTANCE_SCALE,
    "from 0 to 255": lambda values: values / 255,
    "from -1 to 1, as under the scaling pix2pix": PRESETS["pix2pix"].reflectance,
    "from 0 to 5, as under the scaling dsen2cr": PRESETS["dsen2cr"].reflectance,
}


def judge_scales(given: Tensor, scaling: Scaling | None, target: Tensor, inputs: Tensor | None) -> list[str]:
    """For each of (B, C, H, W) predictions: `RIGHT`, `UNSURE`, or what its values seem to be.

    They are `given` in a `scaling`, or else as reflectance. The target and (B, T, C, H, W) inputs are reflectance.
    """
    references = target[:, None] if inputs is None else torch.cat([target[:, None], inputs], 1)
    pairs = zip(given[..., ::STRIDE, ::STRIDE], references[..., ::STRIDE, ::STRIDE], strict=True)
    return [_judged(values.float(), scaling, own) for values, own in pairs]


def require_right_scale(name: str, verdicts: Sequence[str], advice: str) -> None:
    """Refuse a method if too many of its predictions look wrong."""
    counts = Counter(verdicts)
    right = counts.pop(RIGHT, 0)
    del counts[UNSURE]
    if counts.total() > right and counts.total() >= WRONG_SHARE * len(verdicts):
        cause = max(counts, key=lambda cause: (cause != _ANOTHER_SCALE, counts[cause]))
        raise InputError(
            f"The values of {name} seem to be {cause}: in {counts.total():,} of {len(verdicts):,} samples, their level "
            f"does not fit the target's. {advice} To score them as they are, give `any_scale=True`."
        )


def _judged(values: Tensor, scaling: Scaling | None, references: Tensor) -> str:
    as_taken = scaling.reflectance(values) if scaling else values
    correlation, nearest = _correlations(values, references).max(0)
    reference = references[nearest]
    error = min(_error(as_taken, reference), _error(as_taken, references[0]))
    errors = {cause: _error(convert(values), reference) for cause, convert in _AS_REFLECTANCE.items()}
    best = min(errors, key=lambda cause: errors[cause])
    is_explained = error > LEAST_ERROR and errors[best] < BETTER_ERROR_SHARE * error
    cause = best if is_explained and errors[best] < reference.mean() / 2 else _ANOTHER_SCALE
    level = as_taken.mean()
    if not is_possible_level(float(level)):
        return cause
    if correlation < ALIKE_CORRELATION:
        return UNSURE
    if is_explained:
        return cause
    least, most = FITTING_LEVELS
    if any(least * own.mean() <= level <= most * own.mean() for own in (reference, references[0])):
        return RIGHT
    return _ANOTHER_SCALE if correlation > SAME_PATTERN_CORRELATION and error > LEAST_ERROR else UNSURE


def _error(image: Tensor, reference: Tensor) -> float:
    return float((image - reference).abs().mean())


def _correlations(image: Tensor, references: Tensor) -> Tensor:
    """With each of (N, C, H, W), as the mean over bands. A flat band counts as 0."""

    def unit(images: Tensor) -> Tensor:
        pixels = images.flatten(-2)
        return torch.nn.functional.normalize(pixels - pixels.mean(-1, keepdim=True), dim=-1, eps=1e-20)

    return (unit(image) * unit(references)).sum(-1).mean(-1)
