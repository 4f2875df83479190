"""The sites and days that a user leaves out one by one, each as `SITE`, `DAY` or `SITE/DAY`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any, TypeAlias

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.store.dataset import Dataset
from sen12builder.support.days import first_day, last_day

Span: TypeAlias = tuple[np.datetime64, np.datetime64]
"""The first and the last of some days."""
Exclusions: TypeAlias = Mapping[str | None, Sequence[Span]]
"""The days that are left out of each site, and under None of all sites."""
ExcludeLike: TypeAlias = str | date | Iterable[str | date | tuple[str, str | date]] | Mapping[str, Any]

ALWAYS: Span = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")
_DAY = re.compile(r"\d{4}([-/.]\d+)*")


def as_entries(given: Any) -> list[str]:
    """From one entry or many, from pairs of a site and a day, or from a mapping of sites to their days."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        given = [(site, day) for site, days in given.items() for day in _each(days)]
    return ["/".join(map(_text, entry)) if isinstance(entry, tuple | list) else _text(entry) for entry in _each(given)]


def exclusions(dataset: Dataset, entries: Iterable[str]) -> Exclusions:
    """What some entries mean in a dataset. A name stands for all its sites."""
    by_site = defaultdict(list)
    for entry in entries:
        for site, span in _meaning(dataset, entry):
            by_site[site].append(span)
    return dict(by_site)


def spans_of(site: str, excluded: Exclusions) -> list[Span]:
    """All that are left out of one site."""
    return sorted({*excluded.get(None, ()), *excluded.get(site, ())})


def within_any(days: Array, spans: Iterable[Span]) -> Array:
    """For each of the `days`."""
    within = np.zeros(days.shape, bool)
    for first, last in spans:
        within |= (first <= days) & (days <= last)
    return within


def _each(given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given]
    if not hasattr(given, "ndim"):
        return list(given)
    # The rows of a table are pairs of a site and a day.
    values = np.atleast_1d(np.asarray(given))
    return list(values if values.ndim == 1 else map(tuple, values))


def _text(part: object) -> str:
    """A site's name as it is, and a time as its day, month or year."""
    if isinstance(part, np.datetime64):
        return str(part).partition("T")[0]
    return str(first_day(part) if isinstance(part, date) else part)


def _meaning(dataset: Dataset, entry: str) -> Iterator[tuple[str | None, Span]]:
    """A name may hold a comma, and so an entry is a list only if it is no name."""
    if dataset.knows(entry):
        yield from ((site, ALWAYS) for site in dataset.resolve_all(entry))
    elif _DAY.fullmatch(entry):
        yield None, _span(entry)
    elif "," in entry and not any(dataset.knows(name) and _DAY.fullmatch(day) for name, day in _readings(entry)):
        for part in entry.split(","):
            yield from _meaning(dataset, part.strip())
    else:
        sites, span = _sites_and_span(dataset, entry)
        yield from ((site, span) for site in sites)


def _readings(entry: str) -> list[tuple[str, str]]:
    """Each way to part it into a name and a day. Either may hold a slash."""
    return [(entry[:position], entry[position + 1 :]) for position, letter in enumerate(entry) if letter == "/"]


def _sites_and_span(dataset: Dataset, entry: str) -> tuple[Sequence[str], Span]:
    for name, day in _readings(entry):
        try:
            span = _span(day)
        except InputError:
            continue
        return dataset.resolve_all(name), span
    # One of the two is wrong, and says so.
    name, _, day = entry.partition("/")
    return dataset.resolve_all(name), _span(day)


def _span(text: str) -> Span:
    return np.datetime64(first_day(text)), np.datetime64(last_day(text))
