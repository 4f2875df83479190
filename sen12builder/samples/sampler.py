"""Lists the samples that an index offers, and picks the frames of each. No site is opened."""

import itertools
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from sen12builder.bands import DAY_S, Array
from sen12builder.errors import InputError
from sen12builder.samples.frames import Frames, Windows, lattice
from sen12builder.samples.limits import Limits, all_of
from sen12builder.samples.picks import Pick, Step, step_at
from sen12builder.samples.selection import Selection

DEFAULT_PATCH = 256
MAX_CANDIDATES = 500_000_000
WINDOWS_AT_ONCE = 32
CROP_ATTEMPTS = 8


class _Anchors:
    """The (frame, window) pairs that pass a test, numbered."""

    def __init__(
        self, blocks: Sequence[Frames], patch: int, stride: int, test: Callable[[Frames, Windows], Array]
    ) -> None:
        self._blocks = blocks
        sizes = {frames.size for frames in blocks}
        self._corners = {size: lattice(size, patch, stride) for size in sizes}
        self._pairs = []
        for frames in blocks:
            corners = self._corners[frames.size]
            passed = np.empty((len(frames.site), len(corners)), bool)
            for first in range(0, len(corners), WINDOWS_AT_ONCE):
                some = slice(first, first + WINDOWS_AT_ONCE)
                passed[:, some] = test(frames, Windows(frames.size, patch, corners[some]))
            self._pairs.append(np.flatnonzero(passed).astype(np.uint32))
        self._starts = [0, *itertools.accumulate(map(len, self._pairs))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, number: int) -> tuple[Frames, int, Array]:
        block = bisect_right(self._starts, number) - 1
        frames = self._blocks[block]
        corners = self._corners[frames.size]
        pair = int(self._pairs[block][number - self._starts[block]])
        position, window = divmod(pair, len(corners))
        return frames, position, corners[window]

    def table(self) -> Array:
        """A row for each pair: its site, its frame there, and its window's row and column."""
        parts = []
        for frames, pairs in zip(self._blocks, self._pairs, strict=True):
            corners = self._corners[frames.size].astype(np.int32)
            positions, windows = np.divmod(pairs, len(corners))
            parts.append(np.column_stack([frames.site[positions], frames.frame[positions], corners[windows]]))
        return np.concatenate(parts)


