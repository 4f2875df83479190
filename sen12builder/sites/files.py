"""Reads features from the files that users keep their regions in."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely

from sen12builder.errors import InputError

MAX_FILE_GB = 1
MAX_FILE_BYTES = MAX_FILE_GB * 2**30
FORMATS = "GeoJSON, GeoPackage, Shapefile (zipped or not), KML, GeoParquet or CSV"
_VECTOR_SUFFIXES = (".gpkg", ".shp", ".zip", ".kml", ".kmz", ".fgb")
_LONGITUDE = ("longitude", "lon", "long", "lng", "x")
_LATITUDE = ("latitude", "lat", "y")
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 20


@dataclass(frozen=True)
class RawFeature:
    """A feature as its file has it. `label` points a user to it, and `crs` is None where none is stated."""

    label: str
    geometry: Any
    properties: dict[str, Any]
    crs: Any = None


def read_features(path: Path) -> list[RawFeature]:
    """Every feature of a file."""
    suffix = path.suffix.lower()
    try:
        size = path.stat().st_size
        if not size:
            raise InputError(f"{path} is empty. Add at least one point or polygon.")
        if size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_GB} GB. Simplify its shapes, or split it.")
        if suffix in (".geojson", ".json"):
            return list(_geojson(path))
        if suffix in (".csv", ".tsv", ".txt"):
            return list(_table(path))
    except OSError as error:
        raise InputError(f"Cannot read the regions file {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (csv.Error, json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} does not parse: {error}. Correct it, or export it again.") from None
    if suffix not in (*_VECTOR_SUFFIXES, ".parquet", ".geoparquet"):
        raise InputError(f"{path} is not a known kind of regions file. Give {FORMATS}.")
    return _through_geopandas(path)


def from_frame(frame: Any, layer: str = "") -> Iterator[RawFeature]:
    """The features of a GeoDataFrame."""
    table = frame.drop(columns=frame.select_dtypes("geometry").columns)
    rows = table.to_dict("records") if len(table.columns) else [{}] * len(frame)
    for number, (geometry, row) in enumerate(zip(frame.geometry, rows, strict=True), 1):
        yield RawFeature(f"feature {number}{layer}", geometry, row, frame.crs)


def _geojson(path: Path) -> Iterator[RawFeature]:
    document = json.loads(path.read_bytes())
    if not isinstance(document, dict) or "type" not in document:
        raise InputError(f"{path} is JSON but not GeoJSON. It needs a FeatureCollection, Feature or geometry.")
    label = "its crs"
    try:
        crs = document["crs"]["properties"]["name"] if document.get("crs") else None
        features = document.get("features") if document["type"] == "FeatureCollection" else [document]
        for number, feature in enumerate(features or (), 1):
            label = f"feature {number}"
            geometry = feature.get("geometry") if feature["type"] == "Feature" else feature
            shape = shapely.geometry.shape(geometry) if geometry else None
            yield RawFeature(label, shape, dict(feature.get("properties") or {}), crs)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise InputError(f"{path}: {label} is not valid GeoJSON ({error}). Correct or remove it.") from None


def _table(path: Path) -> Iterator[RawFeature]:
    lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    header_line, separator, names = _header(lines, path)
    lon = _column(names, _LONGITUDE)
    lat = _column(names, _LATITUDE)
    body = lines[header_line + 1 :]
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
    last_line = len("".join(body).rstrip(f"\r\n {separator}").splitlines())
    for raw in reader:
        label = f"line {header_line + 1 + reader.line_num}"
        cells = [cell.strip() for cell in raw]
        repeats_header = [cell.lower() for cell in cells] == [name.lower() for name in names]
        if not any(cells) or repeats_header:
            continue
        if any(cells[len(names) :]):
            raise InputError(f"{path}: {label} has more cells than the header. Quote any that hold {separator!r}.")
        cells += [""] * len(names)
        x = _degrees(cells[lon], f"{path}: {label}: {names[lon]}")
        y = _degrees(cells[lat], f"{path}: {label}: {names[lat]}")
        row = {name: _typed(name, cell) for name, cell in zip(names, cells, strict=False) if name and cell}
        if "epsg" not in map(str.lower, row):
            row = {name: value for name, value in row.items() if name not in (names[lon], names[lat])}
        if {cell.lower() for cell in cells} & {"total", "sum"} and reader.line_num == last_line:
            raise InputError(
                f"{path}: {label} looks like a row of totals, not a place. Remove it, or rename the place."
            )
        yield RawFeature(label, shapely.Point(x, y), row)


def _header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The header is the first line that names both coordinates; titles may stand above it."""
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
            if _column(names, _LONGITUDE) >= 0 and _column(names, _LATITUDE) >= 0:
                return number, separator, names
    raise InputError(f"{path} has no header with longitude and latitude. Name two columns 'lon' and 'lat'.")


def _column(names: list[str], wanted: tuple[str, ...]) -> int:
    """The column with the first of the `wanted` names, whatever unit follows it, or -1."""
    words = [re.sub(r"[ _]*(\(.*\)|\[.*\]|[ _](deg|dd))$", "", name.lower()) for name in names]
    return next((words.index(word) for word in wanted if word in words), -1)


def _degrees(text: str, where: str) -> float:
    # No coordinate reaches a thousand, so a comma can only be a decimal one.
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-").removesuffix("°"))
    except ValueError:
        raise InputError(f"{where} is {text!r}. Write decimal degrees, such as -3.25, or remove the line.") from None


def _typed(name: str, cell: str) -> Any:
    """Plain numbers become numbers, for filters. A name such as 007 stays as it was typed."""
    plain = name.lower() != "name" and re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", cell)
    return json.loads(cell) if plain else cell


def _through_geopandas(path: Path) -> list[RawFeature]:
    import geopandas

    try:
        if path.suffix.lower().endswith("parquet"):
            return list(from_frame(geopandas.read_parquet(path)))
        features: list[RawFeature] = []
        for source in _members(path):
            layers = geopandas.list_layers(source).dropna()["name"]
            for layer in layers:
                label = f" of layer {layer!r}" if len(layers) > 1 else ""
                features += from_frame(geopandas.read_file(source, layer=layer), label)
        return features
    except Exception as error:
        raise InputError(f"Cannot read {path}: {error} Export it again as {FORMATS}.") from None


def _members(path: Path) -> list[str]:
    """A zipped Shapefile often lies in a folder, beside the hidden files of macOS."""
    from zipfile import ZipFile

    if path.suffix.lower() != ".zip":
        return [str(path.resolve())]
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise ValueError(f"it unpacks to over {MAX_FILE_GB} GB.")
        names = [name for name in archive.namelist() if name.lower().endswith((".shp", ".gpkg"))]
    return [f"/vsizip/{{{path.resolve()}}}/{name}" for name in names if not Path(name).name.startswith("._")]
