"""What a dataset already holds of a site, and what was found when that was made."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from sen12builder.catalog.reasons import LeftOut, Reason
from sen12builder.errors import DamagedError, InputError
from sen12builder.sources.stac.candidates import Candidates
from sen12builder.sources.stac.frames import acquisition_of
from sen12builder.sources.stac.frozen import frozen_candidates, thaw
from sen12builder.storage.location import Location
from sen12builder.store.frames import FrameFacts
from sen12builder.store.keys import SOURCES
from sen12builder.store.layers import AXES, Axis
from sen12builder.store.manifest import Manifest
from sen12builder.store.reader import SiteReader
from sen12builder.store.salvage import Wreck
from sen12builder.store.state import NO_DAYS, SiteState
from sen12builder.store.tables import site_row
from sen12builder.store.unbuilt import read_note


@dataclass(frozen=True)
class History:
    """A site is `stored`, or a `wreck`, or new. `frames` are those that it holds, and `found` their candidates."""

    stored: SiteReader | None = None
    wreck: Wreck | None = None
    state: SiteState = field(default_factory=lambda: SiteState(NO_DAYS))
    found: Candidates = field(default_factory=Candidates)
    left_out: Sequence[LeftOut] = ()
    frames: Mapping[Axis, Sequence[FrameFacts]] = field(default_factory=dict)

    @classmethod
    def read(cls, location: Location, manifest: Manifest, site: str) -> Self:
        """That of a site of the dataset with this manifest."""
        if note := read_note(location, "damaged", site):
            return cls._of_wreck(Wreck.of(location, note.site))
        stored = SiteReader.find(location, site)
        if stored is None:
            return cls()
        with stored.telling_changes_from_damage():
            return cls(
                stored=stored,
                state=manifest.state_of(site_row(stored.record)),
                found=_found(stored),
                left_out=[LeftOut.from_json(entry) for entry in stored.record.left_out],
                frames={axis: stored.facts(axis) for axis in AXES},
            )

    @classmethod
    def _of_wreck(cls, wreck: Wreck) -> Self:
        """With whatever can still be read. Nothing counts as searched."""
        found = Candidates()
        with suppress(DamagedError, InputError):
            # Sources have no checksum but the record's. Without that, they count if they can be read.
            found = _found(wreck) if wreck.record.files else frozen_candidates(wreck.location, wreck.site.id)
        for axis, overpasses in zip(AXES, (found.optical, found.radar), strict=True):
            wreck.identify(axis, [acquisition_of(overpass, overpass.scenes) for overpass in overpasses])
        return cls(
            wreck=wreck,
            found=found,
            left_out=[LeftOut.from_json(entry) for entry in wreck.record.left_out],
            frames={axis: wreck.facts(axis) for axis in AXES},
        )

    @property
    def lost_ids(self) -> set[str]:
        """The first scene of each frame whose files could not be had."""
        return {entry.id for entry in self.left_out if entry.reason == Reason.FILE_LOST}

    def without_lost_frames(self) -> Self:
        """As if they had never been found, so that those which the catalog has withdrawn are given up."""
        lost = self.lost_ids
        optical = tuple(date for date in self.found.optical if date.first.id not in lost)
        radar = tuple(overpass for overpass in self.found.radar if overpass.first.id not in lost)
        return replace(self, found=replace(self.found, optical=optical, radar=radar))

    def times(self, axis: Axis) -> list[int]:
        """Those of its frames along an axis."""
        return [facts.acquisition.time for facts in self.frames[axis]]


def _found(reader: SiteReader) -> Candidates:
    return thaw(reader.file(SOURCES)) if SOURCES in reader.record.files else Candidates()
