"""Finds the frames and sites that deserve a look, from the indexes alone."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import FLAGGED_CLASSES, HIDING_CLASSES, Array
from sen12builder.store.dataset import Dataset
from sen12builder.store.summary import frame_columns

CLASS_COLUMNS = [kind.name for kind in FLAGGED_CLASSES]
FRAME_COLUMNS = ["time", "s1_time", *CLASS_COLUMNS, "unclean", "scl_cloud", "shift", "s1_shift"]
SITE_COLUMNS = ["site", "name", "split", "lon", "lat", "dates", "digest"]
SUSPECT_SHIFT_PX = 1
# Shares of a frame's pixels.
SCL_CLOUDY_ABOVE = 0.1
SCL_CLEAR_BELOW = 0.01
MASKED_ABOVE = 0.5
INCOMPLETE_ABOVE = 0.01


@dataclass
class SiteRow:
    """The `SITE_COLUMNS` of a site, where its frames start, and how many are targets and how many suspect."""

    site: str
    name: str
    split: str
    lon: float
    lat: float
    dates: int
    digest: str
    first_frame: int
    targets: int
    suspect: int


@dataclass(frozen=True, kw_only=True)
class Review:
    """What all pages draw on. Each array has a value for every row of the frame index.

    Attributes:
        dataset: The dataset under review.
        frames: The `FRAME_COLUMNS`.
        hidden: The share of a frame under cloud or shadow.
        is_target: Whether a frame is clear enough to be a target.
        suspicions: Reasons to look at a frame, each with the frames that it holds for.
        sites: Every site, the most suspect first.
    """

    dataset: Dataset
    frames: Mapping[str, Array]
    hidden: Array
    is_target: Array
    suspicions: Mapping[str, Array]
    sites: list[SiteRow]


def review_dataset(dataset: Dataset) -> Review:
    """Judge every frame, and rank the sites."""
    frames = frame_columns(dataset, FRAME_COLUMNS)
    hidden = np.sum([frames[kind.name] for kind in HIDING_CLASSES], axis=0)
    is_target = frames["unclean"] < dataset.recipe.max_clear_cloud
    suspicions = {
        "a target that Sen2Cor calls cloudy": is_target & (frames["scl_cloud"] > SCL_CLOUDY_ABOVE),
        "masked, though Sen2Cor calls it clear": (hidden > MASKED_ABOVE) & (frames["scl_cloud"] < SCL_CLEAR_BELOW),
        "optical shifted by over a pixel": frames["shift"] > SUSPECT_SHIFT_PX,
        "radar shifted by over a pixel": frames["s1_shift"] > SUSPECT_SHIFT_PX,
        "partly without data": frames["no_data"] > INCOMPLETE_ABOVE,
    }
    is_suspect = np.any(list(suspicions.values()), axis=0)
    sites = _site_rows(dataset, is_target, is_suspect)
    sites.sort(key=lambda row: row.suspect, reverse=True)
    return Review(
        dataset=dataset, frames=frames, hidden=hidden, is_target=is_target, suspicions=suspicions, sites=sites
    )


def _site_rows(dataset: Dataset, is_target: Array, is_suspect: Array) -> list[SiteRow]:
    table = dataset.index.sites
    dates = table["dates"].to_numpy()
    site_of_frame = np.arange(len(table)).repeat(dates)
    first_frames = (dates.cumsum() - dates).tolist()
    targets = np.bincount(site_of_frame[is_target], minlength=len(table)).tolist()
    suspect = np.bincount(site_of_frame[is_suspect], minlength=len(table)).tolist()
    return [
        SiteRow(**columns, first_frame=first_frames[number], targets=targets[number], suspect=suspect[number])
        for number, columns in enumerate(table.select(SITE_COLUMNS).to_pylist())
    ]
