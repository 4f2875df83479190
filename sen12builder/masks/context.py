"""Masks one site and stores the result: the same steps for a build and for masking again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sen12builder.bands import CONTEXT_BANDS, PIXEL_METRES, Array
from sen12builder.imaging.filters import enlarge, shrink
from sen12builder.masks.masker import Date, Masker, Observation
from sen12builder.store.cells import mask_cells
from sen12builder.store.shards import ShardWriter, encode

# With less than 2.56 km around it, a detector mistakes much ground for cloud.
CONTEXT_PX, CONTEXT_FACTOR = 256, 2


def context_margin(size: int) -> int:
    """The pixels around a site that are read for the masker's sake."""
    return max(-((size - CONTEXT_PX) // 4) * 2, 0)


def stored_context(pixels: Array) -> Array:
    """A small site's surroundings at 20 m, as they are kept for masking again."""
    return np.rint(shrink(pixels, CONTEXT_FACTOR)).astype(np.uint16)


class SiteMasks:
    """Writes `mask` and `clear_sky` into a prepared site, and gathers their columns of the frame index."""

    def __init__(self, masker: Masker, size: int, folder: Path) -> None:
        self._masker, self._size = masker, size
        self._margin = context_margin(size) if masker.detector and set(masker.bands) <= set(CONTEXT_BANDS) else 0
        self.writers = {name: ShardWriter(folder, name, (size, size), "uint8") for name in ("mask", "clear_sky")}
        self.columns: dict[str, list[list[int]]] = defaultdict(list)

    def observe(self, date: Date, context: Array | None) -> Observation:
        """Look at one date, amid its stored `context` if it has one."""
        if margin := self._margin:
            assert context is not None
            around = enlarge(context, CONTEXT_FACTOR, (self._size + 2 * margin,) * 2)
            inner = np.s_[..., margin:-margin, margin:-margin]
            around[inner] = [date.bands[band] for band in CONTEXT_BANDS]
            valid = around.min(0) > 0
            valid[inner] = date.valid
            scl = None if date.scl is None else np.pad(date.scl, margin)
            date = replace(date, bands=dict(zip(CONTEXT_BANDS, around, strict=True)), valid=valid, scl=scl)
        return self._masker.observe(date, PIXEL_METRES)

    def write(self, observations: Sequence[Observation]) -> None:
        """Judge the series and write each date."""
        inner = np.s_[self._margin : self._margin + self._size, self._margin : self._margin + self._size]
        for layers in self._masker.finish(observations, PIXEL_METRES):
            mask, clear_sky = (layer[inner] for layer in layers)
            self.writers["mask"].add(encode(mask))
            self.writers["clear_sky"].add(encode(clear_sky))
            for name, counts in mask_cells(mask, clear_sky).items():
                self.columns[f"cells_{name}"].append(counts)
