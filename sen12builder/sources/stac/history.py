"""What a dataset already holds of a site, and what was found when that was made."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from sen12builder.catalog.reasons import LeftOut
from sen12builder.errors import DamagedError
from sen12builder.sources.stac.candidates import Candidates
from sen12builder.sources.stac.frozen import thaw
from sen12builder.storage.location import Location
from sen12builder.store.changes import NO_RECORD
from sen12builder.store.frames import FrameFacts
from sen12builder.store.keys import SOURCES, site_folder
from sen12builder.store.layers import AXES, Axis
from sen12builder.store.manifest import Manifest
from sen12builder.store.reader import SiteReader
from sen12builder.store.record import record_in
from sen12builder.store.state import NO_DAYS, SiteState
from sen12builder.store.tables import site_row
from sen12builder.store.unbuilt import read_note


@dataclass(frozen=True)
class Wreck:
    """A damaged site that is to be replaced. With a record that is intact, its intact frames can be read."""

    reader: SiteReader | None

    @property
    def digest(self) -> str:
        """What the replacement has to name."""
        return self.reader.record.digest if self.reader else NO_RECORD

    def times(self) -> dict[Axis, Sequence[int]]:
        """Those of its frames, along each axis where they are still known."""
        times: dict[Axis, Sequence[int]] = {}
        if self.reader:
            times["time"] = [milliseconds // 1000 for milliseconds in self.reader.record.frames["time"]]
            with suppress(DamagedError):
                times["s1_time"] = self.reader.times("s1_time")
        return times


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
        if read_note(location, "damaged", site):
            record = record_in(location, site_folder(site))
            return cls._of_wreck(SiteReader(location, record) if record else None)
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
    def _of_wreck(cls, reader: SiteReader | None) -> Self:
        """With whatever can still be read. Nothing counts as searched."""
        history = cls(wreck=Wreck(reader))
        if reader:
            history = replace(history, left_out=[LeftOut.from_json(entry) for entry in reader.record.left_out])
            with suppress(DamagedError):
                history = replace(history, found=_found(reader))
            with suppress(DamagedError):
                history = replace(history, frames={axis: reader.facts(axis) for axis in AXES})
        return history


def _found(reader: SiteReader) -> Candidates:
    return thaw(reader.file(SOURCES)) if SOURCES in reader.record.files else Candidates()
