"""The limits on a sample, each by name, for many frames and windows at once."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import DAY_S, Array
from sen12builder.samples.frames import Frames, Windows
from sen12builder.samples.likeness import Likeness
from sen12builder.samples.selection import Selection

Named = tuple[str, Array]
"""Why a limit removes a sample, and where it is met."""

# Site, orbit and time are packed into one number to sort by. There are 175 relative orbits.
_ORBIT_SLOTS = 256
_TIME_BITS = 34
_ENDLESS = 1 << 30
_WANTED = "`start`, `end`, `months`, `platforms`, `exclude`"
_RADAR = "`max_radar_days`, `max_no_data`, `platforms`"


@dataclass(frozen=True)
class Limits:
    """Judges the frames in `part`. Every answer is (frame, window), or broadcasts to that."""

    selection: Selection
    frames: Frames
    windows: Windows
    part: slice

    @functools.cached_property
    def clean(self) -> Array:
        """Fit to be a target."""
        return self.windows.at_most(self.frames.unclean[self.part]) < self.selection.max_target_cloud

    @functools.cached_property
    def cloudy_enough(self) -> Array:
        """Within the range of cloud cover."""
        least, most = self.selection.cloud_range
        cloud = self.windows.share(self.frames.hidden[self.part])
        return (least <= cloud) & (cloud <= most)

    @functools.cached_property
    def with_radar(self) -> Array:
        """With a partner that is near enough in time and covers the window."""
        frames = self.frames
        paired = frames.s1_index[self.part] >= 0
        if self.selection.max_radar_days is not None:
            apart_s = abs(frames.s1_time[self.part] - frames.time[self.part])
            paired &= apart_s <= self.selection.max_radar_days * DAY_S
        covers = self.windows.share(frames.no_radar[self.part]) <= self.selection.max_no_data
        return np.asarray(paired[:, None] & covers)

    @functools.cached_property
    def covered(self) -> Array:
        """With optical data over enough of the window."""
        return self.windows.share(self.frames.no_data[self.part]) <= self.selection.max_no_data

    @functools.cached_property
    def aligned(self) -> Array:
        """Not known to be shifted too far."""
        most = np.inf if self.selection.max_shift is None else self.selection.max_shift
        return ~(self.frames.shift[self.part, None] > most)

    @functools.cached_property
    def wanted(self) -> Array:
        """Not left out by the user."""
        return self.frames.wanted[self.part, None]

    @functools.cached_property
    def bare_enough(self) -> Array:
        """With little enough snow."""
        if self.selection.max_snow is None:
            return np.ones((1, 1), bool)
        return self.windows.share(self.frames.snow[self.part]) <= self.selection.max_snow

    @functools.cached_property
    def likeness(self) -> Likeness:
        """What compares the ground of two dates."""
        return Likeness(self.selection, self.frames, self.windows, self.part)

    @functools.cached_property
    def in_sequence(self) -> Array:
        """Fit to be a step of a sequence."""
        fit = self.clean if self.selection.overlay_clouds else self.cloudy_enough
        return np.asarray(fit & self.aligned & self.covered & self.wanted & self.bare_enough)

    @property
    def lends_clouds(self) -> Array:
        """Fit to lend its clouds to a step of a sequence."""
        return np.asarray(self.cloudy_enough & self.wanted)

    def on_inputs(self) -> Iterator[Named]:
        """What an input must be in itself."""
        selection = self.selection
        yield f"too few other dates are wanted ({_WANTED})", self.wanted
        if selection.reference:
            yield "too few other dates are clear (`reference`)", self.clean
        else:
            reason = f"too few other dates have a cloud cover in {selection.cloud_range} (`input_cloud`)"
            yield reason, self.cloudy_enough
        if not selection.overlay_clouds:
            yield f"too few other dates have radar ({_RADAR})", self.with_radar
            yield "too few other dates are free of snow (`max_snow`)", self.bare_enough
            yield "too few other dates are aligned (`max_shift`)", self.aligned
        yield "too few other dates cover the patch (`max_no_data`)", self.covered

    def on_anchors(self) -> Iterator[Named]:
        """What a sample's anchor must pass, one after another: its target, or a sequence's first date."""
        selection = self.selection
        yield f"the date is not wanted ({_WANTED})", self.wanted
        yield "the date has too much snow (`max_snow`)", self.bare_enough
        if selection.task == "sequence":
            yield from self._on_sequences()
            return
        yield "the target is not clear (`max_target_cloud`)", self.clean
        yield "the target is shifted (`max_shift`)", self.aligned
        if selection.task != "unpaired":
            yield f"the target has no radar ({_RADAR})", self.with_radar

    def on_company(self, *, itemised: bool) -> Iterator[Named]:
        """Whether an anchor has enough inputs. Unless `itemised`, only the strictest answer is worked out."""
        selection = self.selection
        count = selection.input_count
        if not count:
            return
        usable = np.ones(self.clean.shape, bool)
        if itemised:
            in_reach = self._count_others(usable, past_only=False)
            reason = f"fewer than {count} other dates lie within {selection.max_days:g} days (`inputs`, `max_days`)"
            yield reason, in_reach >= count
            in_order = self._count_others(usable, past_only=selection.past_only)
            yield "too few of them come before the target (`past_only`)", in_order >= count
        for reason, passes in self.on_inputs():
            usable &= passes
            if itemised:
                yield reason, self._count_others(usable, past_only=selection.past_only) >= count
        by_orbit = selection.same_orbit == "require" and not selection.overlay_clouds
        if itemised or not self.likeness.matters:
            company = self._count_others(usable, past_only=selection.past_only, by_orbit=by_orbit)
            yield "too few share the target's orbit (`same_orbit`)", company >= count
        if self.likeness.matters:
            company = self._count_others(usable, past_only=selection.past_only, by_orbit=by_orbit, alike=True)
            yield "too few show the same ground (`max_snow_change`, `max_change`)", company >= count

    def _count_others(self, usable: Array, *, past_only: bool, by_orbit: bool = False, alike: bool = False) -> Array:
        """How many other `usable` frames of the same site, and perhaps orbit, lie within `max_days` of each."""
        group = self.frames.site[self.part].astype(np.int64) * _ORBIT_SLOTS
        if by_orbit:
            group += self.frames.orbit[self.part] % _ORBIT_SLOTS
        # One timeline, on which the groups lie too far apart to reach each other.
        moment = (group << _TIME_BITS) + self.frames.time[self.part]
        order = np.argsort(moment, kind="stable")
        timeline = moment[order]
        usable_before = _counts_before(usable[order])

        reach_s = int(self.selection.max_days * DAY_S)
        first = timeline.searchsorted(moment - reach_s)
        stop = timeline.searchsorted(moment) if past_only else timeline.searchsorted(moment + reach_s, "right")
        counts = usable_before[stop] - usable_before[first]
        if not past_only:
            counts -= usable
        if alike:
            counts -= self.likeness.count_unlike(usable, order, first, stop)
        return np.asarray(counts)

    def _on_sequences(self) -> Iterator[Named]:
        site = self.frames.site[self.part]
        site_start = site.searchsorted(site)
        site_stop = site.searchsorted(site, "right")
        yield "the date is unfit (`input_cloud`, `max_target_cloud`, `max_shift`, `max_no_data`)", self.in_sequence

        fit_before = _counts_before(self.in_sequence)
        earlier_in_site = fit_before[:-1] - fit_before[site_start]
        length = self.selection.length or _ENDLESS
        yield "the date starts no sequence (`length`)", earlier_in_site % length == 0

        left_in_site = fit_before[site_stop] - fit_before[:-1]
        yield "no second date follows", left_in_site >= 2

        if self.selection.overlay_clouds:
            lenders_before = _counts_before(self.lends_clouds)
            has_lender = lenders_before[site_stop] > lenders_before[site_start]
            yield "the site has no clouds to lend (`input_cloud`)", has_lender


def _counts_before(flags: Array) -> Array:
    """Of (frame, window) flags, how many are set before each frame. One more row has the totals."""
    counts = np.zeros((len(flags) + 1, flags.shape[1]), np.int32)
    np.cumsum(flags, 0, out=counts[1:])
    return counts


def all_of(answers: Iterator[Named]) -> Array:
    """Where every limit is met."""
    return functools.reduce(np.logical_and, (passes for _, passes in answers), np.array(True))