class Sampler:
    """A sample is a target date in a window. If it `varies`, its inputs and crop depend on seed and epoch."""

    remark = ""

    def __init__(self, blocks: Sequence[Frames], selection: Selection, *, varies: bool) -> None:
        self.selection = selection
        self._varies = varies
        self.patch = checked_patch(selection.patch, blocks)
        self._stride = selection.stride or self.patch
        blocks = [frames for frames in blocks if frames.size >= self.patch]
        _refuse_too_many_windows(blocks, self.patch, self._stride)
        self.anchors = _Anchors(blocks, self.patch, self._stride, self._is_anchor)
        if not len(self.anchors):
            raise InputError(self._why_none(blocks))
        self.steps = _steps_in_a_sample(selection, blocks)
        if selection.task == "unpaired":
            self._radar = _Anchors(blocks, self.patch, self._stride, self._has_radar)
            if not len(self._radar):
                raise InputError("No date has radar within `max_radar_days` and `max_no_data`. Loosen one of them.")

    def __len__(self) -> int:
        return len(self.anchors)

    def sites(self) -> Array:
        """Each sample's row of the site index."""
        return self.anchors.table()[:, 0]

    def pick(self, number: int, epoch: int = 0) -> Pick:
        """The frames of a sample. It depends on nothing but its arguments and the selection."""
        selection = self.selection
        rng = np.random.default_rng([selection.seed, epoch if self._varies else 0, number])
        frames, anchor, corner = self.anchors[number]
        part = frames.of_site(anchor)
        if selection.random_crops and self._varies:
            corner = self._random_corner(frames, anchor, part, corner, rng)
        limits = self._limits(frames, Windows(frames.size, self.patch, corner[None]), part)
        if selection.task == "sequence":
            return Pick(self._sequence(limits, anchor, corner, rng), None)

        target = step_at(frames, anchor, corner)
        if selection.task == "unpaired":
            drawn = int(rng.integers(len(self._radar)))
            inputs = [step_at(*self._radar[drawn])]
        elif selection.task == "sar2optical":
            inputs = [target]
        elif selection.overlay_clouds:
            lenders = self._inputs(limits, anchor, rng)
            inputs = [step_at(frames, anchor, corner, clouds_from=int(frames.frame[lender])) for lender in lenders]
        else:
            positions = self._inputs(limits, anchor, rng)
            inputs = [step_at(frames, position, corner) for position in positions]
        return Pick(inputs, target)

    def _limits(self, frames: Frames, windows: Windows, part: slice | None = None) -> Limits:
        return Limits(self.selection, frames, windows, part or slice(None))

    def _is_anchor(self, frames: Frames, windows: Windows, part: slice | None = None) -> Array:
        limits = self._limits(frames, windows, part)
        return all_of(itertools.chain(limits.on_anchors(), limits.on_company(itemised=False)))

    def _has_radar(self, frames: Frames, windows: Windows) -> Array:
        limits = self._limits(frames, windows)
        return np.asarray(limits.with_radar & limits.wanted & limits.bare_enough)

    def _random_corner(
        self, frames: Frames, anchor: int, part: slice, corner: Array, rng: np.random.Generator
    ) -> Array:
        """A random window near the anchor's in which all limits still hold, or else the anchor's own."""
        reach = self._stride // 2
        last = frames.size - self.patch
        low = (corner - reach).clip(0)
        # The last window of the lattice also stands for the strip that is left beyond it.
        high = np.where(corner + 2 * reach > last, last, corner + reach)
        tries = rng.integers(low, high, (CROP_ATTEMPTS, 2), endpoint=True)
        windows = Windows(frames.size, self.patch, tries)
        fit = self._is_anchor(frames, windows, part)[anchor - part.start]
        return tries[fit.argmax()] if fit.any() else corner

    def _inputs(self, limits: Limits, target: int, rng: np.random.Generator) -> list[int]:
        """The positions of the best inputs: usable, on the target's orbit if that matters, and near in time."""
        selection = self.selection
        frames = limits.frames
        part = limits.part
        apart_s = frames.time[part] - frames.time[target]

        in_reach = abs(apart_s) <= int(selection.max_days * DAY_S)
        usable = all_of(limits.on_inputs())[:, 0] & in_reach
        if selection.past_only:
            usable &= apart_s < 0
        usable[target - part.start] = False
        if limits.likeness.matters:
            others = np.arange(len(usable))
            usable &= ~limits.likeness.differ(np.full_like(others, target - part.start), others)[:, 0]

        orbit_matters = selection.same_orbit != "ignore" and not selection.overlay_clouds
        other_orbit = (frames.orbit[part] != frames.orbit[target]) & orbit_matters

        distance = abs(apart_s) + DAY_S
        if self._varies:
            # Training draws among all usable dates, but favours near ones as evaluation does.
            distance = distance * rng.exponential(size=len(usable))

        ranking = np.lexsort((distance, other_orbit, ~usable))
        best = ranking[: selection.input_count] + part.start
        return sorted(best.tolist())

    def _sequence(self, limits: Limits, first: int, corner: Array, rng: np.random.Generator) -> list[Step]:
        site_start = limits.part.start
        fit = np.flatnonzero(limits.in_sequence[:, 0]) + site_start
        positions = fit[fit >= first][: self.steps].tolist()
        lenders: list[int | None] = [None] * len(positions)
        if self.selection.overlay_clouds:
            cloudy = np.flatnonzero(limits.lends_clouds[:, 0])
            clouded_half = rng.permutation(len(positions))[: len(positions) // 2]
            for date in clouded_half:
                lenders[date] = int(rng.choice(cloudy))
        with_radar = limits.with_radar[:, 0]
        return [
            step_at(limits.frames, position, corner, clouds_from=lender, with_radar=with_radar[position - site_start])
            for position, lender in zip(positions, lenders, strict=True)
        ]

    def _why_none(self, blocks: Sequence[Frames]) -> str:
        removed = Counter[str]()
        total = 0
        for frames in blocks:
            corners = lattice(frames.size, self.patch, self._stride)
            for some in np.array_split(corners, math.ceil(len(corners) / WINDOWS_AT_ONCE)):
                limits = self._limits(frames, Windows(frames.size, self.patch, some))
                left = np.ones((len(frames.site), len(some)), bool)
                total += left.size
                for reason, passes in itertools.chain(limits.on_anchors(), limits.on_company(itemised=True)):
                    removed[reason] += int((left & ~passes).sum())
                    left &= passes
        lines = [f"No sample meets the limits. Of {total:,} dates and windows, these were removed:"]
        lines += [f"  {count:,} because {reason}" for reason, count in removed.items() if count]
        lines.append("Loosen one of them.")
        return "\n".join(lines)


def checked_patch(wanted: int | None, blocks: Sequence[Frames]) -> int:
    """A sample's side: the one that is wanted, or the default where all sites have room for it."""
    sizes = [frames.size for frames in blocks]
    largest = max(sizes)
    patch = wanted or min(DEFAULT_PATCH, *sizes)
    if patch > largest:
        raise InputError(f"`patch={patch}` is wider than the sites, which have {largest} px. Give a smaller one.")
    return patch


def _refuse_too_many_windows(blocks: Sequence[Frames], patch: int, stride: int) -> None:
    candidates = 0
    for frames in blocks:
        windows_across = (frames.size - patch) // stride + 1
        candidates += len(frames.site) * windows_across**2
    if candidates > MAX_CANDIDATES:
        raise InputError(
            f"That makes over {MAX_CANDIDATES:,} windows. Give a larger `stride`, with `random_crops=True`."
        )


def _steps_in_a_sample(selection: Selection, blocks: Sequence[Frames]) -> int:
    """The length of a sample's time axis. A sequence of no set length has room for the longest site."""
    if selection.task != "sequence":
        return selection.input_count or 1
    return selection.length or max(int(frames.frame.max()) + 1 for frames in blocks)
