"""Which of a site's stored frames have to be looked at again when it gains new ones. Pure.

The work follows the new frames and not the length of the series, so a month costs a long site little.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Against this many frames a shift is settled: more would not move it.
REFERENCE_FRAMES = 48
# Measuring all again costs little beside fetching a quarter as many.
STORED_PER_NEW_FRAME = 4


@dataclass(frozen=True)
class Rework:
    """Positions along an axis: those that are `redone`, and those that are `needed` for that, themselves included."""

    redone: frozenset[int]
    needed: Sequence[int]

    @classmethod
    def of_all(cls, count: int) -> "Rework":
        """Every frame."""
        return cls(frozenset(range(count)), range(count))

    def without(self, positions: set[int]) -> "Rework":
        """Less some that cannot be looked at."""
        return Rework(self.redone - positions, [position for position in self.needed if position not in positions])


NO_REWORK = Rework(frozenset(), ())


def masks_to_redo(days: Sequence[float], is_new: Sequence[bool], reach_days: float) -> Rework:
    """The dates within reach of a new one, which in turn need those within their own reach."""
    if not any(is_new):
        return NO_REWORK
    all_days = np.array(days)
    days_to_new = abs(all_days[:, None] - all_days[list(is_new)]).min(axis=1)
    redone = np.flatnonzero(days_to_new <= reach_days)
    needed = np.flatnonzero(days_to_new <= 2 * reach_days)
    return Rework(frozenset(redone.tolist()), needed.tolist())


def shifts_to_redo(is_new: Sequence[bool]) -> Rework:
    """A short series is measured again whole. In a long one, new frames are measured against a spread of the old."""
    new = np.flatnonzero(is_new).tolist()
    stored = np.flatnonzero(np.logical_not(is_new))
    if len(stored) <= max(REFERENCE_FRAMES, STORED_PER_NEW_FRAME * len(new)):
        return Rework.of_all(len(is_new))
    spread = stored[np.linspace(0, len(stored) - 1, REFERENCE_FRAMES).astype(int)]
    return Rework(frozenset(new), sorted([*spread.tolist(), *new]))
