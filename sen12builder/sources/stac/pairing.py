"""Which overpasses to keep, and how they pair. Pure: no pixel is read here."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import shapely

from sen12builder.catalog.scene import Found, LeftOut, Overpass, Scene
from sen12builder.grid import Grid
from sen12builder.recipe import Recipe
from sen12builder.support import antimeridian

# Footprints are coarse outlines, so a frame near the limit is judged by its pixels.
FOOTPRINT_SLACK = 0.05


@dataclass(frozen=True)
class Candidates:
    """The overpasses that cover a site, in time order, and what was set aside."""

    optical: tuple[Overpass, ...]
    radar: tuple[Overpass, ...]
    left_out: tuple[LeftOut, ...] = ()
    terrain: tuple[Scene, ...] = ()

    def without(self, dropped: Mapping[Overpass, LeftOut]) -> "Candidates":
        """These candidates, less those that turned out unusable."""
        return replace(
            self,
            optical=tuple(overpass for overpass in self.optical if overpass not in dropped),
            radar=tuple(overpass for overpass in self.radar if overpass not in dropped),
            left_out=(*self.left_out, *dropped.values()),
        )


@dataclass(frozen=True)
class Plan:
    """The time steps of a site. `partners` gives each optical one's radar pass, where it has one."""

    optical: tuple[Overpass, ...]
    radar: tuple[Overpass, ...]
    partners: Mapping[Overpass, Overpass]


def candidates(found: Mapping[str, Found], grid: Grid, recipe: Recipe, *, need_twins: bool) -> Candidates:
    """Group the scenes of each product into the overpasses that cover `grid`."""
    area = shapely.Polygon(grid.outline())
    left_out = [
        entry
        for answer in found.values()
        for entry, footprint in answer.left_out
        if footprint is None or not antimeridian.overlap(footprint, area).is_empty
    ]

    def covering(product: str, *, record: bool) -> Iterator[Overpass]:
        for scenes in _by_overpass(found.get(product, Found()).scenes, area, grid.epsg):
            coverage = shapely.union_all([scene.footprint for scene in scenes]).area / area.area
            if coverage >= recipe.min_coverage - FOOTPRINT_SLACK:
                yield Overpass(scenes)
            elif record:
                left_out.append(LeftOut(scenes[0].id, "low coverage", f"{coverage:.0%} by its footprint"))

    other_level = "l1c" if recipe.product == "l2a" else "l2a"
    twins = {twin.first.overpass: twin.scenes for twin in covering(other_level, record=False)}
    optical = []
    for overpass in list(covering(recipe.product, record=True)):
        if need_twins and overpass.first.overpass not in twins:
            left_out.append(LeftOut(overpass.first.id, "no L1C twin"))
        else:
            optical.append(replace(overpass, twins=twins.get(overpass.first.overpass, ())))
    radar = tuple(covering(recipe.radar, record=True))
    terrain = sorted(found.get("dem", Found()).scenes, key=lambda scene: scene.id)
    return Candidates(tuple(optical), radar, tuple(sorted(left_out, key=repr)), tuple(terrain))


def _by_overpass(scenes: Iterable[Scene], area: Any, epsg: int) -> list[tuple[Scene, ...]]:
    def merit(scene: Scene) -> tuple[Any, ...]:
        coverage = round(scene.footprint.area / area.area, 2)
        return scene.epsg == epsg, scene.baseline, coverage, scene.version, scene.offset, scene.id

    groups = defaultdict(list)
    for scene in scenes:
        if (cut := scene.within(area)).footprint.area > 0:
            groups[cut.overpass].append(cut)
    ordered = [tuple(sorted(group, key=merit, reverse=True)) for group in groups.values()]
    return sorted(ordered, key=lambda group: (group[0].time, group[0].overpass))


def choose(candidates: Candidates, recipe: Recipe, cloud: Mapping[Overpass, float]) -> Plan:
    """The plan, given the share of the site that is hidden on each date where that is known."""
    main_orbit = best_covered_orbit(candidates, recipe)
    partners = pair(candidates, recipe, main_orbit)
    if recipe.window_days is None:
        start, stop = recipe.period
        paired = set(partners.values())
        radar = tuple(r for r in candidates.radar if start <= r.time < stop or r in paired)
        return Plan(candidates.optical, radar, partners)
    kept = []
    for best, *others in ranked_windows(candidates, recipe):
        kept.append(best)
        if cloud.get(best, 0) >= recipe.max_clear_cloud:
            kept += [other for other in others if cloud.get(other, 1) < recipe.max_clear_cloud][:1]
    partners = {overpass: partners[overpass] for overpass in kept if overpass in partners}
    paired = set(partners.values())
    optical = tuple(sorted(kept, key=lambda overpass: overpass.time))
    return Plan(optical, tuple(radar for radar in candidates.radar if radar in paired), partners)


def why_empty(candidates: Candidates, recipe: Recipe) -> str:
    """Why a site's plan has no pair."""
    if candidates.optical and candidates.radar:
        return f"no radar within {recipe.max_gap_days:g} days of an optical date"
    lack = f"no {'radar' if candidates.optical else 'optical'} acquisitions"
    if any(entry.reason == "low coverage" for entry in candidates.left_out):
        return f"{lack} that cover {recipe.min_coverage:.0%} of it; see --min-coverage and --size"
    return lack


def ranked_windows(candidates: Candidates, recipe: Recipe) -> list[list[Overpass]]:
    """The optical overpasses of each window, those best paired with radar first."""
    main_orbit = best_covered_orbit(candidates, recipe)
    partners = pair(candidates, recipe, main_orbit)
    windows = defaultdict(list)
    for overpass in candidates.optical:
        windows[(overpass.time - recipe.period[0]).days // (recipe.window_days or 1)].append(overpass)

    def rank(overpass: Overpass) -> tuple[bool, timedelta]:
        partner = partners.get(overpass)
        return _pairing_cost(overpass, partner, main_orbit) if partner else (True, timedelta.max)

    return [sorted(window, key=rank) for window in windows.values()]


def best_covered_orbit(candidates: Candidates, recipe: Recipe) -> int:
    """The relative orbit that has a pass near the most optical dates; of equals, the one with more passes."""
    passes = Counter(radar.first.relative_orbit for radar in candidates.radar)
    served = Counter(
        orbit for _, near in _near(candidates, recipe) for orbit in {radar.first.relative_orbit for radar in near}
    )
    return max(passes, key=lambda orbit: (served[orbit], passes[orbit], -orbit), default=-1)


def pair(candidates: Candidates, recipe: Recipe, main_orbit: int) -> dict[Overpass, Overpass]:
    """Each date's nearest pass of the main orbit, or of another where that has none within the gap."""
    return {
        optical: min(near, key=lambda radar: _pairing_cost(optical, radar, main_orbit))
        for optical, near in _near(candidates, recipe)
        if near
    }


def _pairing_cost(optical: Overpass, radar: Overpass, main_orbit: int) -> tuple[bool, timedelta]:
    return radar.first.relative_orbit != main_orbit, abs(radar.time - optical.time)


def _near(candidates: Candidates, recipe: Recipe) -> Iterator[tuple[Overpass, Sequence[Overpass]]]:
    times, gap = [radar.time for radar in candidates.radar], timedelta(days=recipe.max_gap_days)
    for optical in candidates.optical:
        first, stop = bisect_left(times, optical.time - gap), bisect_right(times, optical.time + gap)
        yield optical, candidates.radar[first:stop]
