"""What the report's first page says, from the indexes alone."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sen12builder.bands import FLAGGED_CLASSES, Array
from sen12builder.report.review import Review
from sen12builder.store.summary import radar_gaps_days, sensor_shifts_px

SEASONS = ("winter", "spring", "summer", "autumn")
HIDDEN_EDGES_PERCENT = (1, 25, 50, 75)
GAP_EDGES_DAYS = (0.5, 1, 2)
SHIFT_EDGES_PX = (0.3, 1, 2)
SENSOR_SHIFT_EDGES_PX = (0.5, 1, 2)


def charts(review: Review, summary: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Bar charts by title. Each maps a label to a count, or to a share."""
    sites = review.dataset.index.sites
    frames = review.frames
    is_dated = review.dataset.recipe.is_dated
    gaps = radar_gaps_days(frames)
    by_title = {
        "Sites by climate": _sites_by(sites, "climate"),
        "Sites by land cover": _sites_by(sites, "land_cover"),
        "Dates by local season": _dates_by_season(sites, frames["time"]) if is_dated else {},
        "Pixels by mask class": {kind.label: float(summary["cover"][kind.name]) for kind in FLAGGED_CLASSES},
        "Dates by cloud and shadow": _histogram(100 * review.hidden, HIDDEN_EDGES_PERCENT, "%"),
        "Dates by gap to radar": _histogram(gaps, GAP_EDGES_DAYS, " d", "no radar") if is_dated else {},
        "Optical shift": _histogram(frames["shift"], SHIFT_EDGES_PX, " px", "unknown"),
        "Radar shift": _histogram(frames["s1_shift"], SHIFT_EDGES_PX, " px", "unknown"),
        "Sites by shift between sensors": _histogram(sensor_shifts_px(sites), SENSOR_SHIFT_EDGES_PX, " px", "unknown"),
        "Items and frames left out": summary["left_out"],
    }
    return {title: bars for title, bars in by_title.items() if bars}


def _sites_by(sites: pa.Table, column: str) -> dict[str, int]:
    counts = Counter(value for value in sites[column].to_pylist() if value)
    return dict(sorted(counts.items()))


def _dates_by_season(sites: pa.Table, times: Array) -> dict[str, int]:
    """The seasons are meteorological: a northern winter starts with December."""
    is_southern = (sites["lat"].to_numpy() < 0).repeat(sites["dates"].to_numpy())
    months_from_january = times.astype("datetime64[M]").astype(int)
    months_into_winter = months_from_january + 1
    months_into_winter[is_southern] += 6
    season = months_into_winter % 12 // 3
    counts = np.bincount(season, minlength=len(SEASONS)).tolist()
    return dict(zip(SEASONS, counts, strict=True))


def _histogram(values: Array, edges: Sequence[float], unit: str, nan_label: str = "") -> dict[str, int]:
    labels = [f"under {edges[0]:g}{unit}"]
    labels += [f"{low:g} to {high:g}{unit}" for low, high in itertools.pairwise(edges)]
    labels.append(f"from {edges[-1]:g}{unit}")
    known = values[np.isfinite(values)]
    counts = np.bincount(np.digitize(known, edges), minlength=len(labels)).tolist()
    bars = dict(zip(labels, counts, strict=True))
    if nan_label:
        bars[nan_label] = len(values) - len(known)
    return bars
