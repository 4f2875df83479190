"""Masks a site amid its surroundings: the same steps for a build and for masking again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sen12builder.bands import CONTEXT_BANDS, PIXEL_METRES, Array
from sen12builder.imaging.filters import enlarge, shrink
from sen12builder.masks.masker import Date, Masker, Observation

# With less than 2.56 km around it, a detector mistakes much ground for cloud.
CONTEXT_PX = 256
# The surroundings are kept at 20 m.
CONTEXT_FACTOR = 2


def context_margin(size: int) -> int:
    """The pixels on each side of a site that are read for the masker's sake: whole pixels of the context."""
    lacking_per_side = max(CONTEXT_PX - size, 0) / 2
    return math.ceil(lacking_per_side / CONTEXT_FACTOR) * CONTEXT_FACTOR


def stored_context(pixels: Array) -> Array:
    """A small site's surroundings as they are kept for masking again."""
    return np.rint(shrink(pixels, CONTEXT_FACTOR)).astype(np.uint16)


class SiteMasker:
    """A masker for the dates of one site of `size` pixels."""

    def __init__(self, masker: Masker, size: int, *, has_context: bool) -> None:
        self._masker = masker
        self._size = size
        can_use_context = has_context and masker.detector is not None and set(masker.bands) <= set(CONTEXT_BANDS)
        self._margin = context_margin(size) if can_use_context else 0
        inside = slice(self._margin, self._margin + size)
        self._site = (..., inside, inside)

    def observe(self, date: Date, context: Array | None) -> Observation:
        """Look at one date, amid its stored `context` if it has one."""
        if self._margin:
            assert context is not None
            date = self._amid(date, context)
        return self._masker.observe(date, PIXEL_METRES)

    def finish(self, observations: Sequence[Observation]) -> Iterator[tuple[Array, Array]]:
        """The site's mask and percent of clear sky on each date."""
        for mask, clear_sky in self._masker.finish(observations, PIXEL_METRES):
            yield mask[self._site], clear_sky[self._site]

    def _amid(self, date: Date, context: Array) -> Date:
        side = self._size + 2 * self._margin
        pixels = enlarge(context, CONTEXT_FACTOR, (side, side))
        pixels[self._site] = [date.bands[band] for band in CONTEXT_BANDS]
        valid = pixels.min(0) > 0
        valid[self._site] = date.valid
        scl = None if date.scl is None else np.pad(date.scl, self._margin)
        saturated = None if date.saturated is None else np.pad(date.saturated, self._margin)
        bands = dict(zip(CONTEXT_BANDS, pixels, strict=True))
        return replace(date, bands=bands, valid=valid, scl=scl, saturated=saturated)
