"""Groups the scenes that a search found into the overpasses that cover a site. Pure: no pixel is read here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import shapely

from sen12builder.catalog.reasons import LeftOut, Reason
from sen12builder.catalog.scene import Found, Overpass, Scene
from sen12builder.grid import Grid
from sen12builder.recipe import Recipe
from sen12builder.store.state import NO_DAYS, Days
from sen12builder.support import antimeridian

# Footprints are coarse outlines, so a frame near the limit is judged by its pixels.
FOOTPRINT_SLACK = 0.05


@dataclass(frozen=True)
class Candidates:
    """The overpasses that cover a site, in time order, and what was set aside.

    `searched` are the settled days that they were found in. A site that has been stored has a `main_orbit`, and
    the keys of the overpasses that are `kept` whatever a new plan would choose.
    """

    optical: tuple[Overpass, ...] = ()
    radar: tuple[Overpass, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    terrain: tuple[Scene, ...] = ()
    searched: Days = NO_DAYS
    main_orbit: int | None = None
    kept: frozenset[str] = frozenset()
    misread: tuple[LeftOut, ...] = ()
    """The items of a sensor that has no overpass at all, if a wrong profile would have left them out too."""

    def without(self, dropped: Mapping[Overpass, LeftOut]) -> Self:
        """These candidates, less those that turned out unusable."""
        return replace(
            self,
            optical=tuple(overpass for overpass in self.optical if overpass not in dropped),
            radar=tuple(overpass for overpass in self.radar if overpass not in dropped),
            left_out=(*self.left_out, *dropped.values()),
        )

    @property
    def scenes(self) -> Iterator[Scene]:
        """All that its files belong to."""
        for overpass in (*self.optical, *self.radar):
            yield from (*overpass.scenes, *overpass.twins)
        yield from self.terrain

    def with_addresses(self, hrefs: Mapping[tuple[str, str], dict[str, str]]) -> Self:
        """These candidates, with other addresses for some scenes, by their collection and id."""

        def scenes(old: Iterable[Scene]) -> tuple[Scene, ...]:
            return tuple(replace(scene, hrefs=hrefs.get((scene.collection, scene.id), scene.hrefs)) for scene in old)

        def overpasses(old: Iterable[Overpass]) -> tuple[Overpass, ...]:
            return tuple(Overpass(scenes(overpass.scenes), scenes(overpass.twins)) for overpass in old)

        return replace(
            self, optical=overpasses(self.optical), radar=overpasses(self.radar), terrain=scenes(self.terrain)
        )

    @property
    def lost(self) -> list[LeftOut]:
        """The frames that were dropped because a file is gone or corrupt."""
        return [entry for entry in self.left_out if entry.reason == Reason.FILE_LOST]


def candidates_among(found: Mapping[str, Found], grid: Grid, recipe: Recipe, *, need_twins: bool) -> Candidates:
    """The overpasses that cover `grid`, among the scenes that were `found` of each product."""
    area = shapely.Polygon(grid.outline())

    def covering(product: str) -> tuple[list[Overpass], list[LeftOut]]:
        return _covering(found.get(product, Found()).scenes, area, grid.epsg, recipe.min_coverage)

    dates, partial_dates = covering(recipe.product)
    passes, partial_passes = covering(recipe.radar)
    other_level, _ = covering("l1c" if recipe.product == "l2a" else "l2a")
    twins = {twin.key: twin.scenes for twin in other_level}
    left_out = [*_unusable_items(found.values(), area), *partial_dates, *partial_passes]
    optical = []
    for date in dates:
        if need_twins and date.key not in twins:
            left_out.append(LeftOut(date.first.id, Reason.NO_L1C_TWIN))
        else:
            optical.append(replace(date, twins=twins.get(date.key, ())))
    terrain = sorted(found.get("dem", Found()).scenes, key=lambda scene: scene.id)
    lacking = [*(() if optical else ("l2a", "l1c")), *(() if passes else (recipe.radar,))]
    unusable = _unusable_items((found[product] for product in lacking if product in found), area)
    misread = sorted(entry for entry in unusable if entry.reason.may_be_the_profile)
    return Candidates(tuple(optical), tuple(passes), tuple(sorted(left_out)), tuple(terrain), misread=tuple(misread))


def _unusable_items(answers: Iterable[Found], area: Any) -> list[LeftOut]:
    """Those that lie over `area`, or might."""
    return [
        entry
        for answer in answers
        for entry, footprint in answer.left_out
        if footprint is None or not antimeridian.overlap(footprint, area).is_empty
    ]


def _covering(scenes: Iterable[Scene], area: Any, epsg: int, least: float) -> tuple[list[Overpass], list[LeftOut]]:
    """The overpasses that cover enough of `area`, and entries for the others."""
    enough = []
    too_little = []
    for overpass in _overpasses(scenes, area, epsg):
        coverage = shapely.union_all([scene.footprint for scene in overpass.scenes]).area / area.area
        if coverage >= least - FOOTPRINT_SLACK:
            enough.append(overpass)
        else:
            too_little.append(LeftOut(overpass.first.id, Reason.LOW_COVERAGE, f"{coverage:.0%} by its footprint"))
    return enough, too_little


def _overpasses(scenes: Iterable[Scene], area: Any, epsg: int) -> list[Overpass]:
    """In time order, each with its best scene first and its footprints cut to `area`."""

    def merit(scene: Scene) -> tuple[Any, ...]:
        coverage = round(scene.footprint.area / area.area, 2)
        return scene.epsg == epsg, scene.baseline, coverage, scene.version, scene.offset, scene.id

    groups = defaultdict(list)
    for scene in scenes:
        cut = scene.within(area)
        if cut.footprint.area > 0:
            groups[cut.overpass].append(cut)
    overpasses = [Overpass(tuple(sorted(group, key=merit, reverse=True))) for group in groups.values()]
    return sorted(overpasses, key=lambda overpass: (overpass.time, overpass.key))
