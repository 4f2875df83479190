"""Every site that a dataset knows, built or not, from its index and its notes."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from sen12builder.sites.site import Site
from sen12builder.storage.location import Location
from sen12builder.store.index import ABSENT, SiteIndex
from sen12builder.store.manifest import Manifest
from sen12builder.store.state import SiteState
from sen12builder.store.tables import SITE_COLUMNS, STATE_COLUMNS, site_of
from sen12builder.store.unbuilt import Kind, Unbuilt, read_plans, read_unbuilt

# A site may also hold the frames of its last weeks, which do not count as searched yet.
LEAST_DAYS_FOR_A_RATE = 60


@dataclass(frozen=True)
class Holdings:
    """Each by id. A built site is also among the `failed` if its last update was. `planned` ones were never begun.

    `frames` counts the dates and the passes of all that are built.
    """

    built: Mapping[str, Site] = field(default_factory=dict)
    states: Mapping[str, SiteState] = field(default_factory=dict)
    damaged: Mapping[str, Unbuilt] = field(default_factory=dict)
    empty: Mapping[str, Unbuilt] = field(default_factory=dict)
    failed: Mapping[str, Unbuilt] = field(default_factory=dict)
    planned: Mapping[str, Site] = field(default_factory=dict)
    frames: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, location: Location, manifest: Manifest, index: SiteIndex) -> Self:
        """Those of the dataset with this manifest and index."""

        def notes(kind: Kind) -> dict[str, Unbuilt]:
            return {note.site.id: note for note in read_unbuilt(location, kind)}

        rows = index.sites.select([*SITE_COLUMNS, *STATE_COLUMNS]).to_pylist()
        built = {row["site"]: site_of(row) for row in rows}
        damaged = notes("damaged")
        failed = notes("failed") | {site.id: Unbuilt(site, ABSENT) for site in index.absent}
        empty = {site: note for site, note in notes("empty").items() if site not in built and site not in failed}
        begun = {*built, *damaged, *failed, *empty}
        planned = {site.id: site for plan in read_plans(location).values() for site in plan if site.id not in begun}
        states = {row["site"]: manifest.state_of(row) for row in rows}
        dates, passes = (sum(index.sites[column].to_pylist()) for column in ("dates", "radar_dates"))
        return cls(built, states, damaged, empty, failed, planned, (dates, passes))

    @functools.cached_property
    def frames_a_day(self) -> tuple[float, float] | None:
        """The dates and the passes that a built site has for each day that was searched, if enough were."""
        days = sum(len(state.searched) for state in self.states.values())
        dates, passes = self.frames
        if days <= LEAST_DAYS_FOR_A_RATE * len(self.states):
            return None
        return dates / days, passes / days

    @functools.cached_property
    def stored(self) -> dict[str, Site]:
        """The sites that have pixels, whole or damaged."""
        return {site: note.site for site, note in self.damaged.items()} | dict(self.built)

    @functools.cached_property
    def known(self) -> dict[str, Site]:
        """All of them, the stored ones first."""
        sites = dict(self.stored)
        for site in (*self.planned.values(), *(note.site for note in (*self.failed.values(), *self.empty.values()))):
            sites.setdefault(site.id, site)
        return sites
