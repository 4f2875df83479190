"""Finds the columns of a table that say where each row is."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sen12builder.errors import InputError
from sen12builder.sites.coordinates import AXES, HEMISPHERES, Axis

# Of several plain names for one axis, the first in this order counts.
_GEOGRAPHIC: dict[str, Axis] = {
    **dict.fromkeys(("longitude", "lon", "long", "lng", "longitud", "longitudine", "langengrad"), "lon"),
    **dict.fromkeys(("latitude", "lat", "latitud", "latitudine", "breitengrad"), "lat"),
}
_PLANAR: dict[str, Axis] = {"x": "lon", "y": "lat", "easting": "lon", "northing": "lat"}
_AXIS_WORDS = _GEOGRAPHIC | _PLANAR
_UNITS = {"deg", "degree", "degrees", "dd", "dec", "decimal", "wgs", "84", "epsg", "4326", "in", "d"}
_MINUTES = {"min", "mins", "minute", "minutes"}
_SECONDS = {"sec", "secs", "second", "seconds"}
_PACKED = {"dm", "dms", "ddm", "ddmm", "dddmm", "ddmmss", "dddmmss", "mm", "ss"}
_HEMISPHERE = {"ns", "sn", "ew", "we", "hem", "hemi", "hemisphere"}
_DIRECTION = {"dir", "direction", "ref", "cardinal", "sign"}
# With any other word, an x or a y is as likely a place in an image or a plot.
_POSITION = {"point", "coord", "coords", "coordinate", "centroid", "center", "centre", "site", "gps", "utm", "m"}
_NO_POSITION = {"max", "maximum", "minimum", "error", "err", "uncertainty", "accuracy", "offset", "std", "res", "size"}
_SHAPES = {"wkt", "geometry", "geom", "geo", "shape"}
_CRS = {"epsg", "epsg code", "srid", "crs"}
_GLUED = re.compile(
    r"(.*?)(longitude|latitude)(.*)|(dec|site|gps)(long?|lat)|(long?|lat)(dd|deg|min|sec)|([xy])(coord)"
)


@dataclass(frozen=True)
class Coordinate:
    """The columns of one coordinate. `sign` is that of the hemisphere that its name states."""

    column: int
    sign: int = 1
    minutes: int | None = None
    seconds: int | None = None
    has_packed_minutes: bool = False


@dataclass(frozen=True)
class Columns:
    """Where a row has its place: in two `coordinates`, or else as a `shape` in WKT.

    `hemispheres` may hold words such as N or west. `loose_minutes` are minutes of an axis that they do not name.
    """

    coordinates: Mapping[Axis, Coordinate] = field(default_factory=dict)
    is_planar: bool = False
    shape: int | None = None
    crs: int | None = None
    hemispheres: Sequence[int] = ()
    loose_minutes: Sequence[int] = ()


@dataclass(frozen=True)
class _Name:
    """A column's name, taken apart. `remark` are its words in brackets, and `words` all others."""

    column: int
    text: str
    words: tuple[str, ...]
    remark: tuple[str, ...]

    @property
    def axis_word(self) -> str | None:
        return next((word for word in _AXIS_WORDS if word in self.words), None)

    @property
    def subject(self) -> frozenset[str]:
        """What it is a coordinate of, such as `site`. The two columns of a pair have the same."""
        known = {*_AXIS_WORDS, *_UNITS, *_MINUTES, *_SECONDS, *_PACKED, *_HEMISPHERE, *_DIRECTION, *HEMISPHERES}
        return frozenset(self.words) - known

    def has(self, words: set[str]) -> bool:
        return not words.isdisjoint((*self.words, *self.remark))

    @property
    def is_a_part(self) -> bool:
        """Whether it holds only the minutes, seconds or hemisphere of a coordinate."""
        is_minutes_alone = self.has(_MINUTES | _SECONDS) and not self.has(_UNITS)
        return is_minutes_alone or not (_HEMISPHERE | _DIRECTION).isdisjoint(self.words)


