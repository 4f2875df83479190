"""Whether two dates show the same ground: a model cannot foresee a snowfall or a flood between them."""

from collections.abc import Iterator

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array
from sen12builder.samples.frames import Frames, Windows
from sen12builder.samples.selection import Selection

# Pairs times cells, to bound the memory.
VALUES_AT_ONCE = 2_000_000


class Likeness:
    """Compares the frames in `part`, which are given by their positions in it."""

    def __init__(self, selection: Selection, frames: Frames, windows: Windows, part: slice) -> None:
        self._selection = selection
        self._windows = windows
        self._snow = frames.snow[part]
        self._colours = None if frames.colours is None else frames.colours[:, part]
        self._by_snow = selection.max_snow_change is not None and bool(self._snow.any())
        # A date that only lends its clouds may show any ground.
        self.matters = (self._by_snow or self._colours is not None) and not selection.overlay_clouds

    def differ(self, some: Array, others: Array) -> Array:
        """(pair, window): whether one of `some` and its match among the `others` are too unlike."""
        selection = self._selection
        differ = np.array(False)
        if self._by_snow:
            snow_change = abs(self._snow[some].astype(np.int32) - self._snow[others])
            differ = self._windows.share(snow_change) > selection.max_snow_change
        if self._colours is not None:
            own, other = self._colours[:, some].astype(np.int32), self._colours[:, others]
            change = abs(own - other).mean(0) / REFLECTANCE_SCALE
            seen_by_both = np.asarray(own.any(0) & other.any(0))
            differ = differ | (self._windows.mean(change, seen_by_both) > selection.max_change)
        return differ

    def count_unlike(self, usable: Array, order: Array, first: Array, stop: Array) -> Array:
        """(frame, window): how many of each frame's `usable` neighbours, `order[first:stop]`, differ from it."""
        counts = np.zeros(usable.shape, np.int32)
        for frames in self._in_groups(stop - first):
            lengths = (stop - first)[frames]
            starts = lengths.cumsum() - lengths
            ranks = np.arange(lengths.sum()) + np.repeat(first[frames] - starts, lengths)
            unlike = self.differ(frames.repeat(lengths), order[ranks]) & usable[order[ranks]]
            counts[frames] = np.add.reduceat(unlike, starts, 0, np.int32)
        return counts

    def _in_groups(self, neighbours: Array) -> Iterator[Array]:
        """The frames that have neighbours, a few at a time."""
        frames = np.flatnonzero(neighbours)
        at_once = max(VALUES_AT_ONCE // (max(neighbours.max(), 1) * self._snow.shape[1]), 1)
        for first in range(0, len(frames), at_once):
            yield frames[first : first + at_once]
