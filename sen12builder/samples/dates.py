"""Which dates a user lets into samples at all: by period, month, satellite, or one by one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sen12builder.bands import Array
from sen12builder.samples.exclusions import ALWAYS, exclusions, within_any
from sen12builder.samples.selection import Selection
from sen12builder.store.dataset import Dataset


class DateFilter:
    """A selection's `start`, `end`, `months`, `platforms` and `exclude`, for the sites of one dataset."""

    def __init__(self, dataset: Dataset, selection: Selection) -> None:
        self._selection = selection
        row_of = {site: row for row, site in enumerate(dataset.site_ids)} if selection.exclude else {}
        by_site = exclusions(dataset, selection.exclude)
        self._excluded = {None if site is None else row_of[site]: spans for site, spans in by_site.items()}

    @property
    def excluded_sites(self) -> list[int]:
        """The rows of the site index that are left out whole."""
        return [row for row, spans in self._excluded.items() if row is not None and ALWAYS in spans]

    def wanted(self, site: Array, time: Array, table: pa.Table) -> Array:
        """For each row of a part of the frame index, given its sorted site numbers and its POSIX seconds."""
        selection = self._selection
        day = time.astype("M8[s]").astype("M8[D]")
        period = np.datetime64(selection.start or ALWAYS[0]), np.datetime64(selection.end or ALWAYS[1])
        wanted = within_any(day, [period])
        if selection.start or selection.end or selection.months:
            wanted &= time > 0
        if selection.months:
            wanted &= np.isin(day.astype("M8[M]").astype(int) % 12 + 1, selection.months)
        if "has_angles" in table.column_names:
            wanted &= table["has_angles"].to_numpy()
        for number in self._excluded.keys() & {None, *range(site[0], site[-1] + 1)}:
            rows = slice(None) if number is None else slice(*site.searchsorted([number, number + 1]))
            wanted[rows] &= ~within_any(day[rows], self._excluded[number])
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
