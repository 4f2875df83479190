"""The parts of an image that are scored and weighted apart."""

import torch
from torch import Tensor

from sen12builder.bands import Mask
from sen12builder.errors import InputError

REGIONS = ("all", "thick", "thin", "shadow", "cloudy", "clear")


def require_alike(*images: Tensor) -> None:
    """Refuse what torch would broadcast to a number that means nothing."""
    if not all(map(torch.is_tensor, images)):
        raise InputError("Give the images as tensors, such as torch.from_numpy makes.")
    if len({image.shape for image in images}) > 1 or images[0].ndim != 4:
        shapes = ", ".join(str(tuple(image.shape)) for image in images)
        raise InputError(f"Give images of one shape (B, C, H, W), not {shapes}. A batch's first date is s2[:, 0].")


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
    wanted = (len(like), *like.shape[2:])
    for name, given, ranks in (("mask", mask, (3, 4)), ("target_mask", target_mask, (3,))):
        if given is not None and (given.ndim not in ranks or (len(given), *given.shape[-2:]) != wanted):
            raise InputError(f"{name} has the shape {tuple(given.shape)}. Give one for each image, {wanted}.")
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
