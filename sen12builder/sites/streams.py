"""Reads the shapes of a large file a batch at a time, with only some of their columns."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import shapely

from sen12builder.errors import InputError
from sen12builder.sites.raw import RawFeature
from sen12builder.support.wording import unknown

BATCH_FEATURES = 20_000


def streamed_layer(source: str, layer: str, columns: Sequence[str]) -> Iterator[RawFeature]:
    """From a layer of any file that GDAL reads."""
    import pyogrio

    try:
        with pyogrio.open_arrow(source, layer=layer, batch_size=BATCH_FEATURES, use_pyarrow=True) as (about, batches):
            _require(columns, about["fields"])
            yield from _features(batches, about["geometry_name"] or "wkb_geometry", columns, about["crs"])
    except (OSError, RuntimeError, shapely.errors.ShapelyError) as error:
        raise InputError(f"it cannot be read: {error}. Export it again.") from None


def streamed_parquet(path: Path, columns: Sequence[str]) -> Iterator[RawFeature]:
    """From GeoParquet whose shapes are WKB."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        about = json.loads(file.schema_arrow.metadata[b"geo"])
        shapes = about["primary_column"]
        crs = about["columns"][shapes].get("crs")
        _require(columns, file.schema_arrow.names)
        batches = file.iter_batches(BATCH_FEATURES, columns=[shapes, *columns])
        yield from _features(batches, shapes, columns, json.dumps(crs) if isinstance(crs, dict) else crs)
    except (KeyError, TypeError, pa.ArrowException, shapely.errors.ShapelyError) as error:
        raise InputError(f"it is no GeoParquet with WKB shapes ({error!r}). Export it again.") from None


def _require(columns: Sequence[str], present: Iterable[str]) -> None:
    for column in set(columns).difference(present):
        raise InputError(unknown("column", column, present))


def _features(batches: Iterable[Any], shapes: str, columns: Sequence[str], crs: Any) -> Iterator[RawFeature]:
    number = 0
    for batch in batches:
        geometries = shapely.from_wkb(batch[shapes].to_pylist())
        rows = batch.select(list(columns)).to_pylist() if columns else [{}] * len(batch)
        for geometry, row in zip(geometries, rows, strict=True):
            number += 1
            yield RawFeature(f"feature {number}", geometry, row, crs)
