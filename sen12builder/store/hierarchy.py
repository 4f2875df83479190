"""A site's Zarr group: its metadata and small arrays, as xarray, rioxarray and GeoZarr readers expect them."""

import functools
import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.grid import Grid
from sen12builder.store.layers import LAYERS
from sen12builder.store.shards import PLAIN_CODECS, Shard, checksum

ROOT = "zarr.json"
_CONVENTIONS = [
    {"uuid": "f17cb550-5864-4468-aeb7-f3180cfb622f", "name": "proj"},
    {"uuid": "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4", "name": "spatial"},
]


@dataclass(frozen=True)
class Variable:
    """A small array, kept as one chunk."""

    dimensions: tuple[str, ...]
    values: Array
    attributes: Mapping[str, Any] = field(default_factory=dict)


def times(dimension: str, seconds: Sequence[float]) -> Variable:
    """A time axis in UTC."""
    attributes = {"units": "seconds since 1970-01-01 00:00:00", "calendar": "proleptic_gregorian"}
    return Variable((dimension,), np.array(seconds, np.int64), attributes)


def group_files(
    grid: Grid, shards: Sequence[Shard], variables: Mapping[str, Variable], attributes: Mapping[str, Any]
) -> dict[str, bytes]:
    """Every file of the group but the shards. The root's holds all the metadata, so it opens in one read."""
    georeferencing = {
        "zarr_conventions": _CONVENTIONS,
        "proj:code": f"EPSG:{grid.epsg}",
        "spatial:dimensions": ["y", "x"],
        "spatial:transform": [float(value) for value in grid.coefficients],
    }
    arrays, files = {}, {}
    for shard in shards:
        layer = LAYERS[shard.name]
        dimensions, fill, described = layer.dimensions, layer.no_data, dict(layer.attributes)
        if layer.on_site_grid:
            described = described | {"grid_mapping": "spatial_ref", "coordinates": "spatial_ref"} | georeferencing
        layout = shard.shape, shard.padded_shape, shard.dtype, fill, shard.codecs
        arrays[shard.name] = _array(*layout, dimensions, described)
    for name, variable in (_grid_variables(grid) | dict(variables)).items():
        values, described = variable.values, dict(variable.attributes)
        if values.dtype.kind == "U":
            texts = [text.encode() for text in values.tolist()]
            data = struct.pack("<I", len(texts)) + b"".join(struct.pack("<I", len(text)) + text for text in texts)
            stored: tuple[Any, ...] = ("string", "", [{"name": "vlen-utf8", "configuration": {}}, {"name": "crc32c"}])
        else:
            data, stored = values.tobytes(), (values.dtype.name, 0, PLAIN_CODECS)
        arrays[name] = _array(values.shape, values.shape, *stored, variable.dimensions, described)  # type: ignore[call-arg]
        files[f"{name}/c{'/0' * values.ndim}"] = data + checksum(data)
    consolidated = {"kind": "inline", "must_understand": False, "metadata": arrays}
    files |= {f"{name}/{ROOT}": to_json(array) for name, array in arrays.items()}
    return files | {ROOT: to_json(group({**attributes, **georeferencing}) | {"consolidated_metadata": consolidated})}


def group(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata of a Zarr group."""
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def to_json(value: Any) -> bytes:
    """The same bytes for the same value."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _array(
    shape: Sequence[int],
    file_shape: Sequence[int],
    dtype: str,
    fill: Any,
    codecs: Sequence[Any],
    dimensions: Sequence[str],
    attributes: Mapping[str, Any],
) -> dict[str, Any]:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": file_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": fill,
        "codecs": codecs,
        "dimension_names": dimensions,
        "attributes": attributes,
    }


def _grid_variables(grid: Grid) -> dict[str, Variable]:
    gdal_transform = f"{grid.left:.0f} {grid.step_x:g} 0 {grid.top:.0f} 0 {-grid.step_y:g}"
    system = _cf_system(grid.epsg) | {"GeoTransform": gdal_transform}
    axes = {
        name: Variable(
            (name,), values, {"standard_name": f"projection_{name}_coordinate", "units": "metre", "axis": name.upper()}
        )
        for name, values in (("x", grid.x), ("y", grid.y))
    }
    return axes | {"spatial_ref": Variable((), np.array(0, np.int32), system)}


@functools.cache
def _cf_system(epsg: int) -> dict[str, Any]:
    from pyproj import CRS

    return dict(CRS.from_epsg(epsg).to_cf("WKT1_GDAL"))
