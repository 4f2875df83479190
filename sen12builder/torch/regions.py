"""The parts of an image that are scored and weighted apart."""

from collections.abc import Callable

import torch
from torch import Tensor

from sen12builder.bands import HIDING_CLASSES, Mask
from sen12builder.errors import InputError

REGIONS = ("all", *(kind.name for kind in HIDING_CLASSES), "cloudy", "clear")


def require_alike(*images: Tensor) -> None:
    """Refuse what torch would broadcast to a number that means nothing."""
    if not all(map(torch.is_tensor, images)):
        raise InputError("Give the images as tensors, such as torch.from_numpy makes.")
    if len({image.shape for image in images}) > 1 or images[0].ndim != 4:
        shapes = ", ".join(str(tuple(image.shape)) for image in images)
        raise InputError(f"Give images of one shape (B, C, H, W), not {shapes}. A batch's first date is s2[:, 0].")


def best_view(mask: Tensor) -> Tensor:
    """One (B, H, W) mask from that, or from (B, T, H, W), where a pixel takes the class that hides the least."""
    if mask.ndim == 3:
        return mask
    # Clear is the least value, and no data the greatest. Between them, the less a class hides, the greater it is.
    least = mask.amin(1)
    greatest_with_data = (mask * (mask != Mask.NO_DATA)).amax(1)
    return greatest_with_data.where((least != Mask.CLEAR) & (least != Mask.NO_DATA), least)


def worst_view(mask: Tensor) -> Tensor:
    """Likewise, where a pixel takes the class that hides the most."""
    if mask.ndim == 3:
        return mask
    result = mask.amin(1)
    for kind in reversed(HIDING_CLASSES):
        on_any_date = (mask == kind.value).any(1)
        result = result.masked_fill(on_any_date, kind.value)
    return result


def regions(
    like: Tensor, mask: Tensor | None, target_mask: Tensor | None, merged: Callable[[Tensor], Tensor] = best_view
) -> dict[str, Tensor]:
    """(B, H, W) flags for images `like` this one. No region holds no-data, or cloud left in the target."""
    _require_one_for_each_image("mask", mask, like, ranks=(3, 4))
    _require_one_for_each_image("target_mask", target_mask, like, ranks=(3,))
    counted = torch.ones_like(like[:, 0], dtype=torch.bool) if target_mask is None else target_mask == Mask.CLEAR
    if mask is None:
        return {"all": counted}
    classes = merged(mask)
    counted = counted & (classes != Mask.NO_DATA)
    flags = {"all": counted}
    for kind in HIDING_CLASSES:
        flags[kind.name] = counted & (classes == kind.value)
    flags["cloudy"] = counted & (classes != Mask.CLEAR)
    flags["clear"] = counted & (classes == Mask.CLEAR)
    return flags


def _require_one_for_each_image(name: str, mask: Tensor | None, images: Tensor, *, ranks: tuple[int, ...]) -> None:
    if mask is None:
        return
    wanted = (len(images), *images.shape[2:])
    if mask.ndim not in ranks or (len(mask), *mask.shape[-2:]) != wanted:
        raise InputError(f"{name} has the shape {tuple(mask.shape)}. Give one for each image, {wanted}.")
