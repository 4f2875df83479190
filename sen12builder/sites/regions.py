"""Turns regions, in whatever form users have them, into checked features in degrees."""

import json
import math
import os
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import shapely

from sen12builder.bands import PIXEL_METRES
from sen12builder.errors import InputError
from sen12builder.grid import LONLAT, Grid
from sen12builder.recipe import checked_size
from sen12builder.sites.files import RegionsFile, from_frame
from sen12builder.sites.mgrs import NORTHERN_LIMIT, SOUTHERN_LIMIT, is_utm
from sen12builder.sites.raw import RawFeature
from sen12builder.sites.site import PLACE_KEYS, SPLIT_NAMES, square
from sen12builder.support import antimeridian
from sen12builder.support.bundled import bundled
from sen12builder.support.settings import expanded
from sen12builder.support.wording import unknown


class GeoTable(Protocol):
    """A GeoDataFrame, as far as a type checker needs to know."""

    @property
    def geometry(self) -> Any:
        """Its shapes."""

    @property
    def columns(self) -> Any:
        """The names of its columns."""


RegionsLike: TypeAlias = str | os.PathLike[str] | GeoTable
"""A file's path, `"world"`, or a GeoDataFrame."""

_SPLIT_SYNONYMS = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}
# A zone's coordinates in metres, with 100 km to spare.
_MIN_UTM_METRES = -100_000
_MAX_EASTING = 1_100_000
_MAX_NORTHING = 10_100_000
# A coordinate beyond this is in metres or feet, and no slip in degrees.
_SURELY_PROJECTED = 1000
# A projected outline is cut into this many segments, so that it can bend in degrees.
_OUTLINE_SEGMENTS = 512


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
    if not isinstance(regions, str | os.PathLike):
        return False
    return os.fspath(regions) in ("world", "world.geojson") and not Path(regions).is_file()


def read_regions(
    regions: RegionsLike,
    *,
    layer: str | None = None,
    max_rows: int | None = None,
    note: Callable[[str], None] = lambda _: None,
) -> list[Feature]:
    """The features of a GeoDataFrame, or of a `RegionsFile` or one `layer` of it."""
    if isinstance(regions, str | os.PathLike):
        path = bundled("regions") / "world.geojson" if means_bundled_world(regions) else expanded(regions)
        origin = str(path)
        raw = RegionsFile(path, max_rows, note).features(layer)
    elif hasattr(regions, "geometry") and hasattr(regions, "columns"):
        if layer is not None:
            raise InputError("A GeoDataFrame has no layers. Leave `regions_layer` out.")
        origin = "The GeoDataFrame"
        raw = list(from_frame(regions))
    else:
        raise InputError(f"Regions must be a file's path or a GeoDataFrame, not a {type(regions).__name__}.")
    if not raw:
        raise InputError(f"{origin} holds no features. Add at least one point or polygon.")
    transformers: dict[Any, Any] = {}
    features = [_feature(feature, origin, transformers) for feature in raw]
    pairs = zip(raw, features, strict=True)
    if any(own.grid and _is_point_at(given, own.grid.left, own.grid.top) for given, own in pairs):
        note("With an epsg and a size, x and y are a site's top left corner. To centre it there, rename the size.")
    return features


def _feature(raw: RawFeature, origin: str, transformers: dict[Any, Any]) -> Feature:
    properties = {str(key): plain for key, value in raw.properties.items() if (plain := _plain(value)) is not None}
    # Reversed, so that the first wins among keys that differ only in case.
    keys = {key.strip().lower(): key for key in reversed(properties)}
    name = _text(properties.pop(keys["name"])) if "name" in keys else ""
    try:
        split = _split(_text(properties.pop(keys["split"]))) if "split" in keys else ""
        if all(key in keys for key in PLACE_KEYS):
            place_keys = [keys[key] for key in PLACE_KEYS]
            if grid := _stated_grid(tuple(properties[key] for key in place_keys), raw):
                others = {key: value for key, value in properties.items() if key not in place_keys}
                return Feature(name, split, others, points=[], grid=grid)
        if raw.geometry is None or raw.geometry.is_empty:
            raise InputError("Its geometry is empty. Draw it, or remove the feature.")
        geometry = raw.geometry if raw.crs is None else _unprojected(raw.geometry, raw.crs, transformers)
        points, shape = _points_and_shape(geometry, states_crs=raw.crs is not None)
        return Feature(name, split, properties, points, shape)
    except InputError as error:
        label = f"{raw.label} ({name})" if name else raw.label
        raise InputError(f"{origin}, {label}: {error}") from None


