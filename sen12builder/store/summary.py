"""A dataset's figures, from its indexes alone."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sen12builder.bands import Array
from sen12builder.sites.site import NO_SPLIT, SPLITS
from sen12builder.store.dataset import Dataset
from sen12builder.store.index import FRAMES
from sen12builder.store.manifest import FORMAT_VERSION
from sen12builder.store.unbuilt import read_unbuilt
from sen12builder.support.wording import amount, counted

CLASSES = ("thick", "thin", "shadow", "no_data")
_LISTED = 5


def frame_columns(dataset: Dataset, names: list[str]) -> dict[str, Any]:
    """Columns of the frame index as arrays, with NaN or NaT where a value is unknown."""
    table = pa.concat_tables([FRAMES.empty_table().select(names), *(t for _, t in dataset.index.frames(names))])
    return {name: table[name].to_numpy() for name in names}


def radar_gaps_days(frames: Mapping[str, Any]) -> Array:
    """From each date to its partner, or NaN."""
    return np.asarray(abs(frames["s1_time"] - frames["time"]) / np.timedelta64(1, "D"))


def sensor_shifts_px(sites: pa.Table) -> Array:
    """How far each site's radar lies from its optical, or NaN."""
    return np.array([np.hypot(*shift[:2]) if shift else np.nan for shift in sites["sensor_shift"].to_pylist()])


def summarise(dataset: Dataset) -> dict[str, Any]:
    """What `info --json` prints."""
    sites, recipe = dataset.index.sites, dataset.recipe
    frames = frame_columns(dataset, [*CLASSES, "unclean", "time", "s1_time", "shift", "s1_shift"])
    gaps = radar_gaps_days(frames)
    splits = Counter(sites["split"].to_pylist())
    left_out = Counter[str]()
    for reasons in sites["left_out"].to_pylist():
        left_out.update(json.loads(reasons))
    built = set(dataset.site_ids)
    unbuilt = {
        kind: {n.site.id: n.reason for n in read_unbuilt(dataset.location, kind) if n.site.id not in built}
        for kind in ("empty", "failed")
    }
    return {
        "path": str(dataset.location),
        "format_version": FORMAT_VERSION,
        "recipe": recipe.model_dump(mode="json"),
        "mask_version": dataset.manifest.mask_version,
        "sites": len(sites),
        "splits": {name: splits[name] for name in (*SPLITS, NO_SPLIT)},
        "bytes": int(sites["bytes"].to_numpy().sum()),
        "optical_frames": len(gaps),
        "radar_frames": int(sites["radar_dates"].to_numpy().sum()),
        "paired_frames": int(np.isfinite(gaps).sum()),
        "clear_frames": int((frames["unclean"] < recipe.max_clear_cloud).sum()),
        "radar_gap_days": _spread(gaps),
        "cover": {name: round(float(frames[name].mean()), 4) if len(gaps) else 0 for name in CLASSES},
        "shift_px": {
            "optical": _spread(frames["shift"]),
            "radar": _spread(frames["s1_shift"]),
            "between_sensors": _spread(sensor_shifts_px(sites)),
        },
        "left_out": dict(left_out.most_common()),
        **unbuilt,
    }


def describe(figures: dict[str, Any]) -> str:
    """What `info` prints."""
    recipe, gap = figures["recipe"], figures["radar_gap_days"]
    rows = {
        "Dataset": f"{figures['path']} ({amount(figures['bytes'])})",
        "Dates": f"{recipe['start']} to {recipe['end']}, every {recipe['every']}".replace(
            "every all", "all overpasses"
        ),
        "Pixels": f"{recipe['product'].upper()}, and {recipe['backscatter']} from {recipe['radar'].upper()}",
        "Sites": f"{figures['sites']:,}: " + _tally(figures["splits"]),
        "Optical": f"{counted(figures['optical_frames'], 'frame')}, {figures['clear_frames']:,} of them clear",
        "Radar": f"{counted(figures['radar_frames'], 'frame')}; {figures['paired_frames']:,} dates have a partner"
        + (f", a median of {gap['median']:.1f} days away" if gap["known"] else ""),
        "Masks": ", ".join(f"{share:.1%} {name.replace('_', ' ')}" for name, share in figures["cover"].items())
        + f" ({figures['mask_version']})",
        "Shifts": "; ".join(_shifts(name, spread) for name, spread in figures["shift_px"].items()),
        "Left out": _tally(figures["left_out"]),
        "Empty": _reasons(figures["empty"]),
        "Failed": _reasons(figures["failed"]),
    }
    return "\n".join(f"{label:<10}{text}" for label, text in rows.items() if text)


def _spread(values: Any) -> dict[str, Any]:
    known = values[np.isfinite(values)]
    median, largest = (round(float(f(known)), 3) if len(known) else None for f in (np.median, np.max))
    return {"known": len(known), "unknown": len(values) - len(known), "median": median, "max": largest}


def _shifts(name: str, spread: dict[str, Any]) -> str:
    figures = f"median {spread['median']:.2f} px, at most {spread['max']:.2f}" if spread["known"] else "unknown"
    return f"{name.replace('_', ' ')} {figures}"


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)


def _reasons(by_site: dict[str, str]) -> str:
    lines = [f"{site}: {reason}" for site, reason in list(by_site.items())[:_LISTED]]
    more = [f"and {len(by_site) - _LISTED:,} more; see --json"] * (len(by_site) > _LISTED)
    return f"\n{'':<10}".join(lines + more)
