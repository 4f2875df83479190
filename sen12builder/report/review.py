"""Finds the targets, and the frames and sites that deserve a look, from the indexes alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sen12builder.bands import FLAGGED_CLASSES, HIDING_CLASSES, Array
from sen12builder.samples.census import Census
from sen12builder.store.dataset import Dataset
from sen12builder.store.summary import frame_columns

CLASS_COLUMNS = [kind.name for kind in FLAGGED_CLASSES]
FRAME_COLUMNS = ["time", "s1_time", "s1_index", *CLASS_COLUMNS, "unclean", "snow", "scl_cloud", "shift", "s1_shift"]
_SHOWN_COLUMNS = ["site", "name", "split", "lon", "lat", "size", "dates", "digest"]
SUSPECT_SHIFT_PX = 1
WORST_SHIFT_PX = 4
# Shares of a frame's pixels.
SCL_CLOUDY_ABOVE = 0.1
SCL_CLEAR_BELOW = 0.01
MASKED_ABOVE = 0.5
INCOMPLETE_ABOVE = 0.01


class Suspicion(NamedTuple):
    """A reason to look at frames. `wording` takes a frame's figure, and `severity` is 0 where it does not hold."""

    wording: str
    figures: Array
    severity: Array


@dataclass
class SiteRow:
    """The `_SHOWN_COLUMNS` of a site, where its frames start, and what was found of them."""

    site: str
    name: str
    split: str
    lon: float
    lat: float
    size: int
    dates: int
    digest: str
    first_frame: int
    targets: int
    samples: int
    suspect: int
    severity: float


class Review:
    """What all pages draw on. Frames go by their rows in the frame index.

    Attributes:
        frames: The `FRAME_COLUMNS`.
        hidden: The share of each frame under cloud or shadow.
        is_target: Whether the loader takes a frame as the target of any patch, in the census's main task.
        severity: How suspect each frame is, from 0.
        sites: Every site, in the order of the index.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.census = Census(dataset)
        self.frames: Mapping[str, Array] = frame_columns(dataset, FRAME_COLUMNS)
        self.hidden = np.sum([self.frames[kind.name] for kind in HIDING_CLASSES], axis=0)
        dates = dataset.index.sites["dates"].to_numpy()
        self.site_of_frame = np.arange(len(dates)).repeat(dates)
        self._first_frames = dates.cumsum() - dates

        anchors = self.census.anchors(self.census.main_task)
        target_frames = self._first_frames[anchors[:, 0]] + anchors[:, 1]
        order = np.argsort(target_frames, kind="stable")
        self._target_frames, self._corners = target_frames[order], anchors[order, 2:]
        self.is_target = np.bincount(target_frames, minlength=len(self.hidden)) > 0

        self._suspicions = self._find_suspicions()
        self.severity = np.max([suspicion.severity for suspicion in self._suspicions], axis=0)
        self.sites = self._site_rows()

    @property
    def patch(self) -> int:
        """The side of a sample, or 0 without any."""
        sampler = self.census.sampler(self.census.main_task)
        return sampler.patch if sampler else 0

    def corners(self, frame: int) -> list[list[int]]:
        """The row and column of each patch in which a frame is a target."""
        first, stop = self._target_frames.searchsorted([frame, frame + 1])
        return list(self._corners[first:stop].tolist())

    def reasons(self, frame: int) -> list[str]:
        """Why a frame is suspect, with its figures."""
        return [one.wording.format(one.figures[frame]) for one in self._suspicions if one.severity[frame]]

    def day(self, frame: int) -> str:
        """Empty if the source has no dates."""
        time = self.frames["time"][frame]
        return "" if np.isnat(time) else str(time.astype("datetime64[D]"))

    def anchor(self, frame: int) -> str:
        """What a link to a frame ends in: its day, with its number if an earlier frame has that too."""
        number = frame - self.sites[self.site_of_frame[frame]].first_frame
        day = self.day(frame)
        is_first_of_day = day and (number == 0 or self.day(frame - 1) != day)
        return day if is_first_of_day else f"{day or 'frame'}-{number}"

    def exclusion(self, frame: int) -> str:
        """What the limit `exclude` takes to leave a frame out."""
        site = self.sites[self.site_of_frame[frame]].site
        return "/".join(filter(None, [site, self.day(frame)]))

    def _find_suspicions(self) -> list[Suspicion]:
        frames = self.frames
        scl_cloud = frames["scl_cloud"]
        # A target may be one patch of a frame, so only cloud that our masks do not know of counts.
        unknown_cloud = scl_cloud - frames["unclean"]
        is_overmasked = (self.hidden > MASKED_ABOVE) & (scl_cloud < SCL_CLEAR_BELOW)

        def suspicion(wording: str, figures: Array, holds: Array, severity: Array) -> Suspicion:
            return Suspicion(wording, figures, np.where(holds, severity, 0))

        def shifted(sensor: str, shift: Array) -> Suspicion:
            severity = np.minimum(shift / WORST_SHIFT_PX, 1)
            return suspicion(f"The {sensor} is shifted by {{:.1f}} px.", shift, shift > SUSPECT_SHIFT_PX, severity)

        no_data = frames["no_data"]
        return [
            # Nothing harms training more than cloud in a target.
            suspicion(
                "It is a target, but Sen2Cor calls {:.0%} of it cloud or shadow.",
                scl_cloud,
                self.is_target & (unknown_cloud > SCL_CLOUDY_ABOVE),
                1 + unknown_cloud,
            ),
            suspicion("It is {:.0%} masked, but Sen2Cor calls it clear.", self.hidden, is_overmasked, self.hidden / 2),
            shifted("optical image", frames["shift"]),
            shifted("radar", frames["s1_shift"]),
            suspicion("It has no data in {:.0%}.", no_data, no_data > INCOMPLETE_ABOVE, no_data),
        ]

    def _site_rows(self) -> list[SiteRow]:
        table = self.dataset.index.sites

        def counts(frames: Array) -> list[int]:
            return list(np.bincount(self.site_of_frame[frames], minlength=len(table)).tolist())

        worst = np.maximum.reduceat(self.severity, self._first_frames).tolist() if len(table) else []
        found = zip(counts(self.is_target), counts(self._target_frames), counts(self.severity > 0), worst, strict=True)
        rows = zip(table.select(_SHOWN_COLUMNS).to_pylist(), self._first_frames.tolist(), found, strict=True)
        return [
            SiteRow(**columns, first_frame=first, targets=targets, samples=samples, suspect=suspect, severity=severity)
            for columns, first, (targets, samples, suspect, severity) in rows
        ]


def most_suspect_first(review: Review) -> list[SiteRow]:
    """By each site's worst frame."""
    return sorted(review.sites, key=lambda row: (-row.severity, -row.suspect))
