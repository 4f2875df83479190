"""Joins what a search has just found to a site's history, so that only what is new gets planned. Pure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import shapely

from sen12builder.catalog.reasons import LeftOut, Reason
from sen12builder.catalog.scene import Overpass, Scene
from sen12builder.recipe import Recipe
from sen12builder.sources.stac import pairing
from sen12builder.sources.stac.candidates import Candidates
from sen12builder.sources.stac.history import History
from sen12builder.store.frames import FrameFacts
from sen12builder.store.state import Days


@dataclass(frozen=True)
class Prospect:
    """All that was ever `found` for a site, and the part of it that is `open` to a new plan.

    `held` gives the number of each overpass that is stored, and `cloud` what SCL said of those dates.
    """

    found: Candidates
    open: Candidates
    held: Mapping[Overpass, int] = field(default_factory=dict)
    cloud: Mapping[Overpass, float] = field(default_factory=dict)


def joined(history: History, answers: Sequence[Candidates], not_searched_again: Days, recipe: Recipe) -> Prospect:
    """The prospect after some searches. What was found in the days `not_searched_again` still counts."""
    before = history.found
    dates = history.frames.get("time", ())
    passes = history.frames.get("s1_time", ())
    fresh_dates = [date for answer in answers for date in answer.optical]
    fresh_passes = [radar for answer in answers for radar in answer.radar]
    optical, held_dates = _merged(before.optical, fresh_dates, dates, history.lost_ids, not_searched_again)
    radar, held_passes = _merged(before.radar, fresh_passes, passes, history.lost_ids, not_searched_again)
    held = held_dates | held_passes

    searched = history.state.searched
    kept = before.kept | {overpass.key for overpass in held}
    main_orbit = _stored_main_orbit(history, recipe)
    for answer in answers:
        searched = searched.joined(answer.searched)
        kept |= answer.kept
        main_orbit = answer.main_orbit if main_orbit is None else main_orbit

    sources = [before, *answers] if not_searched_again else answers
    used_ids = {scene_id for overpass in (*optical, *radar) for scene_id in overpass.scene_ids}
    left_out = {entry for source in sources for entry in source.left_out if entry.id not in used_ids}
    terrain = {scene.id: scene for source in (before, *answers) for scene in source.terrain}
    found = Candidates(
        optical=optical,
        radar=radar,
        left_out=tuple(sorted(left_out)),
        terrain=tuple(scene for _, scene in sorted(terrain.items())),
        searched=searched,
        main_orbit=main_orbit,
        kept=kept,
        misread=tuple(entry for answer in answers for entry in answer.misread),
    )
    cloud = {date: share for date, number in held_dates.items() if (share := dates[number].scl_cloud) is not None}
    return Prospect(found, _still_open(found, history, recipe), held, cloud)


def _merged(
    before: Sequence[Overpass],
    fresh: Sequence[Overpass],
    frames: Sequence[FrameFacts],
    lost_ids: Collection[str],
    not_searched_again: Days,
) -> tuple[tuple[Overpass, ...], dict[Overpass, int]]:
    """One sensor's overpasses in time order, and the number of each that is among the stored `frames`."""
    stored_times = {facts.acquisition.time for facts in frames}
    by_key = {overpass.key: overpass for overpass in fresh}
    for old in before:
        new = by_key.get(old.key)
        if old.seconds in stored_times:
            # A stored frame stays with the scenes that it was made of, at their newest addresses.
            stays = new is None or new.scene_ids != old.scene_ids
        elif old.first.id in lost_ids and new is None:
            # A catalog that omits a scene today may list it again tomorrow.
            stays = True
        else:
            # At its edge, a search may find only some slices of a pass.
            stays = old.time in not_searched_again and (new is None or new.scene_ids < old.scene_ids)
        if stays:
            by_key[old.key] = old
    by_time = {overpass.seconds: overpass for overpass in by_key.values()}
    held = {by_time.get(facts.acquisition.time) or _without_sources(facts): n for n, facts in enumerate(frames)}
    in_order = sorted({*by_key.values(), *held}, key=lambda overpass: (overpass.time, overpass.key))
    return tuple(in_order), held


def _without_sources(facts: FrameFacts) -> Overpass:
    """Stands for a stored frame whose scenes are not known."""
    taken = facts.acquisition
    scene = Scene(
        id=taken.items,
        collection="",
        product="",
        overpass=f"{taken.platform}_{taken.time}",
        time=datetime.fromtimestamp(taken.time, UTC),
        hrefs={},
        footprint=shapely.Polygon(),
        platform=taken.platform,
        relative_orbit=taken.orbit,
    )
    return Overpass((scene,))


def _stored_main_orbit(history: History, recipe: Recipe) -> int | None:
    """Format 1 did not note it, but it follows from what was usable then."""
    before = history.found
    if not before.radar:
        return None
    return pairing.main_orbit(before.without(_dropped(before, history.left_out)), recipe)


def _dropped(candidates: Candidates, entries: Sequence[LeftOut]) -> dict[Overpass, LeftOut]:
    by_id = {entry.id: entry for entry in entries}
    overpasses = (*candidates.optical, *candidates.radar)
    return {overpass: by_id[overpass.first.id] for overpass in overpasses if overpass.first.id in by_id}


def _still_open(found: Candidates, history: History, recipe: Recipe) -> Candidates:
    """Less the frames that proved unusable for good, and the dates of windows in which nothing is new."""
    before = history.found
    dropped_before = _dropped(before, history.left_out)
    unusable = {old.scene_ids: entry for old, entry in dropped_before.items() if entry.reason != Reason.FILE_LOST}
    overpasses = (*found.optical, *found.radar)
    usable = found.without({one: unusable[one.scene_ids] for one in overpasses if one.scene_ids in unusable})
    if recipe.window_days is None or not history.frames:
        return usable

    settled = {old.scene_ids for old in (*before.optical, *before.radar) if old not in dropped_before}
    windows_with_news = {
        recipe.window_of(date.time)
        for date, passes in pairing.passes_near(usable, recipe)
        if any(overpass.scene_ids not in settled for overpass in (date, *passes))
    }
    dates = (
        date for date in usable.optical if date.key in found.kept or recipe.window_of(date.time) in windows_with_news
    )
    return replace(usable, optical=tuple(dates))
