"""The limits on a sample, each by name, for many frames and windows at once."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import Array
from sen12builder.samples.frames import DAY_S, Frames, Windows
from sen12builder.samples.selection import Selection

Named = tuple[str, Array]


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
        frames, part, days = self.frames, self.part, self.selection.max_radar_days
        paired = frames.s1_index[part] >= 0
        if days is not None:
            paired &= abs(frames.s1_time[part] - frames.time[part]) <= days * DAY_S
        return np.asarray(paired[:, None] & (self.windows.share(frames.no_radar[part]) <= self.selection.max_no_data))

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
    def in_sequence(self) -> Array:
        """Fit to be a step of a sequence."""
        fit = self.clean if self.selection.overlay_clouds else self.cloudy_enough
        return np.asarray(fit & self.aligned & self.covered)

    def on_inputs(self) -> Iterator[Named]:
        """What an input must be in itself."""
        selection = self.selection
        if selection.reference:
            yield "too few other dates are clear (reference)", self.clean
        else:
            yield (
                f"too few other dates have a cloud cover in {selection.cloud_range} (input_cloud)",
                self.cloudy_enough,
            )
        if not selection.overlay_clouds:
            yield "too few other dates have radar (max_radar_days, max_no_data)", self.with_radar
            yield "too few other dates are aligned (max_shift)", self.aligned
        yield "too few other dates cover the patch (max_no_data)", self.covered

    def on_anchors(self) -> Iterator[Named]:
        """What a sample's anchor must pass, one after another: its target, or a sequence's first date."""
        selection = self.selection
        if selection.task == "sequence":
            yield from self._on_sequences()
            return
        yield "the target is not clear (max_target_cloud)", self.clean
        yield "the target is shifted (max_shift)", self.aligned
        if selection.task != "unpaired":
            yield "the target has no radar (max_radar_days, max_no_data)", self.with_radar

    def on_company(self, *, itemised: bool) -> Iterator[Named]:
        """Whether an anchor has enough inputs. Unless `itemised`, only the strictest answer is worked out."""
        selection, count = self.selection, self.selection.input_count
        if not count:
            return
        usable = np.ones(self.clean.shape, bool)
        if itemised:
            name = f"fewer than {count} other dates lie within {selection.max_days:g} days (inputs, max_days)"
            yield name, self._others(usable, past_only=False) >= count
            yield (
                "too few of them come before the target (past_only)",
                self._others(usable, selection.past_only) >= count,
            )
        for name, passes in self.on_inputs():
            usable &= passes
            if itemised:
                yield name, self._others(usable, selection.past_only) >= count
        by_orbit = selection.same_orbit == "require" and not selection.overlay_clouds
        yield (
            "too few share the target's orbit (same_orbit)",
            self._others(usable, selection.past_only, by_orbit) >= count,
        )

    def _others(self, usable: Array, past_only: bool, by_orbit: bool = False) -> Array:
        frames, part, reach_s = self.frames, self.part, int(self.selection.max_days * DAY_S)
        group = frames.site[part].astype(np.int64) * 256 + (frames.orbit[part] % 256 if by_orbit else 0)
        moment = (group << 34) + frames.time[part]
        order = np.argsort(moment, kind="stable")
        ordered = moment[order]
        below = np.zeros((len(order) + 1, usable.shape[1]), np.int32)
        np.cumsum(usable[order], 0, out=below[1:])
        first = ordered.searchsorted(moment - reach_s)
        if past_only:
            return np.asarray(below[ordered.searchsorted(moment)] - below[first])
        return np.asarray(below[ordered.searchsorted(moment + reach_s, "right")] - below[first] - usable)

    def _on_sequences(self) -> Iterator[Named]:
        site, length = self.frames.site[self.part], self.selection.length or 1 << 30
        first, stop = site.searchsorted(site), site.searchsorted(site, "right")

        def running(flags: Array) -> Array:
            return np.concatenate([np.zeros((1, flags.shape[1]), int), flags.cumsum(0)])

        below = running(self.in_sequence)
        yield ("the date is unfit (input_cloud, max_target_cloud, max_shift, max_no_data)", self.in_sequence)
        yield "the date starts no sequence (length)", (below[:-1] - below[first]) % length == 0
        yield "no second date follows", below[stop] - below[:-1] >= 2
        if self.selection.overlay_clouds:
            lenders = running(self.cloudy_enough)
            yield "the site has no clouds to lend (input_cloud)", lenders[stop] > lenders[first]


def all_of(answers: Iterator[Named]) -> Array:
    """Where every limit is met."""
    return functools.reduce(np.logical_and, (passes for _, passes in answers), np.array(True))
