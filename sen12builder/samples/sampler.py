"""Lists the samples that an index offers, and picks the frames of each. No site is opened."""

import itertools
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.samples.frames import DAY_S, Frames, Windows, lattice
from sen12builder.samples.limits import Limits, all_of
from sen12builder.samples.selection import Selection

DEFAULT_PATCH = 256
MAX_CANDIDATES = 500_000_000
WINDOWS_AT_ONCE = 32
CROP_ATTEMPTS = 8


@dataclass(frozen=True)
class Step:
    """One date in one window. `site` is a row of the site index, and `s1_index` is -1 without radar.

    `clouds_from` is the frame whose clouds are laid over it.
    """

    site: int
    row: int
    column: int
    frame: int
    time: int
    s1_index: int
    s1_time: int
    percentiles: tuple[int, ...]
    clouds_from: int | None = None


@dataclass(frozen=True)
class Pick:
    """A sample's dates, oldest first. A sequence has no target."""

    inputs: Sequence[Step]
    target: Step | None


class _Anchors:
    """The (frame, window) pairs that pass a test, numbered."""

    def __init__(
        self, blocks: Sequence[Frames], patch: int, stride: int, test: Callable[[Frames, Windows], Array]
    ) -> None:
        self._blocks = blocks
        self._corners = {size: lattice(size, patch, stride) for size in {frames.size for frames in blocks}}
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
        position, window = divmod(int(self._pairs[block][number - self._starts[block]]), len(corners))
        return frames, position, corners[window]

    def sites(self) -> Array:
        """The site of each pair."""
        pairs = zip(self._blocks, self._pairs, strict=True)
        return np.concatenate([frames.site[own // len(self._corners[frames.size])] for frames, own in pairs])


class Sampler:
    """A sample is a target date in a window. If it `varies`, its inputs and crop depend on seed and epoch."""

    def __init__(self, blocks: Sequence[Frames], selection: Selection, *, varies: bool) -> None:
        self.selection, self._varies = selection, varies
        largest = max(frames.size for frames in blocks)
        self.patch = selection.patch or min(DEFAULT_PATCH, *(frames.size for frames in blocks))
        if self.patch > largest:
            raise InputError(
                f"patch={self.patch} is wider than the sites, which have {largest} px. Give a smaller one."
            )
        blocks, stride = ([frames for frames in blocks if frames.size >= self.patch], selection.stride or self.patch)
        if sum(len(f.site) * ((f.size - self.patch) // stride + 1) ** 2 for f in blocks) > MAX_CANDIDATES:
            raise InputError(
                f"That makes over {MAX_CANDIDATES:,} windows. Give a larger stride, with random_crops=True."
            )
        self.anchors = _Anchors(blocks, self.patch, stride, self._is_anchor)
        if not len(self.anchors):
            raise InputError(self._why_none(blocks, stride))
        self.steps = selection.input_count or 1
        if selection.task == "sequence":
            self.steps = selection.length or max(int(frames.frame.max()) + 1 for frames in blocks)
        if selection.task == "unpaired":
            self._radar = _Anchors(blocks, self.patch, stride, lambda *where: self._limits(*where).with_radar)
            if not len(self._radar):
                raise InputError("No date has radar within max_radar_days and max_no_data. Loosen one of them.")

    def __len__(self) -> int:
        return len(self.anchors)

    def pick(self, number: int, epoch: int = 0) -> Pick:
        """The frames of a sample. It depends on nothing but its arguments and the selection."""
        selection = self.selection
        rng = np.random.default_rng([selection.seed, epoch * self._varies, number])
        frames, anchor, corner = self.anchors[number]
        part = frames.of_site(anchor)
        limits, corner = self._cropped(frames, anchor, part, corner, rng)
        if selection.task == "sequence":
            return Pick(self._sequence(limits, anchor, corner, rng), None)
        target = _step(frames, anchor, corner)
        if selection.task == "unpaired":
            return Pick([_step(*self._radar[int(rng.integers(len(self._radar)))])], target)
        if selection.task == "sar2optical":
            return Pick([target], target)
        inputs = self._inputs(limits, anchor, rng)
        if selection.overlay_clouds:
            return Pick([_step(frames, anchor, corner, int(frames.frame[lender])) for lender in inputs], target)
        return Pick([_step(frames, position, corner) for position in inputs], target)

    def _limits(self, frames: Frames, windows: Windows, part: slice | None = None) -> Limits:
        return Limits(self.selection, frames, windows, part or slice(None))

    def _is_anchor(self, frames: Frames, windows: Windows, part: slice | None = None) -> Array:
        limits = self._limits(frames, windows, part)
        return all_of(itertools.chain(limits.on_anchors(), limits.on_company(itemised=False)))

    def _cropped(
        self, frames: Frames, anchor: int, part: slice, corner: Array, rng: np.random.Generator
    ) -> tuple[Limits, Array]:
        """A random window near the anchor's in which all limits still hold, or else the anchor's own."""
        if self.selection.random_crops and self._varies:
            reach, last = (self.selection.stride or self.patch) // 2, frames.size - self.patch
            # The last window of the lattice also stands for the strip that is left beyond it.
            high = np.where(corner + 2 * reach > last, last, corner + reach)
            tries = rng.integers((corner - reach).clip(0), high, (CROP_ATTEMPTS, 2), endpoint=True)
            fit = self._is_anchor(frames, Windows(frames.size, self.patch, tries), part)[anchor - part.start]
            corner = tries[fit.argmax()] if fit.any() else corner
        return self._limits(frames, Windows(frames.size, self.patch, corner[None]), part), corner

    def _inputs(self, limits: Limits, target: int, rng: np.random.Generator) -> list[int]:
        selection, frames, part = self.selection, limits.frames, limits.part
        apart_s = frames.time[part] - frames.time[target]
        usable = all_of(limits.on_inputs())[:, 0] & (abs(apart_s) <= int(selection.max_days * DAY_S))
        usable &= (apart_s < 0) | (not selection.past_only)
        usable[target - part.start] = False
        orbit_counts = selection.same_orbit != "ignore" and not selection.overlay_clouds
        other_orbit = (frames.orbit[part] != frames.orbit[target]) & orbit_counts
        # Training draws among all usable dates, but favours near ones as evaluation does.
        distance = (abs(apart_s) + DAY_S) * (rng.exponential(size=len(usable)) if self._varies else 1)
        best = np.lexsort((distance, other_orbit, ~usable))[: selection.input_count]
        return sorted((best + part.start).tolist())

    def _sequence(self, limits: Limits, first: int, corner: Array, rng: np.random.Generator) -> list[Step]:
        frames, start = limits.frames, limits.part.start
        positions = np.flatnonzero(limits.in_sequence[:, 0]) + start
        positions = positions[positions >= first][: self.steps].tolist()
        lenders: list[int | None] = [None] * len(positions)
        if self.selection.overlay_clouds:
            cloudy = np.flatnonzero(limits.cloudy_enough[:, 0])
            for step in rng.permutation(len(positions))[: len(positions) // 2]:
                lenders[step] = int(rng.choice(cloudy))
        with_radar = limits.with_radar[:, 0]
        return [
            _step(frames, position, corner, lender, with_radar=with_radar[position - start])
            for position, lender in zip(positions, lenders, strict=True)
        ]

    def _why_none(self, blocks: Sequence[Frames], stride: int) -> str:
        removed, total = Counter[str](), 0
        for frames in blocks:
            corners = lattice(frames.size, self.patch, stride)
            for some in np.array_split(corners, -(-len(corners) // WINDOWS_AT_ONCE)):
                limits = self._limits(frames, Windows(frames.size, self.patch, some))
                left = np.ones((len(frames.site), len(some)), bool)
                total += left.size
                for name, passes in itertools.chain(limits.on_anchors(), limits.on_company(itemised=True)):
                    removed[name] += int((left & ~passes).sum())
                    left &= passes
        reasons = "".join(f"\n  {count:,} because {name}" for name, count in removed.items() if count)
        removals = f"Of {total:,} dates and windows, these were removed:{reasons}"
        return f"No sample meets the limits. {removals}\nLoosen one of them."


def _step(
    frames: Frames, position: int, corner: Array, clouds_from: int | None = None, *, with_radar: bool = True
) -> Step:
    return Step(
        int(frames.site[position]),
        int(corner[0]),
        int(corner[1]),
        int(frames.frame[position]),
        int(frames.time[position]),
        int(frames.s1_index[position]) if with_radar else -1,
        int(frames.s1_time[position]) if with_radar else 0,
        tuple(frames.percentiles[position].tolist()),
        clouds_from,
    )
