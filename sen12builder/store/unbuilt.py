"""Notes on the sites that are not stored: those with no acquisitions, and those that failed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sen12builder.sites.site import Site
from sen12builder.storage.location import Location, in_threads
from sen12builder.store.hierarchy import to_json
from sen12builder.store.keys import ids_in

Kind = Literal["empty", "failed"]


@dataclass(frozen=True)
class Unbuilt:
    """A site without pixels, and why. A rerun tries a failed site again, but not an empty one."""

    site: Site
    reason: str
    left_out: Sequence[Mapping[str, str]] = ()

    def save(self, location: Location, kind: Kind) -> None:
        """Note it in the dataset."""
        values = {"site": self.site.to_json(), "reason": self.reason, "left_out": list(self.left_out)}
        location.write(note_key(kind, self.site.id), to_json(values))


def note_key(kind: Kind, site: str) -> str:
    """Where a site's note lies."""
    return f"{kind}/{site}.json"


def noted(location: Location, kind: Kind) -> list[str]:
    """The ids of the sites of one kind."""
    return ids_in(location, kind, ".json")


def read_unbuilt(location: Location, kind: Kind) -> list[Unbuilt]:
    """The notes of one kind."""

    def read(site: str) -> Unbuilt | None:
        try:
            values = json.loads(location.read(note_key(kind, site)))
            return Unbuilt(Site.from_json(values["site"]), values["reason"], values["left_out"])
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            # A note that is gone or damaged only means that its site is tried again.
            return None

    return [note for note in in_threads(location, read, noted(location, kind)) if note]
