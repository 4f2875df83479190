"""A user's polygons, lines and points as a layer. The file is read once, and each site is sent its own shapes."""

import itertools
import math
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pyproj
import rasterio.features
import shapely
from rasterio.errors import ShapeSkipWarning

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.grid import LONLAT, Grid, transformer
from sen12builder.imaging.colours import class_colour
from sen12builder.sites.raw import RawFeature
from sen12builder.sites.site import Site
from sen12builder.sites.streams import BATCH_FEATURES
from sen12builder.sources.layers.source import LayerTask
from sen12builder.store.added import MAX_CLASSES, AddedLayer, Held
from sen12builder.store.layers import Category
from sen12builder.store.writer import SiteWriter
from sen12builder.support import antimeridian, runtime
from sen12builder.support.quota import Quota
from sen12builder.support.wording import unknown

# A shape is cut this far from a site, because one that spans a continent cannot be projected.
CUT_AT_PX = 1000
# An edge that is straight in degrees bends in a site's system, but by under a metre within this length.
LONGEST_EDGE_DEGREES = 0.05
# A code such as 007 is a text.
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,14})(\.\d*)?([eE][-+]?\d{1,2})?")
# Among numbers, these stand for a missing one. Among texts, they are texts.
_NO_NUMBER = re.compile(r"na|n/a|nan|null|none|-+|#[a-z/0]+[!?]?", re.IGNORECASE)


@dataclass(frozen=True)
class SiteShapes:
    """Some shapes of one coordinate system, as WKB, with the value of each."""

    crs: str
    shapes: Array
    values: list[Any]


@dataclass(frozen=True)
class ShapesLayer:
    """Burns in a pixel whose centre a polygon holds, or that a line runs through. A later shape covers an earlier."""

    added: AddedLayer

    async def fill(self, writer: SiteWriter, task: LayerTask, quota: Quota) -> bool:
        """Ground under no shape is the background, or else no data."""
        image = await runtime.compute(self._burnt, task.part, writer.site.grid)
        await runtime.compute(writer.add_static, Held(self.added), image)
        return True

    def _burnt(self, parts: Sequence[SiteShapes], grid: Grid) -> Array:
        added = self.added
        codes = {kind.name: kind.value for kind in added.classes}

        def code(value: Any) -> Any:
            return codes.get(_text(value), _number(value))

        background = None if added.origin["background"] is None else code(added.origin["background"])
        image = np.full(grid.shape, added.layer.no_data if background is None else background, float)
        for part in parts:
            shapes = _projected(shapely.from_wkb(part.shapes), part.crs, grid.epsg)
            pairs = [pair for pair in zip(shapes, map(code, part.values), strict=True) if pair[1] is not None]
            if not pairs:
                continue
            # A ring with too few points covers nothing.
            with warnings.catch_warnings(action="ignore", category=ShapeSkipWarning):
                rasterio.features.rasterize(pairs, out=image, transform=grid.affine)
        return image.astype(added.dtype)


def read_shapes(
    features: Iterable[RawFeature], blank: AddedLayer, sites: Sequence[Site]
) -> tuple[ShapesLayer, dict[str, list[SiteShapes]]]:
    """The layer that a file gives, and the shapes of each site.

    `blank` has its name, origin and credit, and the classes whose codes must stay as they are.
    """
    values = _Values(blank.origin)
    by_site: dict[str, list[SiteShapes]] = defaultdict(list)
    finders: dict[str, _Finder] = {}
    for crs, batch in _batches(features):
        labelled = [(feature.geometry, value) for feature in batch if (value := values.of(feature)) is not None]
        if not labelled:
            continue
        if crs not in finders:
            finders[crs] = _Finder(sites, crs, blank.origin["file"])
        shapes = np.array([geometry for geometry, _ in labelled])
        for site, numbers, own in finders[crs].meeting(shapes):
            by_site[site.id].append(SiteShapes(crs, shapely.to_wkb(own), [labelled[number][1] for number in numbers]))
    return ShapesLayer(values.described(blank)), by_site


def _batches(features: Iterable[RawFeature]) -> Iterator[tuple[str, list[RawFeature]]]:
    with_shapes = (feature for feature in features if feature.geometry is not None)
    for crs, run in itertools.groupby(with_shapes, lambda feature: feature.crs):
        while batch := list(itertools.islice(run, BATCH_FEATURES)):
            yield str(crs or f"EPSG:{LONLAT}"), batch


