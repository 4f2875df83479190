"""What the report's first page says, from the indexes alone."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.samples.frames import load_frames
from sen12builder.samples.sampler import Sampler
from sen12builder.samples.selection import Selection, Task
from sen12builder.sites.site import SPLITS
from sen12builder.store.dataset import Dataset
from sen12builder.store.index import STRATA
from sen12builder.store.summary import radar_gaps_days, sensor_shifts_px

FRAME_COLUMNS = ["time", "s1_time", "thick", "thin", "shadow", "no_data", "unclean", "scl_cloud", "shift", "s1_shift"]
SEASONS = ("winter", "spring", "summer", "autumn")
SUSPECT_SHIFT_PX = 1


def suspicions(frames: Mapping[str, Array], max_clear_cloud: float) -> dict[str, Array]:
    """Reasons to look at a frame, each with the frames that it holds for."""
    hidden = frames["thick"] + frames["thin"] + frames["shadow"]
    return {
        "a target that Sen2Cor calls cloudy": (frames["unclean"] < max_clear_cloud) & (frames["scl_cloud"] > 0.1),
        "masked, though Sen2Cor calls it clear": (hidden > 0.5) & (frames["scl_cloud"] < 0.01),
        "optical shifted by over a pixel": frames["shift"] > SUSPECT_SHIFT_PX,
        "radar shifted by over a pixel": frames["s1_shift"] > SUSPECT_SHIFT_PX,
        "partly without data": frames["no_data"] > 0.01,
    }


def charts(dataset: Dataset, frames: Mapping[str, Array], summary: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Bar charts by title. Each maps a label to a count, or to a share."""
    sites = dataset.index.sites
    months = frames["time"].astype("datetime64[M]").astype(int) + 6 * (sites["lat"].to_numpy() < 0).repeat(
        sites["dates"].to_numpy()
    )
    gaps = radar_gaps_days(frames)
    strata = {name: Counter(filter(None, sites[name].to_pylist())) for name in STRATA}
    drawn = {
        "Sites by climate": dict(sorted(strata["climate"].items())),
        "Sites by land cover": dict(sorted(strata["land_cover"].items())),
        "Dates by local season": dict(
            zip(SEASONS, np.bincount((months + 1) // 3 % 4, minlength=4).tolist(), strict=True)
        ),
        "Pixels by mask class": {name.replace("_", " "): float(share) for name, share in summary["cover"].items()},
        "Dates by cloud and shadow": _binned(
            100 * (frames["thick"] + frames["thin"] + frames["shadow"]), (1, 25, 50, 75), "%"
        ),
        "Dates by gap to radar": _binned(gaps, (0.5, 1, 2), " d", "no radar"),
        "Optical shift": _binned(frames["shift"], (0.3, 1, 2), " px", "unknown"),
        "Radar shift": _binned(frames["s1_shift"], (0.3, 1, 2), " px", "unknown"),
        "Sites by shift between sensors": _binned(sensor_shifts_px(sites), (0.5, 1, 2), " px", "unknown"),
        "Items and frames left out": summary["left_out"],
    }
    return {title: bars for title, bars in drawn.items() if bars}


def usable_samples(dataset: Dataset) -> dict[str, list[int]]:
    """For each task under its defaults, the samples in train, val and test."""
    splits = np.array(dataset.index.sites["split"].to_pylist())
    blocks, counts = list(load_frames(dataset.index, np.ones(len(splits), bool))), {}
    for task in get_args(Task):
        try:
            by_site = np.bincount(
                Sampler(blocks, Selection(task=task), varies=False).anchors.sites(), minlength=len(splits)
            )
        except InputError:
            by_site = np.zeros(len(splits), int)
        counts[task] = [int(by_site[splits == split].sum()) for split in SPLITS]
    return counts


def _binned(values: Array, edges: Sequence[float], unit: str, absent: str = "") -> dict[str, int]:
    known = values[np.isfinite(values)]
    labels = [
        f"under {edges[0]:g}",
        *(f"{low:g} to {high:g}" for low, high in itertools.pairwise(edges)),
        f"from {edges[-1]:g}",
    ]
    counts = np.bincount(np.digitize(known, edges), minlength=len(labels)).tolist()
    return {label + unit: count for label, count in zip(labels, counts, strict=True)} | (
        {absent: len(values) - len(known)} if absent else {}
    )
