"""Notes on the sites that a dataset knows but cannot serve, and on those that a run has set out to build."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from sen12builder.sites.site import Site, is_safe_id
from sen12builder.storage.location import Location, in_threads
from sen12builder.store.hierarchy import to_json
from sen12builder.store.keys import ids_in

Kind = Literal["empty", "failed", "damaged", "absent", "removed"]
"""A `damaged` site is still in its folder, until a build restores it. An `absent` one was missing from this copy.
A `removed` one is noted for exports."""

SHORTFALLS: tuple[Kind, ...] = ("damaged", "absent", "failed", "empty")
"""The notes that are over once a site is stored as it was asked for, or removed."""

PLANNED = "planned"
# A note that is gone or damaged only means that its site has to be named again.
_UNREADABLE = (FileNotFoundError, KeyError, TypeError, ValueError)


@dataclass(frozen=True)
class Unbuilt:
    """A site, and why it is not served, or not as it was asked for."""

    site: Site
    reason: str
    left_out: Sequence[Mapping[str, str]] = ()

    def save(self, location: Location, kind: Kind) -> None:
        """Note it in the dataset."""
        values = {"site": self.site.to_json(), "reason": self.reason, "left_out": list(self.left_out)}
        location.write(_note_key(kind, self.site.id), to_json(values))


def noted(location: Location, kind: Kind) -> list[str]:
    """The ids of the sites of one kind."""
    return ids_in(location, kind, ".json")


def read_note(location: Location, kind: Kind, site: str) -> Unbuilt | None:
    """The note of one kind on a site, if there is one."""
    with suppress(*_UNREADABLE):
        values = json.loads(location.read(_note_key(kind, site)))
        note = Unbuilt(Site.from_json(values["site"]), values["reason"], values["left_out"])
        if note.site.id == site and is_safe_id(site):
            return note
    return None


def read_unbuilt(location: Location, kind: Kind) -> list[Unbuilt]:
    """The notes of one kind."""
    notes = in_threads(location, lambda site: read_note(location, kind, site), noted(location, kind))
    return [note for note in notes if note]


def remove_notes(location: Location, site: str, *kinds: Kind) -> None:
    """Remove those that a site has of these kinds."""
    for kind in kinds:
        location.remove(_note_key(kind, site))


def save_plan(location: Location, name: str, sites: Sequence[Site]) -> None:
    """List the sites that a run is about to begin, so that a run without regions can finish it."""
    if sites:
        location.write(f"{PLANNED}/{name}.json", to_json([site.to_json() for site in sites]))
    else:
        location.remove(f"{PLANNED}/{name}.json")


def read_plans(location: Location) -> dict[str, list[Site]]:
    """The lists of the runs that have not ended, by name."""
    plans = {}
    for name in ids_in(location, PLANNED, ".json"):
        with suppress(*_UNREADABLE):
            sites = map(Site.from_json, json.loads(location.read(f"{PLANNED}/{name}.json")))
            plans[name] = [site for site in sites if is_safe_id(site.id)]
    return plans


def _note_key(kind: Kind, site: str) -> str:
    return f"{kind}/{site}.json"
