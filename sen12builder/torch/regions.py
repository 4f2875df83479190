"""The parts of an image that are scored and weighted apart."""

import torch
from torch import Tensor

from sen12builder.bands import Mask

REGIONS = ("all", "thick", "thin", "shadow", "cloudy", "clear")


def merged(mask: Tensor) -> Tensor:
    """One (B, H, W) mask from that, or from (B, T, H, W), where a pixel takes the worst class of any date."""
    if mask.ndim == 3:
        return mask
    result = mask.amin(1)
    for kind in (Mask.SHADOW, Mask.THIN, Mask.THICK):
        result = result.masked_fill((mask == kind).any(1), kind)
    return result


def regions(like: Tensor, mask: Tensor | None, target_mask: Tensor | None) -> dict[str, Tensor]:
    """(B, H, W) flags for images `like` this one. No region holds no-data, or cloud left in the target."""
    counted = torch.ones_like(like[:, 0], dtype=torch.bool) if target_mask is None else target_mask == Mask.CLEAR
    if mask is None:
        return {"all": counted}
    classes = merged(mask)
    counted = counted & (classes != Mask.NO_DATA)
    named = {kind.name.lower(): counted & (classes == kind) for kind in (Mask.THICK, Mask.THIN, Mask.SHADOW)}
    return {
        "all": counted,
        **named,
        "cloudy": counted & (classes != Mask.CLEAR),
        "clear": counted & (classes == Mask.CLEAR),
    }
