"""How far a site has come: the days that were searched for it, and the frames that were lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Self

from sen12builder.recipe import EARLIEST_DAY, Recipe, midnight

DAY = timedelta(days=1)
USUAL_DELAY = timedelta(days=14)
"""A provider may still add a scene this long after it was taken."""


@dataclass(frozen=True)
class Days:
    """From `first` to `last`, both included. With `last` before `first`, there are none."""

    first: date
    last: date

    @classmethod
    def asked_by(cls, recipe: Recipe) -> Self:
        """A recipe's period."""
        return cls(recipe.start, recipe.end)

    @classmethod
    def settled_by(cls, recipe: Recipe, today: date) -> Self:
        """The part of a recipe's period in which a search `today` finds all that there will be, radar included."""
        last_settled = today - USUAL_DELAY - timedelta(days=recipe.max_gap_days)
        return cls(recipe.start, min(recipe.end, last_settled))

    @classmethod
    def from_json(cls, values: Sequence[str]) -> Self:
        """The inverse of `to_json`."""
        first, last = values
        return cls(date.fromisoformat(first), date.fromisoformat(last))

    def to_json(self) -> list[str]:
        """Both days as ISO text."""
        return [self.first.isoformat(), self.last.isoformat()]

    def __len__(self) -> int:
        return max((self.last - self.first).days + 1, 0)

    def __contains__(self, time: datetime) -> bool:
        return self.first <= time.date() <= self.last

    def __str__(self) -> str:
        return f"{self.first} to {self.last}" if self else "no day"

    @property
    def period(self) -> tuple[datetime, datetime]:
        """From the first day's start up to, but without, the day after the last."""
        return midnight(self.first), midnight(self.last + DAY)

    def joined(self, other: "Days") -> "Days":
        """The least span that holds both."""
        if not self or not other:
            return self or other
        return Days(min(self.first, other.first), max(self.last, other.last))

    def within(self, other: "Days") -> "Days":
        """Those of these days that are also among the `other`."""
        return Days(max(self.first, other.first), min(self.last, other.last))

    def outside(self, other: "Days") -> int:
        """How many of these days are not among the `other`."""
        return len(self) - len(self.within(other))


NO_DAYS = Days(EARLIEST_DAY, EARLIEST_DAY - DAY)


@dataclass(frozen=True)
class SiteState:
    """A site holds all that there is of the `searched` days, but for `frames_lost` whose files could not be had."""

    searched: Days
    frames_lost: int = 0

    def is_complete(self, recipe: Recipe) -> bool:
        """Whether another search could add nothing that the recipe asks for."""
        return not self.frames_lost and not Days.asked_by(recipe).outside(self.searched)
