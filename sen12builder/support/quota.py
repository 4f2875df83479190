"""What one site is given of a run: its part of the providers' limits, and the run's caches."""

import uuid
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

T = TypeVar("T")

_caches: dict[str, dict[type, Any]] = defaultdict(dict)


@dataclass(frozen=True)
class Quota:
    """One in `parts` of each provider's connections and requests. A new quota begins a new `run`.

    Sites that follow each other in one process have the same `lane`, and so keep to one rate between them.
    """

    run: str = field(default_factory=lambda: uuid.uuid4().hex)
    parts: int = 1
    lane: int | None = None

    def divided(self, ways: int) -> Self:
        """What each of `ways` sites in flight gets of this."""
        return replace(self, parts=self.parts * ways)

    def cache(self, kind: type[T]) -> T:
        """The one instance of `kind` that this process keeps for the run."""
        kept = _caches[self.run]
        if kind not in kept:
            kept[kind] = kind()
        cache: T = kept[kind]
        return cache


def free_caches(run: str) -> None:
    """Drop what this process kept for a run that has ended."""
    _caches.pop(run, None)
