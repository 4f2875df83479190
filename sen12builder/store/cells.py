"""Counts of mask classes in square cells, from which samples are chosen without opening a site."""

import numpy as np

from sen12builder.bands import CLEAR_SKY_PERCENT, Array, Mask

CLASS_COLUMNS = {"thick": Mask.THICK, "thin": Mask.THIN, "shadow": Mask.SHADOW, "no_data": Mask.NO_DATA}


def cell_px(size: int) -> int:
    """A cell's side in a site of `size` pixels."""
    return 128 if size >= 512 else 64 if size >= 256 else 32


def count_cells(flags: Array) -> list[int]:
    """The true pixels of a square image in each cell, row by row."""
    size = len(flags)
    edges = np.arange(0, size, cell_px(size))
    rows = np.stack([flags[top : top + cell_px(size)].view(np.uint8).sum(0, dtype=np.uint8) for top in edges])
    counts: list[int] = np.add.reduceat(rows, edges, 1, dtype=np.uint16).ravel().tolist()
    return counts


def mask_cells(mask: Array, clear_sky: Array) -> dict[str, list[int]]:
    """Each class's counts, and those of `unclean`: all that is not surely clear."""
    counts = {name: count_cells(mask == int(value)) for name, value in CLASS_COLUMNS.items()}
    return counts | {"unclean": count_cells((mask != 0) | (clear_sky < CLEAR_SKY_PERCENT))}
