"""Reads features from the files that users keep their regions in."""

import csv
import functools
import io
import itertools
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

import shapely

from sen12builder.errors import InputError
from sen12builder.sites.raw import RawFeature
from sen12builder.sites.streams import streamed_layer, streamed_parquet
from sen12builder.sites.tables import Table
from sen12builder.support.wording import unknown

MAX_FILE_GB = 1
MAX_FILE_BYTES = MAX_FILE_GB * 2**30
FORMATS = "GeoJSON, GeoPackage, Shapefile, KML, GeoParquet, CSV or xlsx, or a zip of such files"
# Rows are first counted roughly, so only this many times too many are refused then.
ROW_COUNT_SLACK = 2
_JSON_SUFFIXES = (".geojson", ".json")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_VECTOR_SUFFIXES = (".gpkg", ".shp", ".kml", ".kmz", ".fgb")
_PARQUET_SUFFIXES = (".parquet", ".geoparquet")
SUFFIXES = (*_JSON_SUFFIXES, *_TEXT_SUFFIXES, *_SHEET_SUFFIXES, *_VECTOR_SUFFIXES, *_PARQUET_SUFFIXES, ".zip")
STREAMED_FROM_BYTES = 16 << 20
# Among all encodings, a few names are too little text to tell one code page from another.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_GEOJSON_MEMBERS = {"features", "geometry", "coordinates", "geometries"}
_NO_PLACES = "has no header with longitude and latitude. Name two columns 'lon' and 'lat', or one 'wkt'."

Layers: TypeAlias = dict[str, Callable[[], Iterable[RawFeature]]]
"""What reads each layer of a file, by its name."""


