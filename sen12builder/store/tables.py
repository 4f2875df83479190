"""The columns of the site index and of the frame index, and how a site's record fills them."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from sen12builder.bands import Array
from sen12builder.sites.site import Site
from sen12builder.store import format_1
from sen12builder.store.added import Held
from sen12builder.store.cells import COUNTED
from sen12builder.store.ground import COLOUR_COLUMNS, snow_counts
from sen12builder.store.layers import SERVED_LAYERS
from sen12builder.store.record import Record
from sen12builder.store.state import Days

STRATA = ("climate", "land_cover")
SITE_COLUMNS = ["site", "name", "split", "epsg", "x", "y", "size", "transform", "properties"]
STATE_COLUMNS = ["searched_from", "searched_to", "frames_lost"]

_TIME = pa.timestamp("ms", "UTC")
_CELL_COUNTS = pa.list_(pa.uint16())
_GEOPARQUET = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {"geometry": {"encoding": "WKB", "geometry_types": ["Polygon", "MultiPolygon"]}},
}
SITES = pa.schema(
    {
        "site": pa.string(),
        "name": pa.string(),
        "split": pa.string(),
        **dict.fromkeys(STRATA, pa.string()),
        "properties": pa.string(),
        "lon": pa.float64(),
        "lat": pa.float64(),
        "epsg": pa.int32(),
        "x": pa.int32(),
        "y": pa.int32(),
        "size": pa.int32(),
        "dates": pa.int32(),
        "radar_dates": pa.int32(),
        "bytes": pa.int64(),
        "left_out": pa.string(),
        "s2_moments": pa.list_(pa.float64()),
        "s1_moments": pa.list_(pa.float64()),
        "sensor_shift": pa.list_(pa.float32()),
        # The length and the stamp of each served layer's shard, so that the loader reads no record.
        "shards": pa.list_(pa.int64()),
        "mask_version": pa.string(),
        "digest": pa.string(),
        "geometry": pa.binary(),
        "searched_from": pa.date32(),
        "searched_to": pa.date32(),
        "frames_lost": pa.int32(),
        "chunk_px": pa.int32(),
        "snow": pa.float32(),
        "layers": pa.list_(pa.string()),
        "transform": pa.list_(pa.float64()),
    },
    {"geo": json.dumps(_GEOPARQUET)},
)
FRAMES = pa.schema(
    {
        "site": pa.string(),
        "frame": pa.int32(),
        "time": _TIME,
        **dict.fromkeys(COUNTED, pa.float32()),
        **{f"cells_{name}": _CELL_COUNTS for name in COUNTED},
        "cells_no_radar": _CELL_COUNTS,
        "scl_cloud": pa.float32(),
        "shift": pa.float32(),
        "s1_index": pa.int32(),
        "s1_time": _TIME,
        "s1_orbit": pa.int16(),
        "s1_shift": pa.float32(),
        "s1_percentiles": pa.list_(pa.int16()),
        "platform": pa.string(),
        "s1_platform": pa.string(),
        "snow": pa.float32(),
        "cells_snow": _CELL_COUNTS,
        **dict.fromkeys(COLOUR_COLUMNS, _CELL_COUNTS),
        "has_angles": pa.bool_(),
        "published_cover": pa.float32(),
    }
)


def site_row(record: Record) -> dict[str, Any]:
    """A site's row in the site index."""
    properties = record.site["properties"]
    served = [record.shards[layer.name] for layer in SERVED_LAYERS]
    return {
        **record.site,
        **{stratum: str(properties[stratum]) for stratum in STRATA if stratum in properties},
        "properties": json.dumps(properties),
        "dates": record.shards["s2"].frame_count,
        "radar_dates": record.shards["s1"].frame_count,
        "bytes": sum(shard.length for shard in record.shards.values()),
        "left_out": json.dumps(Counter(entry["reason"] for entry in record.left_out)),
        "shards": [number for shard in served for number in (shard.length, shard.stamp)],
        "chunk_px": record.shards["s2"].max_chunk_px,
        "snow": _mean_snow(record),
        "layers": [held.tag for held in Held.all_in(record.site).values()],
        "digest": record.digest,
        "geometry": bytes.fromhex(record.site["geometry"]),
        **_state_columns(record),
    }


def site_of(row: Mapping[str, Any]) -> Site:
    """The site in a row of the site index that has the `SITE_COLUMNS`."""
    return Site.from_json({**row, "properties": json.loads(row["properties"])})


def _state_columns(record: Record) -> dict[str, Any]:
    if "searched" not in record.site:
        return {"searched_from": None, "searched_to": None, "frames_lost": format_1.frames_lost(record.left_out)}
    searched = Days.from_json(record.site["searched"])
    return {"searched_from": searched.first, "searched_to": searched.last, "frames_lost": record.site["frames_lost"]}


def frame_table(record: Record) -> pa.Table:
    """A site's rows in the frame index."""
    count = len(record.frames["time"])
    pixels = record.site["size"] ** 2
    columns = {**record.frames, "site": [record.site["site"]] * count, "frame": range(count)}
    for name in ("time", "s1_time"):
        columns[name] = [None if time is None or time < 0 else time for time in columns[name]]
    for name in COUNTED:
        columns[name] = [sum(cells) / pixels for cells in record.frames[f"cells_{name}"]]
    if (snow := _snow_counts(record)) is not None:
        columns |= {"cells_snow": snow.tolist(), "snow": snow.sum(1) / pixels}
    # A site of format 1 lacks some.
    return pa.Table.from_pydict({name: columns.get(name, [None] * count) for name in FRAMES.names}, FRAMES)


def _snow_counts(record: Record) -> Array | None:
    if "snow_percent" not in record.frames:
        return None
    return snow_counts(record.frames["snow_percent"], record.frames["time"], record.site["size"])


def _mean_snow(record: Record) -> float | None:
    counts = _snow_counts(record)
    return None if counts is None else float(counts.sum(1).mean() / record.site["size"] ** 2)


def frame_counts(record: Record) -> tuple[int, int]:
    """How many dates and radar passes a site has."""
    return record.shards["s2"].frame_count, record.shards["s1"].frame_count