def _plain(value: Any) -> str | int | float | None:
    """A property as a number or a text, the same from every format, or None where it is blank."""
    if isinstance(value, date):
        is_nat = value != value
        return None if is_nat else value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, time | timedelta):
        return None if value != value else str(value)
    if isinstance(value, list | tuple | dict | np.ndarray):
        nested = value.tolist() if isinstance(value, np.ndarray) else value
        return json.dumps(nested, ensure_ascii=False, default=str)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if isinstance(value, str | int) and value != "" else None


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    without_surrogates = str(value).encode(errors="replace").decode()
    return unicodedata.normalize("NFC", without_surrogates).strip()


def _split(word: str) -> str:
    split = _SPLIT_SYNONYMS.get(word.lower(), word.lower())
    if split and split not in SPLIT_NAMES:
        raise InputError(unknown("split", word, SPLIT_NAMES))
    return split


def _stated_grid(place: tuple[Any, ...], raw: RawFeature) -> Grid | None:
    """None if x and y are only where a point is, and its `size` is that of something else."""
    try:
        return _grid(place)
    except InputError:
        _, x, y, _ = place
        if _is_point_at(raw, x, y) and max(abs(x), abs(y)) > _SURELY_PROJECTED:
            return None
        raise


def _is_point_at(raw: RawFeature, x: Any, y: Any) -> bool:
    return isinstance(raw.geometry, shapely.Point) and (raw.geometry.x, raw.geometry.y) == (x, y)


def _grid(place: tuple[Any, ...]) -> Grid:
    """The grid that the values of the `PLACE_KEYS` describe."""
    try:
        numbers = [float(str(value).upper().removeprefix("EPSG:")) for value in place]
    except ValueError:
        raise InputError(f"Its epsg, x, y and size are {place}, not all numbers. Correct or remove them.") from None
    epsg, x, y, size = numbers
    all_whole = all(number.is_integer() for number in numbers)
    on_pixel_grid = x % PIXEL_METRES == 0 and y % PIXEL_METRES == 0
    in_zone = _MIN_UTM_METRES < x < _MAX_EASTING and _MIN_UTM_METRES < y < _MAX_NORTHING
    if not (all_whole and on_pixel_grid and in_zone and is_utm(int(epsg))):
        raise InputError(
            "Its epsg must be a WGS 84 UTM zone, and its x and y the top left corner there, in multiples "
            "of 10 m. Correct them, or remove them to use the geometry."
        )
    return square(int(epsg), int(x), int(y), checked_size(int(size)))


def _check_degrees(bounds: antimeridian.Box, *, states_crs: bool) -> None:
    west, south, east, north = bounds
    if not (west >= -360 and east <= 360 and south >= -90 and north <= 90):
        if not states_crs and max(map(abs, bounds)) > _SURELY_PROJECTED:
            advice = "They look projected: save the file with its CRS, or give a table a column 'epsg'."
        else:
            advice = "Give longitude, then latitude."
        raise InputError(
            f"Its coordinates reach ({west:g}, {south:g}) to ({east:g}, {north:g}), which are not degrees. {advice}"
        )
    if south > NORTHERN_LIMIT or north < SOUTHERN_LIMIT:
        raise InputError("It lies beyond Sentinel-2's tiles, which span 80 S to 84 N. Remove it.")


def _points_and_shape(geometry: Any, *, states_crs: bool) -> tuple[list[tuple[float, float]], Any]:
    """A geometry's points, and its lines and polygons as one shape, or None if it has neither."""
    bounds = geometry.bounds
    _check_degrees(bounds, states_crs=states_crs)
    if geometry.geom_type == "Point":
        lon, lat, _, _ = bounds
        return [(lon, lat)], None
    parts = [geometry]
    while any(hasattr(part, "geoms") for part in parts):
        parts = [part for part in shapely.get_parts(parts) if not part.is_empty]
    points = [(part.x, part.y) for part in parts if part.geom_type == "Point"]
    shapes = [piece for part in parts if part.geom_type != "Point" for piece in _cut_at_antimeridian(part)]
    shape = shapely.union_all(shapes) if shapes else None
    return points, shape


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
        geometry = shapely.segmentize(geometry, geometry.length / _OUTLINE_SEGMENTS)
    return shapely.transform(geometry, transformer.transform, interleaved=False)


def _cut_at_antimeridian(part: Any) -> list[Any]:
    """A line or polygon as valid pieces with longitudes from -180 to 180."""
    whole = antimeridian.unbroken_shape(part)
    west, _, east, _ = whole.bounds
    if west >= -180 and east <= 180:
        return [whole]
    return antimeridian.cut_shape(whole)
