"""Counts of mask classes in square cells, from which samples are chosen without opening a site."""

import numpy as np

from sen12builder.bands import CLEAR_SKY_PERCENT, FLAGGED_CLASSES, Array, Mask

UNCLEAN = "unclean"
"""All that is not surely clear."""
COUNTED = (*(kind.name for kind in FLAGGED_CLASSES), UNCLEAN)


def cell_px(size: int) -> int:
    """A cell's side in a site of `size` pixels."""
    if size >= 512:
        return 128
    return 64 if size >= 256 else 32


def cell_areas(size: int) -> Array:
    """The pixels in each cell, row by row. Those at the right and the bottom may be smaller."""
    sides = np.diff([*range(0, size, cell_px(size)), size])
    return np.outer(sides, sides).ravel()


def count_cells(flags: Array) -> list[int]:
    """The true pixels of a square image in each cell, row by row."""
    side = cell_px(len(flags))
    edges = np.arange(0, len(flags), side)
    rows = np.stack([flags[top : top + side].view(np.uint8).sum(0, dtype=np.uint8) for top in edges])
    counts: list[int] = np.add.reduceat(rows, edges, 1, dtype=np.uint16).ravel().tolist()
    return counts


def mask_cells(mask: Array, clear_sky: Array) -> dict[str, list[int]]:
    """The counts of all that is `COUNTED`, by name."""
    # Against a plain int: NumPy would widen the mask to compare it with a member of an enum.
    counts = {kind.name: count_cells(mask == int(kind.value)) for kind in FLAGGED_CLASSES}
    counts[UNCLEAN] = count_cells((mask != int(Mask.CLEAR)) | (clear_sky < CLEAR_SKY_PERCENT))
    return counts
