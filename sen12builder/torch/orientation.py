"""Flips and quarter turns of the samples of a batch."""

from collections.abc import Collection

import torch

from sen12builder.torch.sample import Sample

QUARTERS = 4
"""An orientation is its number of quarter turns anticlockwise, plus this if it is first mirrored left to right."""


def orientations(*, flips: bool, turns: bool) -> list[int]:
    """Those that may be drawn. Flips along both axes are a half turn."""
    quarters = range(QUARTERS) if turns else (0, 2) if flips else (0,)
    mirrors = (0, QUARTERS) if flips else (0,)
    return [mirror + quarter for mirror in mirrors for quarter in quarters]


def orient(batch: Sample, image_keys: Collection[str]) -> Sample:
    """Give each sample's images its `orientation`, in place."""
    for row, orientation in enumerate(batch["orientation"].tolist()):
        if orientation:
            for key in batch.keys() & set(image_keys):
                _orient_image(batch[key][row], *divmod(orientation, QUARTERS))
    return batch


def _orient_image(image: torch.Tensor, mirrored: int, quarters: int) -> None:
    # torch flips no unsigned 16-bit integers.
    pixels = image.view(torch.int16) if image.dtype == torch.uint16 else image
    source = pixels.flip(-1) if mirrored else pixels
    pixels.copy_(source.rot90(quarters, (-2, -1)) if quarters else source)
