"""Which dates a user lets into samples at all: by period, month, satellite, or one by one."""

import re
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.samples.selection import Selection
from sen12builder.store.dataset import Dataset
from sen12builder.support.days import first_day, last_day

_Days = tuple[np.datetime64, np.datetime64]
_ALWAYS = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")


class DateFilter:
    """A selection's `start`, `end`, `months`, `platforms` and `exclude`, for the sites of one dataset."""

    def __init__(self, dataset: Dataset, selection: Selection) -> None:
        self._selection = selection
        self._excluded: dict[int | None, list[_Days]] = defaultdict(list)
        row_of = {site: row for row, site in enumerate(dataset.site_ids)} if selection.exclude else {}
        for entry in selection.exclude:
            site, days = _exclusion(dataset, entry)
            self._excluded[None if site is None else row_of[site]].append(days)

    @property
    def excluded_sites(self) -> list[int]:
        """The rows of the site index that are left out whole."""
        return [row for row, spans in self._excluded.items() if row is not None and _ALWAYS in spans]

    def wanted(self, site: Array, time: Array, table: pa.Table) -> Array:
        """For each row of a part of the frame index, given its sorted site numbers and its POSIX seconds."""
        selection = self._selection
        day = time.astype("M8[s]").astype("M8[D]")
        wanted = _within(
            day, (np.datetime64(selection.start or _ALWAYS[0]), np.datetime64(selection.end or _ALWAYS[1]))
        )
        if selection.start or selection.end or selection.months:
            wanted &= time > 0
        if selection.months:
            wanted &= np.isin(day.astype("M8[M]").astype(int) % 12 + 1, selection.months)
        if "has_angles" in table.column_names:
            wanted &= table["has_angles"].to_numpy()
        for number, spans in self._excluded.items():
            rows = slice(None) if number is None else slice(*site.searchsorted([number, number + 1]))
            for days in spans:
                wanted[rows] &= ~_within(day[rows], days)
        return np.asarray(wanted & self._on_platforms(table, "platform", "S2"))

    def radar_wanted(self, table: pa.Table) -> Array:
        """Whether each row's partner is from a satellite that is wanted."""
        return self._on_platforms(table, "s1_platform", "S1")

    def _on_platforms(self, table: pa.Table, column: str, mission: str) -> Array:
        """Naming only optical satellites leaves the radar free, and the other way round."""
        named = [name for name in self._selection.platforms or () if name.startswith(mission)]
        if not named:
            return np.ones(len(table), bool)
        return np.asarray(pc.is_in(table[column], pa.array(named)).to_numpy())


def _exclusion(dataset: Dataset, entry: str) -> tuple[str | None, _Days]:
    """`SITE`, `DAY` or `SITE/DAY`. A name may hold a slash, and so may a day."""
    with suppress(InputError):
        return dataset.resolve(entry), _ALWAYS
    if re.fullmatch(r"\d{4}([-/.]\d+)*", entry):
        return None, _days(entry)
    for position in (position for position, letter in enumerate(entry) if letter == "/"):
        try:
            days = _days(entry[position + 1 :])
        except InputError:
            continue
        return dataset.resolve(entry[:position]), days
    site, _, day = entry.partition("/")
    return dataset.resolve(site), _days(day)


def _days(text: str) -> _Days:
    return np.datetime64(first_day(text)), np.datetime64(last_day(text))


def _within(day: Array, days: _Days) -> Array:
    return np.asarray((days[0] <= day) & (day <= days[1]))
