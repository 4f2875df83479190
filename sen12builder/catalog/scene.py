"""Scenes, which are STAC items without their provider's quirks, and the overpasses that they make up."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

import shapely

from sen12builder.catalog.reasons import LeftOut
from sen12builder.net.addresses import public
from sen12builder.support import antimeridian


@dataclass(frozen=True)
class Scene:
    """One item. `hrefs` maps a band, polarisation or annotation to its file.

    Scenes with the same `overpass` make one time step. `offset` is what must still be taken from the
    pixels, and the greater `version` is the newer processing. `footprint` is in degrees. If it is vague, the
    scene lies somewhere in it. `granule_href` is the file with an optical tile's angles, and is not stored.
    """

    id: str
    collection: str
    product: str
    overpass: str
    time: datetime
    hrefs: dict[str, str] = field(repr=False)
    footprint: Any = field(repr=False)
    platform: str = ""
    epsg: int | None = None
    baseline: str = ""
    version: str = ""
    offset: int = 0
    units: str = ""
    relative_orbit: int = -1
    orbit_state: str = ""
    sun_azimuth: float | None = None
    sun_zenith: float | None = None
    footprint_is_vague: bool = False
    granule_href: str = field(default="", repr=False, compare=False)

    def to_json(self) -> dict[str, Any]:
        """Plain values, for a frozen plan. Addresses lose their queries and passwords."""
        hrefs = {name: public(href) for name, href in self.hrefs.items()}
        values = {key: value for key, value in vars(self).items() if key != "granule_href"}
        return values | {"time": self.time.isoformat(), "footprint": self.footprint.wkb_hex, "hrefs": hrefs}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        time = datetime.fromisoformat(values["time"])
        footprint = shapely.from_wkb(values["footprint"])
        return replace(cls(**values), time=time, footprint=footprint)

    def within(self, area: Any) -> Self:
        """This scene with its footprint cut to `area`, on the side of the antimeridian where that lies."""
        return replace(self, footprint=antimeridian.overlap(self.footprint, area))


@dataclass(frozen=True)
class Found:
    """The answer to a search. A left-out item keeps its footprint, if it has one, to find its sites."""

    scenes: tuple[Scene, ...] = ()
    left_out: tuple[tuple[LeftOut, Any], ...] = ()


@dataclass(frozen=True, eq=False)
class Overpass:
    """One time step: `scenes` in the order in which they fill a frame.

    `twins` are the same acquisition at the other optical processing level.
    """

    scenes: tuple[Scene, ...]
    twins: tuple[Scene, ...] = ()

    @property
    def first(self) -> Scene:
        """The scene that speaks for the overpass."""
        return self.scenes[0]

    @property
    def time(self) -> datetime:
        """When it was taken, in UTC."""
        return self.first.time

    @property
    def seconds(self) -> int:
        """Its time as a stored frame has it, in whole POSIX seconds."""
        return int(self.time.timestamp())

    @property
    def key(self) -> str:
        """The same for every processing of this pass of a satellite."""
        return self.first.overpass

    @property
    def scene_ids(self) -> frozenset[str]:
        """Those of its scenes and its twins."""
        return frozenset(scene.id for scene in (*self.scenes, *self.twins))

    def level(self, product: str) -> tuple[Scene, ...]:
        """Its scenes of one processing level."""
        return self.scenes if self.first.product == product else self.twins