@dataclass(frozen=True)
class RegionsFile:
    """A file of regions. A table with far over `max_rows` is refused. `note` is told what a user should know.

    With `only_columns`, features need no others, and those of a large file are read a batch at a time.
    """

    path: Path
    max_rows: int | None
    note: Callable[[str], None]
    only_columns: Sequence[str] | None = None

    def features(self, layer: str | None = None) -> list[RawFeature]:
        """Those of one layer, or of all."""
        return list(self.each_feature(layer))

    def each_feature(self, layer: str | None = None) -> Iterator[RawFeature]:
        """The same, one at a time."""
        try:
            yield from self._features(self._layers(), layer)
        except OSError as error:
            raise InputError(f"Cannot read the regions file {self.path}: {error.strerror}. Check the path.") from None
        except (csv.Error, json.JSONDecodeError, RecursionError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.path} does not parse: {error}. Correct it, or export it again.") from None
        except InputError as error:
            message = str(error)
            subject = f"{self.path} " if message.startswith("it ") else f"{self.path}: "
            raise InputError(subject + message.removeprefix("it ")) from None

    def _features(self, layers: Layers, chosen: str | None) -> Iterator[RawFeature]:
        if chosen is not None and chosen not in layers:
            raise InputError(unknown("layer", chosen, layers))
        if chosen is not None or len(layers) == 1:
            yield from layers[next(iter(layers)) if chosen is None else chosen]()
            return
        for name, read in layers.items():
            try:
                yield from (replace(feature, label=f"{feature.label} of layer {name!r}") for feature in read())
            except InputError as error:
                raise InputError(f"layer {name!r}: {error}") from None
        if layers:
            setting = "regions_layer" if self.only_columns is None else "source_layer"
            self.note(f"{self.path} has the layers {', '.join(layers)}, which are merged. `{setting}` picks one.")

    def _layers(self) -> Layers:
        path = self.path
        suffix = path.suffix.lower()
        size = path.stat().st_size
        if not size:
            raise InputError("it is empty. Add at least one point or polygon.")
        _require_small(size)
        if suffix == ".zip":
            return self._zipped()
        is_streamed = self.only_columns is not None and size > STREAMED_FROM_BYTES
        if is_streamed and suffix in _PARQUET_SUFFIXES:
            return {path.stem: functools.partial(streamed_parquet, path, self.only_columns or ())}
        if suffix in _VECTOR_SUFFIXES or (is_streamed and suffix in _JSON_SUFFIXES):
            return self._vector_layers(str(path.resolve()))
        if suffix not in SUFFIXES:
            raise InputError(f"it is not a known kind of regions file. Give {FORMATS}.")
        layers = self._layers_in(path.name, path.read_bytes())
        if not layers:
            is_json = suffix in _JSON_SUFFIXES
            raise InputError("it is JSON but not GeoJSON. Export it as that." if is_json else f"it {_NO_PLACES}")
        return layers

    def _layers_in(self, file_name: str, data: bytes) -> Layers:
        """Those of GeoJSON, GeoParquet, a text table or a workbook. There are none if it names no places."""
        name = PurePosixPath(file_name)
        if name.suffix.lower() in _SHEET_SUFFIXES:
            return self._sheets(data)
        if name.suffix.lower() in _PARQUET_SUFFIXES:
            frame = _with_geopandas(lambda geopandas: geopandas.read_parquet(io.BytesIO(data)))
            return {name.stem: lambda: from_frame(frame)}
        if name.suffix.lower() in _JSON_SUFFIXES:
            document = json.loads(self._text(file_name, data))
            is_geojson = isinstance(document, dict) and not _GEOJSON_MEMBERS.isdisjoint(document)
            return {name.stem: lambda: _geojson(document)} if is_geojson else {}
        if self.max_rows:
            lines_with_a_digit = re.finditer(rb"\d[^\r\n]*", data)
            self._require_few(sum(1 for _ in itertools.islice(lines_with_a_digit, ROW_COUNT_SLACK * self.max_rows + 1)))
        table = Table.of_text(self._text(file_name, data))
        return {name.stem: table.features} if table else {}

    def _text(self, file_name: str, data: bytes) -> str:
        import chardet

        encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
        if not encoding.lower().startswith(("ascii", "utf-8")):
            self.note(f"{file_name} is read as {encoding}. If its names look wrong, save it as UTF-8.")
        return data.decode(encoding, "replace")

    def _sheets(self, data: bytes) -> Layers:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        if zipfile.is_zipfile(io.BytesIO(data)):
            _require_small_unpacked(zipfile.ZipFile(io.BytesIO(data)))
        layers: Layers = {}
        try:
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
            for name in (own.name for own in workbook.sheets_metadata if own.visible == SheetVisibleEnum.Visible):
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                self._require_few(sheet.height)
                if table := Table.of_sheet(sheet.to_python(skip_empty_area=False)):
                    layers[name] = table.features
                elif sheet.height and len(workbook.sheet_names) > 1:
                    self.note(f"The sheet {name!r} is left out, because it has no header with longitude and latitude.")
        except CalamineError as error:
            raise InputError(f"it is no workbook that can be read ({error}). Save it again, or as CSV.") from None
        return layers

    def _require_few(self, rows: int) -> None:
        if self.max_rows and rows > ROW_COUNT_SLACK * self.max_rows:
            raise InputError(
                f"it has over {ROW_COUNT_SLACK * self.max_rows:,} rows, and a build takes at most {self.max_rows:,} "
                "sites. Split it, or give `sites=N` to draw fewer from it."
            )

    def _zipped(self) -> Layers:
        """Beside shapes, a table is more often their attributes than more places, and plain text a note."""
        kinds = (*_VECTOR_SUFFIXES, *_JSON_SUFFIXES, *_PARQUET_SUFFIXES), (".csv", ".tsv", *_SHEET_SUFFIXES), (".txt",)
        layers: Layers = {}
        with zipfile.ZipFile(self.path) as archive:
            _require_small_unpacked(archive)
            # macOS adds a hidden file for each.
            members = sorted(name for name in archive.namelist() if not PurePosixPath(name).name.startswith("._"))
            for suffixes in kinds:
                is_wanted = not layers
                for member in (member for member in members if member.lower().endswith(suffixes)):
                    own = self._member(archive, member) if is_wanted else {}
                    layers |= {f"{member}/{name}" if name in layers else name: read for name, read in own.items()}
                    if not own and not member.lower().endswith((".txt", ".json")):
                        self.note(f"{member} in {self.path} is left out. If it holds places, give it on its own.")
        return layers

    def _vector_layers(self, source: str) -> Layers:
        def read(layer: str) -> Iterator[RawFeature]:
            if self.only_columns is not None:
                return streamed_layer(source, layer, self.only_columns)
            return from_frame(_with_geopandas(lambda geopandas: geopandas.read_file(source, layer=layer)))

        # A table without shapes has no type of geometry.
        names = _with_geopandas(lambda geopandas: geopandas.list_layers(source)).dropna()["name"]
        return {name: functools.partial(read, name) for name in names}

    def _member(self, archive: zipfile.ZipFile, member: str) -> Layers:
        if member.lower().endswith(_VECTOR_SUFFIXES):
            return self._vector_layers(f"/vsizip/{{{self.path.resolve()}}}/{member}")
        data = _unpacked(archive, member)
        return self._layers_in(member, data) if data.strip() else {}


def from_frame(frame: Any) -> Iterator[RawFeature]:
    """The features of a GeoDataFrame."""
    table = frame.drop(columns=frame.select_dtypes("geometry").columns)
    rows = table.to_dict("records") if len(table.columns) else [{}] * len(frame)
    crs = frame.crs
    for number, (geometry, row) in enumerate(zip(frame.geometry, rows, strict=True), 1):
        yield RawFeature(f"feature {number}", geometry, row, crs)


def _require_small(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"it holds over {MAX_FILE_GB} GB. Simplify its shapes, or split it.")


def _require_small_unpacked(archive: zipfile.ZipFile) -> None:
    _require_small(sum(member.file_size for member in archive.infolist()))


def _unpacked(archive: zipfile.ZipFile, member: str) -> bytes:
    try:
        return archive.read(member)
    except Exception as error:
        raise InputError(f"{member} cannot be unpacked ({error}). Unpack it yourself, and give that file.") from None


def _geojson(document: dict[str, Any]) -> Iterator[RawFeature]:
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
        raise InputError(f"{label} is not valid GeoJSON ({error}). Correct or remove it.") from None


def _with_geopandas(use: Callable[[Any], Any]) -> Any:
    import geopandas

    try:
        return use(geopandas)
    except Exception as error:
        raise InputError(f"it cannot be read: {error} Export it again as {FORMATS}.") from None