class _Values:
    """What a column holds in the whole file, so that codes do not depend on which sites there are."""

    def __init__(self, origin: Mapping[str, Any]) -> None:
        self._file = origin["file"]
        self._column = origin["column"]
        self._columns_seen: set[str] = set()
        self._distinct: set[Any] = set()
        self._has_text = False
        self._has_fractions = False
        self._range = [math.inf, -math.inf]
        self._has_any = False
        self._background: str | None = origin["background"]

    def of(self, feature: RawFeature) -> Any:
        """A feature's number or text, or None if it has neither."""
        value = 1 if self._column is None else feature.properties.get(self._column)
        if value is None or value != value or not str(value).strip():
            self._columns_seen |= feature.properties.keys()
            return None
        value = value if isinstance(value, Real) else _text(value)
        self._has_any = True
        if value not in self._distinct:
            self._count(value)
        return value

    def described(self, blank: AddedLayer) -> AddedLayer:
        """Texts are numbered from 1 in their alphabetical order. Whole numbers are their own codes."""
        if not self._has_any:
            is_misspelt = self._columns_seen and self._column not in self._columns_seen
            fault = (
                unknown("column", self._column, sorted(self._columns_seen))
                if is_misspelt
                else "Give one that has some."
            )
            raise InputError(f"{self._file} has no shape with a value. {fault}")
        if self._background is not None:
            self._count_background(_text(self._background))
        if self._has_text or self._range[0] == math.inf:
            return self._of_texts(blank)
        return self._of_numbers(blank)

    def _of_texts(self, blank: AddedLayer) -> AddedLayer:
        """Those that `blank` has a class for keep its code."""
        codes = {kind.name: kind.value for kind in blank.classes if kind.value > 0}
        new = sorted(set(map(_text, self._distinct)) - codes.keys(), key=_alphabetical)
        codes |= dict(zip(new, itertools.count(max(codes.values(), default=0) + 1), strict=False))
        classes = tuple(Category(value, name, class_colour(value)) for name, value in codes.items())
        dtype = "uint8" if max(codes.values()) < 256 else "int32"
        return replace(blank, dtype=dtype, no_data=0, categorical=True, classes=classes)

    def _of_numbers(self, blank: AddedLayer) -> AddedLayer:
        least, most = self._range
        if self._has_fractions or max(-least, most) >= 2**53:
            return replace(blank, classes=())
        spelt = (number for number in map(_number, self._distinct) if number is not None)
        numbers = sorted(set(map(int, spelt))) if len(self._distinct) <= MAX_CLASSES else []
        if least >= 0 and most < 255:
            dtype = "uint8"
            no_data = 255
        else:
            dtype = "int32" if max(-least, most) < 2**31 else "int64"
            no_data = min(int(least), 0) - 1
        classes = tuple(Category(number, str(number), class_colour(number)) for number in numbers)
        return replace(blank, dtype=dtype, no_data=no_data, categorical=True, classes=classes)

    def _count_background(self, background: str) -> None:
        """One of the other kind would turn numbers into codes, or be a class named after a code that it lacks."""
        is_number = _number(background) is not None
        if self._has_text and is_number and background not in set(map(_text, self._distinct)):
            raise InputError(f"The column {self._column} holds texts. Give `background` a name too, such as other.")
        if self._column and not (self._has_text or is_number or _NO_NUMBER.fullmatch(background)):
            raise InputError(f"The column {self._column} holds numbers. Give `background` a number too.")
        self._count(background)

    def _count(self, value: Any) -> None:
        if (number := _number(value)) is None:
            self._has_text |= not _NO_NUMBER.fullmatch(str(value))
        else:
            self._has_fractions |= not float(number).is_integer()
            self._range = [min(self._range[0], number), max(self._range[1], number)]
        if len(self._distinct) <= MAX_CLASSES:
            self._distinct.add(value)
        if self._has_text and len(self._distinct) > MAX_CLASSES:
            raise InputError(
                f"The column {self._column} has over {MAX_CLASSES:,} different texts. Give one of classes."
            )