def find_columns(header: Sequence[str]) -> Columns | None:
    """Those of a table with this header, or None if it names no place."""
    names = [_parsed(column, text) for column, text in enumerate(header)]
    crs = next((name.column for name in names if " ".join(name.words) in _CRS), None)
    pair = _pair(names, _GEOGRAPHIC) or _pair(names, _PLANAR)
    if pair is None:
        shapes = [name for name in names if name.has(_SHAPES) and set(name.words) <= {*_SHAPES, "the"}]
        shapes += [name for name in names if "wkt" in name.words]
        return Columns(shape=shapes[0].column, crs=crs) if shapes else None
    return Columns(
        {axis: _coordinate(axis, pair[axis], names) for axis in AXES},
        is_planar=pair["lon"].axis_word in _PLANAR,
        crs=crs,
        hemispheres=[name.column for name in names if _may_hold_hemispheres(name, pair)],
        loose_minutes=[name.column for name in names if name.has(_MINUTES) and not name.axis_word and not name.subject],
    )


def _parsed(column: int, text: str) -> _Name:
    remarks = re.compile(r"[(\[].*?[)\]]")
    return _Name(column, text, _words(remarks.sub(" ", text)), _words(" ".join(remarks.findall(text))))


def _words(text: str) -> tuple[str, ...]:
    """Lower case and without accents, from any of `SiteLat`, `SITE_LAT` and `sitelat`."""
    spaced = re.sub(r"[°º]", " deg ", text).replace("(')", " min ")
    latin = unicodedata.normalize("NFKD", spaced).encode("ascii", "ignore").decode()
    words: list[str] = []
    for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", latin):
        glued = _GLUED.fullmatch(word.lower())
        words += filter(None, glued.groups()) if glued else [word.lower()]
    return tuple(words)


def _pair(names: Sequence[_Name], axis_words: Mapping[str, Axis]) -> dict[Axis, _Name] | None:
    """The two columns of one subject. Those without any subject go before all others."""
    by_subject: dict[frozenset[str], dict[Axis, _Name]] = defaultdict(dict)
    for word, axis in axis_words.items():
        own = [name for name in names if name.axis_word == word and _may_be_a_coordinate(name)]
        # Whole degrees and packed minutes come last, so that a column of decimals beside them is taken.
        for name in sorted(own, key=lambda name: (name.has(_PACKED), len(name.words))):
            by_subject[name.subject].setdefault(axis, name)
    pairs = {subject: pair for subject, pair in by_subject.items() if len(pair) == len(AXES)}
    if frozenset() in pairs:
        return pairs[frozenset()]
    if len(pairs) > 1:
        choices = ", or ".join(f"{pair['lon'].text} and {pair['lat'].text}" for pair in pairs.values())
        raise InputError(f"its header names several places: {choices}. Call the two that you mean 'lon' and 'lat'.")
    return next(iter(pairs.values()), None)


def _may_be_a_coordinate(name: _Name) -> bool:
    if name.is_a_part or not name.subject.isdisjoint(_NO_POSITION):
        return False
    return name.axis_word not in ("x", "y") or name.subject <= _POSITION


def _coordinate(axis: Axis, name: _Name, names: Sequence[_Name]) -> Coordinate:
    of_axis = [other for other in names if _AXIS_WORDS.get(other.axis_word or "") == axis]
    parts = [other for other in of_axis if other.is_a_part and other.subject <= name.subject]
    # Beside a maximum, "min" is a minimum.
    has_maximum = any("max" in other.words for other in of_axis)
    stated = [HEMISPHERES[word] for word in (*name.words, *name.remark) if word in HEMISPHERES]
    signs = {sign for its_axis, sign in stated if its_axis == axis}
    return Coordinate(
        name.column,
        sign=-1 if signs == {-1} else 1,
        minutes=None if has_maximum else next((part.column for part in parts if part.has(_MINUTES)), None),
        seconds=next((part.column for part in parts if part.has(_SECONDS)), None),
        has_packed_minutes=name.has(_PACKED | _MINUTES),
    )


def _may_hold_hemispheres(name: _Name, pair: Mapping[Axis, _Name]) -> bool:
    """By its name or its position, because a slope's aspect and a wind's direction hold the same letters."""
    if name in pair.values() or not name.subject <= pair["lon"].subject:
        return False
    follows_a_coordinate = any(name.column == coordinate.column + 1 for coordinate in pair.values())
    is_vague = name.axis_word is None and set(name.words) <= _DIRECTION
    return follows_a_coordinate if is_vague else True
