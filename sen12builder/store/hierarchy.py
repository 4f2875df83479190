"""A site's Zarr group: its metadata and small arrays, as xarray, rioxarray and GeoZarr readers expect them."""

import functools
import io
import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.grid import Grid
from sen12builder.store.keys import ROOT
from sen12builder.store.layers import Layer
from sen12builder.store.shards import CHECKSUM_BYTES, PLAIN_CODECS, Shard, checksum

GRID_VARIABLES = ("x", "y", "spatial_ref")
_TEXT_CODECS = [{"name": "vlen-utf8", "configuration": {}}, {"name": "crc32c"}]
_DEGREE_AXES = {"x": ("longitude", "degrees_east"), "y": ("latitude", "degrees_north")}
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


@dataclass(frozen=True)
class Additions:
    """What a user has added to a site's group: the metadata of members by path, and attributes of the root."""

    members: Mapping[str, Any] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)


def group_files(
    grid: Grid,
    images: Sequence[tuple[Layer, Shard]],
    variables: Mapping[str, Variable],
    attributes: Mapping[str, Any],
    additions: Additions,
) -> dict[str, bytes]:
    """Every file of ours in the group but the shards. The root's holds all the metadata, so it opens in one read."""
    variables = _grid_variables(grid) | dict(variables)
    arrays = {shard.name: _image_metadata(layer, shard, grid) for layer, shard in images}
    arrays |= {name: _variable_metadata(variable) for name, variable in variables.items()}
    root = group({**additions.attributes, **attributes, **_georeferencing(grid)})
    members = {**additions.members, **arrays}
    root["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": members}

    files = {chunk_key(name, variable.values.ndim): _encode(variable.values) for name, variable in variables.items()}
    files |= {f"{name}/{ROOT}": to_json(array) for name, array in arrays.items()}
    return files | {ROOT: to_json(root)}


def chunk_key(name: str, dimensions: int = 1) -> str:
    """The file of a small array's one chunk."""
    return f"{name}/c{'/0' * dimensions}"


def decode(chunk: bytes, dtype: type) -> list[Any]:
    """The values in the chunk of a small array."""
    data = chunk[:-CHECKSUM_BYTES]
    if dtype is not str:
        return list(np.frombuffer(data, dtype).tolist())
    stream = io.BytesIO(data)

    def number() -> int:
        return int.from_bytes(stream.read(4), "little")

    return [stream.read(number()).decode() for _ in range(number())]


def group(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata of a Zarr group."""
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def to_json(value: Any) -> bytes:
    """The same bytes for the same value."""
    return json.dumps(value, separators=(",", ":")).encode()


def _encode(values: Array) -> bytes:
    if values.dtype.kind == "U":
        # Zarr's vlen-utf8: the number of texts, and then each after its length.
        texts = [text.encode() for text in values.tolist()]
        data = struct.pack("<I", len(texts)) + b"".join(struct.pack("<I", len(text)) + text for text in texts)
    else:
        data = values.tobytes()
    return data + checksum(data)


def _georeferencing(grid: Grid) -> dict[str, Any]:
    return {
        "zarr_conventions": _CONVENTIONS,
        "proj:code": f"EPSG:{grid.epsg}",
        "spatial:dimensions": ["y", "x"],
        "spatial:transform": [float(value) for value in grid.coefficients],
    }


def _image_metadata(layer: Layer, shard: Shard, grid: Grid) -> dict[str, Any]:
    attributes = dict(layer.attributes)
    if layer.on_site_grid:
        # xarray finds the CRS only if it is also listed among the coordinates.
        attributes |= {"grid_mapping": "spatial_ref", "coordinates": "spatial_ref"}
        attributes |= _georeferencing(grid)
    return _array_metadata(
        shape=shard.shape,
        file_shape=shard.padded_shape,
        dtype=shard.dtype,
        fill="NaN" if np.isnan(layer.no_data) else layer.no_data,
        codecs=shard.codecs,
        dimensions=layer.dimensions,
        attributes=attributes,
    )


def _variable_metadata(variable: Variable) -> dict[str, Any]:
    values = variable.values
    is_text = values.dtype.kind == "U"
    return _array_metadata(
        shape=values.shape,
        file_shape=values.shape,
        dtype="string" if is_text else values.dtype.name,
        fill="" if is_text else 0,
        codecs=_TEXT_CODECS if is_text else PLAIN_CODECS,
        dimensions=variable.dimensions,
        attributes=dict(variable.attributes),
    )


def _array_metadata(
    *,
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
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [max(side, 1) for side in file_shape]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": fill,
        "codecs": codecs,
        "dimension_names": dimensions,
        "attributes": attributes,
    }


def _grid_variables(grid: Grid) -> dict[str, Variable]:
    def axis(name: str, centres: Array) -> Variable:
        meaning, units = _DEGREE_AXES[name] if is_in_degrees else (f"projection_{name}_coordinate", "metre")
        return Variable((name,), centres, {"standard_name": meaning, "units": units, "axis": name.upper()})

    is_in_degrees = _cf_system(grid.epsg).get("grid_mapping_name") == "latitude_longitude"
    gdal_transform = " ".join(f"{value:.17g}" for value in (grid.left, grid.step_x, 0, grid.top, 0, -grid.step_y))
    system = _cf_system(grid.epsg) | {"GeoTransform": gdal_transform}
    return {"x": axis("x", grid.x), "y": axis("y", grid.y), "spatial_ref": Variable((), np.array(0, np.int32), system)}


@functools.cache
def _cf_system(epsg: int) -> dict[str, Any]:
    from pyproj import CRS

    return dict(CRS.from_epsg(epsg).to_cf("WKT1_GDAL"))
