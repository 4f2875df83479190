"""Turns regions, in whatever form users have them, into checked features in degrees."""

import json
import math
import unicodedata
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import shapely

from sen12builder.bands import PIXEL_METRES
from sen12builder.errors import InputError
from sen12builder.grid import LONLAT, Grid
from sen12builder.recipe import checked_size
from sen12builder.sites.files import RawFeature, from_frame, read_features
from sen12builder.sites.mgrs import NORTHERN_LIMIT, SOUTHERN_LIMIT, is_utm
from sen12builder.sites.site import NO_SPLIT, SPLITS, square
from sen12builder.support import antimeridian
from sen12builder.support.bundled import bundled
from sen12builder.support.settings import expanded
from sen12builder.support.wording import unknown

RegionsLike: TypeAlias = Any
"""A file's path, `"world"`, or a GeoDataFrame."""

_PLACE_KEYS = ("epsg", "x", "y", "size")
_SPLIT_WORDS = {split: split for split in (*SPLITS, NO_SPLIT)} | {
    "training": "train", "validation": "val", "valid": "val", "testing": "test",
}  # fmt: skip


@dataclass(frozen=True)
class Feature:
    """A region. `points` become centred sites and `shape` is covered, unless `grid` fixes the site."""

    name: str
    split: str
    properties: dict[str, Any]
    points: list[tuple[float, float]]
    shape: Any = None
    grid: Grid | None = None


def means_bundled_world(regions: RegionsLike) -> bool:
    """Whether `regions` asks for the `world.geojson` that ships with the package."""
    named = isinstance(regions, str | Path) and str(regions) in ("world", "world.geojson")
    return named and not Path(regions).is_file()


def read_regions(regions: RegionsLike) -> list[Feature]:
    """The features of a regions file or a GeoDataFrame."""
    if isinstance(regions, str | Path):
        path = bundled("regions") / "world.geojson" if means_bundled_world(regions) else expanded(regions)
        origin, raw = str(path), read_features(path)
    elif hasattr(regions, "geometry") and hasattr(regions, "columns"):
        origin, raw = "The GeoDataFrame", list(from_frame(regions))
    else:
        raise InputError(f"Regions must be a file's path or a GeoDataFrame, not a {type(regions).__name__}.")
    if not raw:
        raise InputError(f"{origin} holds no features. Add at least one point or polygon.")
    transformers: dict[Any, Any] = {}
    return [_feature(feature, origin, transformers) for feature in raw]


def _feature(raw: RawFeature, origin: str, transformers: dict[Any, Any]) -> Feature:
    properties = {str(key): plain for key, value in raw.properties.items() if (plain := _plain(value)) is not None}
    keys = {key.strip().lower(): key for key in reversed(properties)}
    name = _text(properties.pop(keys["name"])) if "name" in keys else ""
    try:
        split = _split(_text(properties.pop(keys["split"]))) if "split" in keys else ""
        if all(key in keys for key in _PLACE_KEYS):
            return Feature(name, split, properties, [], grid=_grid(*(properties.pop(keys[k]) for k in _PLACE_KEYS)))
        if raw.geometry is None or raw.geometry.is_empty:
            raise InputError("Its geometry is empty. Draw it, or remove the feature.")
        return Feature(name, split, properties, *_in_degrees(raw.geometry, raw.crs, transformers))
    except InputError as error:
        raise InputError(f"{origin}, {raw.label}{f' ({name})' if name else ''}: {error}") from None


def _plain(value: Any) -> str | int | float | None:
    """A property as a number or a text, the same from every format, or None where it is blank."""
    if isinstance(value, date):
        return None if value != value else value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, list | tuple | dict | np.ndarray):
        return json.dumps(value.tolist() if isinstance(value, np.ndarray) else value, ensure_ascii=False, default=str)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if isinstance(value, str | int) and value != "" else None


