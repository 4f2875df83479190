"""What a sample consists of, before any pixel is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sen12builder.bands import Array
from sen12builder.samples.frames import Frames
from sen12builder.samples.selection import Selection


@dataclass(frozen=True)
class Step:
    """One date in one window. `site` is a row of the site index, and `s1_index` is -1 without radar.

    `clouds_from` is the frame whose clouds are laid over it, and `clouds_time` when that was taken.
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
    clouds_time: int = 0

    @property
    def has_radar(self) -> bool:
        """Whether a radar pass goes with it."""
        return self.s1_index >= 0


@dataclass(frozen=True)
class Pick:
    """A sample's dates, oldest first. A sequence has no target."""

    inputs: Sequence[Step]
    target: Step | None


class Picker(Protocol):
    """What numbers a split's samples. `steps` is the length of their time axis, and `remark` says what they lack."""

    selection: Selection
    patch: int
    steps: int
    remark: str

    def __len__(self) -> int: ...

    def pick(self, number: int, epoch: int = 0) -> Pick:
        """The frames of a sample."""

    def sites(self) -> Array:
        """Each sample's row of the site index."""


def step_at(
    frames: Frames, position: int, corner: Array, *, clouds_from: int | None = None, with_radar: bool = True
) -> Step:
    """The frame at a `position` among `frames`, in the window at `corner`."""
    return Step(
        site=int(frames.site[position]),
        row=int(corner[0]),
        column=int(corner[1]),
        frame=int(frames.frame[position]),
        time=int(frames.time[position]),
        s1_index=int(frames.s1_index[position]) if with_radar else -1,
        s1_time=int(frames.s1_time[position]) if with_radar else 0,
        percentiles=tuple(frames.percentiles[position].tolist()),
        clouds_from=clouds_from,
        clouds_time=0 if clouds_from is None else int(frames.time[position - frames.frame[position] + clouds_from]),
    )