class _Finder:
    """Finds the sites under shapes of one coordinate system."""

    def __init__(self, sites: Sequence[Site], crs: str, file: str) -> None:
        self._file = file
        try:
            self._is_geographic = pyproj.CRS(crs).is_geographic
        except pyproj.exceptions.CRSError:
            raise InputError(f"{file} has a coordinate system that is not known. Save it with another.") from None
        self._sites = sites
        numbers, boxes, cuts = [], [], []
        for number, site in enumerate(sites):
            near, far = (self._bounds(site.grid.padded(margin), crs) for margin in (2, CUT_AT_PX))
            # The same ground may be a turn of the globe further east or west.
            for turn in antimeridian.TURNS if self._is_geographic else (0,):
                if np.isfinite(far).all():
                    moved = np.array([turn, 0, turn, 0])
                    numbers.append(number)
                    boxes.append(shapely.box(*(near + moved)))
                    cuts.append(far + moved)
        self._site_of_box = np.array(numbers, int)
        self._cuts = np.reshape(cuts, (-1, 4))
        self._tree = shapely.STRtree(boxes)

    def meeting(self, shapes: Array) -> Iterator[tuple[Site, Array, Array]]:
        """Each site with the numbers of the shapes that may touch it, in order, and those shapes as far as near."""
        if self._is_geographic:
            shapes = self._unbroken(shapes)
        numbers, boxes = self._tree.query(shapes)
        near, cuts = shapes[numbers], self._cuts[boxes]
        bounds = shapely.bounds(near)
        far = (bounds[:, :2] < cuts[:, :2]).any(1) | (bounds[:, 2:] > cuts[:, 2:]).any(1)
        for pair in np.flatnonzero(far):
            near[pair] = _cut(near[pair], cuts[pair])
        if self._is_geographic:
            near = shapely.segmentize(near, LONGEST_EDGE_DEGREES)
        sites = self._site_of_box[boxes]
        order = np.lexsort((numbers, sites))
        order = order[~shapely.is_empty(near[order])]
        for run in np.split(order, np.flatnonzero(np.diff(sites[order])) + 1) if len(order) else ():
            yield self._sites[sites[run[0]]], numbers[run], near[run]

    def _bounds(self, grid: Grid, crs: str) -> Array:
        outline = shapely.get_coordinates(_projected(shapely.Polygon(grid.outline(grid.epsg)), grid.epsg, crs))
        if self._is_geographic:
            outline[:, 0] = antimeridian.unwrapped(outline[:, 0])
        return np.concatenate([outline.min(0), outline.max(0)])

    def _unbroken(self, shapes: Array) -> Array:
        west, south, east, north = shapely.bounds(shapes).T
        if (np.fmax(abs(south), abs(north)) > 90).any() or (np.fmax(abs(west), abs(east)) > 360).any():
            raise InputError(
                f"{self._file} has coordinates that are no degrees. Save it with its coordinate system, which a table "
                "gives in a column epsg."
            )
        for number in np.flatnonzero(east - west > 180):
            shapes[number] = antimeridian.unbroken_shape(shapes[number])
        return shapes


def _cut(shape: Any, box: Array) -> Any:
    """Clipping is far faster than an intersection, but may fail on a ring that crosses itself."""
    try:
        return shapely.clip_by_rect(shape, *box)
    except shapely.errors.GEOSException:
        return shapely.clip_by_rect(shapely.make_valid(shape, method="structure"), *box)


def _projected(shapes: Any, source: str | int, target: str | int) -> Any:
    return shapely.transform(shapes, transformer(source, target).transform, interleaved=False)


def _text(value: Any) -> str:
    """2 and 2.0 are the same class, and so are a text and the same with spaces around it."""
    is_whole = isinstance(value, Real) and float(value).is_integer()
    return str(int(float(value))) if is_whole else unicodedata.normalize("NFC", str(value).strip())


def _number(value: Any) -> Any:
    """The number that a value is or spells, or None."""
    if isinstance(value, Real):
        return value
    return float(value) if _NUMBER.fullmatch(value.strip()) else None


def _alphabetical(text: str) -> tuple[str, str]:
    """Whatever its case and accents."""
    letters = (letter for letter in unicodedata.normalize("NFD", text.casefold()) if not unicodedata.combining(letter))
    return "".join(letters), text
