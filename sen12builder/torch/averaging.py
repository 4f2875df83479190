"""How a score is averaged over images. It works on NumPy arrays and torch tensors alike.

One image without any error would outweigh all others in a mean of PSNR. In a region that is common: a method
copies what an input shows. So a region's PSNR is that of its mean RMSE, and the mean over whole images leaves the
perfect ones out.
"""

from typing import Any

import numpy as np
import torch

MAX_PSNR_DB = 100
# It counts only where all images are perfect.
_WEIGHT_OF_PERFECT = 1e-9


def terms(key: str, values: Any) -> tuple[Any, Any]:
    """What is averaged of the scores under a key such as `psnr/thick`, and the weight of each."""
    is_known = values == values
    weights = is_known * 1.0
    if key == "psnr/all":
        is_perfect = values >= MAX_PSNR_DB
        weights = weights * ~is_perfect + is_perfect * _WEIGHT_OF_PERFECT
    elif key.startswith("psnr/"):
        values = 10 ** (-values / 20)
    return _library(values).where(is_known, values, 0), weights


def from_mean(key: str, mean: Any) -> Any:
    """The score, from the weighted mean of its `terms`."""
    if key.startswith("psnr/") and key != "psnr/all":
        return -20 * _library(mean).log10(mean)
    return mean


def _library(values: Any) -> Any:
    return torch if torch.is_tensor(values) else np
