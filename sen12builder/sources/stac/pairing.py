"""Which overpasses to keep, and how they pair. Pure: no pixel is read here."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sen12builder.catalog.reasons import Reason
from sen12builder.catalog.scene import Overpass
from sen12builder.recipe import Recipe
from sen12builder.sources.stac.candidates import Candidates
from sen12builder.store.frames import NO_PARTNER, Timeline
from sen12builder.support.wording import tally

# From Sentinel-1B's failure to Sentinel-1C's first data.
ONE_RADAR_SATELLITE = datetime(2021, 12, 24, tzinfo=UTC), datetime(2025, 3, 26, tzinfo=UTC)


@dataclass(frozen=True)
class Plan:
    """The time steps of a site. `partners` gives each optical one's radar pass, where it has one."""

    optical: tuple[Overpass, ...]
    radar: tuple[Overpass, ...]
    partners: Mapping[Overpass, Overpass]
    main_orbit: int

    @property
    def has_both_sensors(self) -> bool:
        """Whether there is anything to store."""
        return bool(self.optical and self.radar)

    def timeline(self, slots: Mapping[Overpass, int]) -> Timeline:
        """This plan in the writer's terms, given the slot of each frame."""
        position = {overpass: number for number, overpass in enumerate(self.radar)}
        return Timeline(
            optical=[slots[overpass] for overpass in self.optical],
            radar=[slots[overpass] for overpass in self.radar],
            partners=[position[self.partners[date]] if date in self.partners else NO_PARTNER for date in self.optical],
        )


def choose(candidates: Candidates, recipe: Recipe, cloud: Mapping[Overpass, float]) -> Plan:
    """The plan, given the share of the site that is hidden on each date where that is known."""
    orbit = main_orbit(candidates, recipe)
    if recipe.window_days is None:
        chosen = set(candidates.optical)
        start, stop = recipe.period
        chosen.update(radar for radar in candidates.radar if start <= radar.time < stop)
    else:
        chosen = {date for window in ranked_windows(candidates, recipe) for date in _kept_of(window, recipe, cloud)}
    chosen.update(overpass for overpass in (*candidates.optical, *candidates.radar) if overpass.key in candidates.kept)
    partners = {date: radar for date, radar in pair(candidates, recipe, orbit).items() if date in chosen}
    chosen.update(partners.values())
    optical = tuple(date for date in candidates.optical if date in chosen)
    return Plan(optical, tuple(radar for radar in candidates.radar if radar in chosen), partners, orbit)


def _kept_of(window: Sequence[Overpass], recipe: Recipe, cloud: Mapping[Overpass, float]) -> list[Overpass]:
    """A window's best-paired date, and if that is known to be cloudy, the best one that is known to be clear."""
    best, *others = window
    if cloud.get(best, 0) < recipe.max_clear_cloud:
        return [best]
    clear = [date for date in others if cloud.get(date, 1) < recipe.max_clear_cloud]
    return [best, *clear[:1]]


def why_empty(candidates: Candidates, recipe: Recipe) -> str:
    """Why a site's plan has no pair."""
    start, stop = recipe.period
    gap_start, gap_stop = ONE_RADAR_SATELLITE
    gap = ""
    if candidates.optical and start < gap_stop and stop > gap_start:
        gap = ". Only one radar satellite flew from 2022 to March 2025, and it left out some regions; try 2021"
    if candidates.optical and candidates.radar:
        return f"no radar within {recipe.max_gap_days:g} days of an optical date{gap}"
    sensor = "radar" if candidates.optical else "optical"
    reasons = Counter(entry.reason for entry in candidates.left_out if entry.reason.sensor in (sensor, None))
    if not reasons:
        return f"no {sensor} acquisitions{gap}"
    why = f"no usable {sensor} scene; left out: {tally({reason.value: n for reason, n in reasons.most_common()})}"
    if Reason.LOW_COVERAGE in reasons:
        why += f". It takes frames that cover {recipe.min_coverage:.0%} of it; see `min_coverage` and `size`"
    return why


def ranked_windows(candidates: Candidates, recipe: Recipe) -> list[list[Overpass]]:
    """The optical overpasses of each window, those best paired with radar first."""
    orbit = main_orbit(candidates, recipe)
    partners = pair(candidates, recipe, orbit)
    windows = defaultdict(list)
    for overpass in candidates.optical:
        windows[recipe.window_of(overpass.time)].append(overpass)

    def rank(overpass: Overpass) -> tuple[bool, timedelta]:
        partner = partners.get(overpass)
        return _pairing_cost(overpass, partner, orbit) if partner else (True, timedelta.max)

    return [sorted(window, key=rank) for window in windows.values()]


def main_orbit(candidates: Candidates, recipe: Recipe) -> int:
    """A stored site's own. Else the relative orbit with a pass near the most dates, and of equals, with most passes."""
    if candidates.main_orbit is not None:
        return candidates.main_orbit
    passes = Counter(radar.first.relative_orbit for radar in candidates.radar)
    served = Counter[int]()
    for _, near in passes_near(candidates, recipe):
        served.update({radar.first.relative_orbit for radar in near})
    return max(passes, key=lambda orbit: (served[orbit], passes[orbit], -orbit), default=-1)


def pair(candidates: Candidates, recipe: Recipe, orbit: int) -> dict[Overpass, Overpass]:
    """Each date's nearest pass of the main orbit, or of another where that has none within the gap."""
    return {
        optical: min(near, key=lambda radar: _pairing_cost(optical, radar, orbit))
        for optical, near in passes_near(candidates, recipe)
        if near
    }


def _pairing_cost(optical: Overpass, radar: Overpass, orbit: int) -> tuple[bool, timedelta]:
    return radar.first.relative_orbit != orbit, abs(radar.time - optical.time)


def passes_near(candidates: Candidates, recipe: Recipe) -> Iterator[tuple[Overpass, Sequence[Overpass]]]:
    """Each date, with the radar passes within the gap."""
    times = [radar.time for radar in candidates.radar]
    gap = timedelta(days=recipe.max_gap_days)
    for optical in candidates.optical:
        first = bisect_left(times, optical.time - gap)
        stop = bisect_right(times, optical.time + gap)
        yield optical, candidates.radar[first:stop]
