"""A dataset's figures, from its indexes alone."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sen12builder.bands import FLAGGED_CLASSES, PRODUCT_BANDS, Array
from sen12builder.sites.site import NO_SPLIT, SPLITS
from sen12builder.store.dataset import Dataset
from sen12builder.store.frames import NO_PARTNER
from sen12builder.store.gaps import find_gaps, gap_rows
from sen12builder.store.tables import FRAMES
from sen12builder.support.wording import amount, counted, labelled_rows, tally

CLASSES = tuple(kind.name for kind in FLAGGED_CLASSES)


def frame_columns(dataset: Dataset, names: list[str]) -> dict[str, Any]:
    """Columns of the frame index as arrays, with NaN or NaT where a value is unknown."""
    parts = [frames for _, frames in dataset.index.frames(names)]
    table = pa.concat_tables([FRAMES.empty_table().select(names), *parts])
    return {name: table[name].to_numpy() for name in names}


def radar_gaps_days(frames: Mapping[str, Any]) -> Array:
    """From each date to its partner, or NaN."""
    return np.asarray(abs(frames["s1_time"] - frames["time"]) / np.timedelta64(1, "D"))


def sensor_shifts_px(sites: pa.Table) -> Array:
    """How far each site's radar lies from its optical, or NaN."""
    return np.array([np.hypot(*shift[:2]) if shift else np.nan for shift in sites["sensor_shift"].to_pylist()])


def summarise(dataset: Dataset) -> dict[str, Any]:
    """What `info` gives as JSON."""
    sites = dataset.index.sites
    recipe = dataset.recipe
    frames = frame_columns(dataset, [*CLASSES, "unclean", "time", "s1_time", "s1_index", "shift", "s1_shift"])
    gaps = radar_gaps_days(frames)
    has_radar = frames["s1_index"] != NO_PARTNER
    splits = Counter(sites["split"].to_pylist())
    left_out = Counter[str]()
    for reasons in sites["left_out"].to_pylist():
        left_out.update(json.loads(reasons))
    return {
        "path": str(dataset.location),
        "format_version": dataset.manifest.format_version,
        "recipe": recipe.model_dump(mode="json"),
        "mask_version": dataset.manifest.mask_version,
        "sites": len(sites),
        "splits": {name: splits[name] for name in (*SPLITS, NO_SPLIT)},
        "bytes": int(sites["bytes"].to_numpy().sum()),
        "optical_frames": len(gaps),
        "radar_frames": int(sites["radar_dates"].to_numpy().sum()),
        "paired_frames": int(has_radar.sum()),
        "clear_frames": int((frames["unclean"] < recipe.max_clear_cloud).sum()),
        "radar_gap_days": _spread(gaps),
        "cover": {name: round(float(frames[name].mean()), 4) if len(gaps) else 0 for name in CLASSES},
        "shift_px": {
            "optical": _spread(frames["shift"]),
            "radar": _spread(frames["s1_shift"]),
            "between_sensors": _spread(sensor_shifts_px(sites)),
        },
        "layers": {name: int((~dataset.lacking(added)).sum()) for name, added in dataset.layers.items()},
        "left_out": dict(left_out.most_common()),
        **find_gaps(dataset, has_radar),
    }


def describe(figures: dict[str, Any]) -> str:
    """What `info` prints."""
    recipe = figures["recipe"]
    every = "all overpasses" if recipe["every"] == "all" else f"every {recipe['every']}"
    radar = f"{counted(figures['radar_frames'], 'frame')}; {figures['paired_frames']:,} dates have a partner"
    if figures["radar_gap_days"]["known"]:
        radar += f", a median of {figures['radar_gap_days']['median']:.1f} days away"
    optical = recipe["product"].upper()
    if tuple(recipe["bands"]) != PRODUCT_BANDS[recipe["product"]]:
        optical += f" ({' '.join(recipe['bands'])})"
    cover = ", ".join(f"{figures['cover'][kind.name]:.1%} {kind.label}" for kind in FLAGGED_CLASSES)
    return labelled_rows(
        {
            "Dataset": f"{figures['path']} ({amount(figures['bytes'])})",
            "Imported": recipe["sources"].get("benchmark", ""),
            "Dates": recipe["sources"].get("dates", f"{recipe['start']} to {recipe['end']}, {every}"),
            "Pixels": f"{optical}, and {recipe['backscatter']} from {recipe['radar'].upper()}",
            "Sites": f"{figures['sites']:,}: {tally(figures['splits'])}",
            "Optical": f"{counted(figures['optical_frames'], 'frame')}, {figures['clear_frames']:,} of them clear",
            "Radar": radar,
            "Masks": f"{cover} ({figures['mask_version']})",
            "Layers": ", ".join(_layer(name, sites, figures["sites"]) for name, sites in figures["layers"].items()),
            "Shifts": "; ".join(_shifts(name, spread) for name, spread in figures["shift_px"].items()),
            "Left out": tally(figures["left_out"]),
            **gap_rows(figures),
        }
    )


def _layer(name: str, sites: int, all_sites: int) -> str:
    return name if sites == all_sites else f"{name} (on {sites:,} of {counted(all_sites, 'site')})"


def _spread(values: Array) -> dict[str, Any]:
    known = values[np.isfinite(values)]
    return {
        "known": len(known),
        "unknown": len(values) - len(known),
        "median": round(float(np.median(known)), 3) if len(known) else None,
        "max": round(float(known.max()), 3) if len(known) else None,
    }


def _shifts(name: str, spread: dict[str, Any]) -> str:
    figures = f"median {spread['median']:.2f} px, at most {spread['max']:.2f}" if spread["known"] else "unknown"
    return f"{name.replace('_', ' ')} {figures}"