def _text(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    text = str(int(value) if whole else value).encode(errors="replace").decode()
    return unicodedata.normalize("NFC", text).strip()


def _split(word: str) -> str:
    if word and word.lower() not in _SPLIT_WORDS:
        raise InputError(unknown("split", word, (*SPLITS, NO_SPLIT)))
    return _SPLIT_WORDS.get(word.lower(), "")


def _grid(*values: Any) -> Grid:
    try:
        epsg, x, y, size = numbers = [float(str(value).upper().removeprefix("EPSG:")) for value in values]
    except ValueError:
        raise InputError(f"Its epsg, x, y and size are {values}, not all numbers. Correct or remove them.") from None
    on_grid = all(number.is_integer() for number in numbers) and not x % PIXEL_METRES and not y % PIXEL_METRES
    if not on_grid or not is_utm(int(epsg)) or not (-1e5 < x < 1.1e6 and -1e5 < y < 1.01e7):
        raise InputError(
            "Its epsg must be a WGS 84 UTM zone, and its x and y the top left corner there, in multiples "
            "of 10 m. Correct them, or remove them to use the geometry."
        )
    return square(int(epsg), int(x), int(y), checked_size(int(size)))


def _in_degrees(geometry: Any, crs: Any, transformers: dict[Any, Any]) -> tuple[list[tuple[float, float]], Any]:
    if crs is not None:
        geometry = _unprojected(geometry, crs, transformers)
    west, south, east, north = geometry.bounds
    if not (west >= -360 and east <= 360 and south >= -90 and north <= 90):
        projected = crs is None and max(map(abs, geometry.bounds)) > 1000
        raise InputError(
            f"Its coordinates reach ({west:g}, {south:g}) to ({east:g}, {north:g}), which are not degrees. "
            + ("They look projected: save the file with its CRS." if projected else "Give longitude, then latitude.")
        )
    if south > NORTHERN_LIMIT or north < SOUTHERN_LIMIT:
        raise InputError("It lies beyond Sentinel-2's tiles, which span 80 S to 84 N. Remove it.")
    if geometry.geom_type == "Point":
        return [(west, south)], None
    parts = [geometry]
    while any(hasattr(part, "geoms") for part in parts):
        parts = [part for part in shapely.get_parts(parts) if not part.is_empty]
    points = [(part.x, part.y) for part in parts if part.geom_type == "Point"]
    shapes = [piece for part in parts if part.geom_type != "Point" for piece in _cut_at_antimeridian(part)]
    return points, shapely.union_all(shapes) if shapes else None


def _unprojected(geometry: Any, crs: Any, transformers: dict[Any, Any]) -> Any:
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    # The features of a file share one CRS object, and hashing it would spell it out each time.
    if id(crs) not in transformers:
        try:
            transformers[id(crs)] = Transformer.from_crs(crs, LONLAT, always_xy=True)
        except ProjError:
            raise InputError(f"Its CRS, {crs}, is not known. Save the file in EPSG:4326.") from None
    transformer = transformers[id(crs)]
    if not transformer.source_crs.is_geographic and geometry.length:
        geometry = shapely.segmentize(geometry, geometry.length / 512)
    return shapely.transform(geometry, transformer.transform, interleaved=False)


def _cut_at_antimeridian(part: Any) -> list[Any]:
    """A line or polygon as valid pieces with longitudes from -180 to 180."""
    whole = _unbroken(part)
    west, _, east, _ = whole.bounds
    if west >= -180 and east <= 180:
        return [whole]
    return antimeridian.cut_shape(whole)


def _unbroken(part: Any) -> Any:
    if part.geom_type != "Polygon":
        return shapely.make_valid(shapely.LineString(antimeridian.unbroken(shapely.get_coordinates(part))))
    shell, *holes = (antimeridian.unbroken(shapely.get_coordinates(ring)) for ring in shapely.get_rings(part))
    middle = (shell[:, 0].min() + shell[:, 0].max()) / 2
    for hole in holes:
        hole[:, 0] += antimeridian.turn_towards(hole[0, 0], middle)
    return shapely.make_valid(shapely.Polygon(shell, holes), method="structure")
