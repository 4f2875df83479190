"""Takes the names of a table's columns apart, to find those that say where each row is."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sen12builder.errors import InputError
from sen12builder.sites.coordinates import AXES, HEMISPHERES, Axis

# Of several plain names for one axis, the first in this order counts.
GEOGRAPHIC: dict[str, Axis] = {
    **dict.fromkeys(("longitude", "lon", "long", "lng", "longitud", "longitudine", "langengrad"), "lon"),
    **dict.fromkeys(("latitude", "lat", "latitud", "latitudine", "breitengrad"), "lat"),
}
PLANAR: dict[str, Axis] = {"x": "lon", "y": "lat", "easting": "lon", "northing": "lat"}
_UTM_AXES = {"e": "easting", "n": "northing"}
DEGREES = {"deg", "degree", "degrees", "d"}
MINUTES = {"min", "mins", "minute", "minutes"}
SECONDS = {"sec", "secs", "second", "seconds"}
PACKED = {"dm", "dms", "ddm", "ddmm", "dddmm", "ddmmss", "dddmmss", "mm", "ss"}
_AXIS_WORDS = GEOGRAPHIC | PLANAR
_DECIMAL = {"dd", "dec", "decimal"}
_RADIANS = {"rad", "radian", "radians"}
_UNITS = {*DEGREES, *PACKED, *_DECIMAL, "wgs", "84", "epsg", "4326", "in"}
# With any other word, an x or a y is as likely a place in an image or a plot.
_POSITION = {"point", "coord", "coords", "coordinate", "centroid", "center", "centre", "site", "gps", "utm", "m"}
_NO_POSITION = {"max", "maximum", "minimum", "error", "err", "uncertainty", "accuracy", "offset", "std", "res", "size"}
# These leave no doubt of a hemisphere that they stand beside.
_BESIDE_A_SIDE = {
    *("of", "the", "from", "greenwich", "meridian", "equator"),
    *("is", "positive", "negative", "ve", "nad", "etrs"),
}
# After its axis, each of these names a column of hemispheres.
_OF_HEMISPHERES = {"ref", "dir", "direction", "hem", "hemisphere", "sign"}
_RANGE = re.compile(r"\+/-|-/\+|[-+] ?\d+")
_SIGN = re.compile(r"(?P<plus>positiv|\bpos\b|plus|\+|>)|negativ|\bneg\b|minus|<|-")
# Unless it opens or ends a bracket, or stands beside a plus or an equals sign, a hyphen only parts words.
_HYPHEN = re.compile(r"(?<![(\[])-(?![)\]]|ve\b)")
_REMARK = re.compile(r"[(\[].*?[)\]]")
_GLUED = re.compile(
    r"(.*?)(longitude|latitude)(.*)|(dec|site|gps)(long?|lat)|(long?|lat)(dd|deg|mins?|secs?)|([xy])(coord)|(deg)([nsew])"
)


@dataclass(frozen=True)
class Name:
    """A column's name. `remark` are its words in brackets, and `words` all others.

    `side` is the word with which it puts its numbers into one hemisphere, as in `Longitude (W)`.
    """

    column: int
    text: str
    words: tuple[str, ...]
    remark: tuple[str, ...]
    side: str | None = None

    @property
    def axis_word(self) -> str | None:
        """Such as `lng` or `easting`."""
        return next((word for word in _AXIS_WORDS if word in self.words), None)

    @property
    def axis(self) -> Axis | None:
        """The one that it mentions."""
        return _AXIS_WORDS.get(self.axis_word or "")

    @property
    def subject(self) -> frozenset[str]:
        """What it is a coordinate of, such as `site`. The two columns of a pair have the same."""
        return frozenset(self.words) - {*_AXIS_WORDS, *_UNITS, *MINUTES, *SECONDS, self.side}

    @property
    def after_axis(self) -> tuple[str, ...]:
        """The words that follow its axis, or all of them if it has none."""
        first = self.words.index(self.axis_word) + 1 if self.axis_word else 0
        return (*self.words[first:], *self.remark)

    @property
    def is_side_sure(self) -> bool:
        """In `lon_west_bank`, the west may be that of the river."""
        others = set(self.after_axis) - {*HEMISPHERES, *_UNITS, *_BESIDE_A_SIDE}
        return all(word.isdecimal() for word in others)

    def has(self, words: set[str]) -> bool:
        """Whether any of these is among its own."""
        return not words.isdisjoint((*self.words, *self.remark))


def parse_header(header: Sequence[str]) -> list[Name]:
    """The name of each column."""
    names = [
        Name(column, text, _words(_REMARK.sub(" ", text)), _words(" ".join(_REMARK.findall(text))))
        for column, text in enumerate(header)
    ]
    # Beside `lon_s`, the s of `lat_s` is for seconds or a start, and not for south.
    misplaced = {
        word
        for name in names
        for word in name.after_axis
        if name.axis and word in HEMISPHERES and HEMISPHERES[word][0] != name.axis
    }
    sides = [_side(name, misplaced) for name in names]
    # A north beside a south is the edge of a box.
    is_a_box = len({HEMISPHERES.get(side) for side in sides if side}) > len(AXES)
    return names if is_a_box else [replace(name, side=side) for name, side in zip(names, sides, strict=True)]


def with_sides_above(header: Sequence[str], above: Sequence[str]) -> list[str]:
    """A header may take two rows, with `West` standing over `Longitude`."""
    uppers = [*above, *[""] * len(header)]
    return [
        f"{text} ({upper})" if upper.strip().lower() in HEMISPHERES else text
        for text, upper in zip(header, uppers, strict=False)
    ]


def coordinate_pair(names: Sequence[Name]) -> dict[Axis, Name] | None:
    """The two columns that hold a row's place. Plain names go before those with a subject."""
    geographic = _pairs(names, GEOGRAPHIC)
    planar = _pairs(names, PLANAR)
    if plain := geographic.get(frozenset()) or planar.get(frozenset()):
        return plain
    pairs = list((geographic or planar).values())
    if len(pairs) > 1:
        raise several_places(pairs)
    return pairs[0] if pairs else None


def geographic_pairs(names: Sequence[Name]) -> list[dict[Axis, Name]]:
    """All that are named as longitude and latitude."""
    return list(_pairs(names, GEOGRAPHIC).values())


def several_places(pairs: Sequence[Mapping[Axis, Name]]) -> InputError:
    """The refusal to choose among them."""
    choices = ", or ".join(f"{pair['lon'].text} and {pair['lat'].text}" for pair in pairs)
    return InputError(f"its header names several places: {choices}. Call the two that you mean 'lon' and 'lat'.")


def _words(text: str) -> tuple[str, ...]:
    """Lower case and without accents, from any of `SiteLat`, `SITE_LAT` and `sitelat`."""
    spaced = re.sub(r"[°º]", " deg ", text)
    # Neither "site's" nor "w/" names a hemisphere.
    spaced = re.sub(r"(?i)(?<=\w)['\N{RIGHT SINGLE QUOTATION MARK}]s\b|\bw/(?:o\b|(?= ))", " ", spaced)
    spaced = re.sub(r"(?i)^utm[_ ]?([en])$", lambda found: _UTM_AXES[found[1].lower()], spaced)
    spaced = re.sub(r"(''|[\"\N{DOUBLE PRIME}])(?=\W*$)", " sec ", spaced)
    spaced = re.sub(r"['\N{PRIME}](?=\W*$)", " min ", spaced)
    latin = unicodedata.normalize("NFKD", spaced).encode("ascii", "ignore").decode()
    words: list[str] = []
    for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", latin):
        glued = _GLUED.fullmatch(word.lower())
        words += filter(None, glued.groups()) if glued else [word.lower()]
    return tuple(words)


def _side(name: Name, misplaced: set[str]) -> str | None:
    """None where a name only explains its signs, as in `lat (south negative)` or `lon (E/W)`."""
    others = [word for word in (*name.words, *name.remark) if word not in (*_AXIS_WORDS, *_UNITS)]
    candidates = others if len(others) == 1 else name.after_axis
    if name.axis == "lon" and [word for word in candidates if word not in _UNITS] == ["o"]:
        return "o"
    own = [word for word in candidates if word in HEMISPHERES and HEMISPHERES[word][0] == name.axis]
    own = [word for word in own if word not in misplaced]
    if not own:
        return None
    signs = _stated_signs(name.text)
    if not signs:
        return own[0] if len({HEMISPHERES[word] for word in own}) == 1 else None
    # In any order of words, the last sign goes with the last hemisphere.
    _, usual_sign = HEMISPHERES[own[-1]]
    says_both_ways = len({HEMISPHERES[word] for word in own}) > len(signs)
    if signs[-1] == usual_sign or (says_both_ways and signs == [-1]):
        return None
    return next((word for word in own if HEMISPHERES[word][1] < 0), "w" if name.axis == "lon" else "s")


def _stated_signs(text: str) -> list[int]:
    """1 for each plus that a name speaks of, and -1 for each minus."""
    text = _RANGE.sub(" ", text.lower())
    if "+" not in text and "=" not in text:
        text = _HYPHEN.sub(" ", text)
    return [1 if found["plus"] else -1 for found in _SIGN.finditer(text)]


def _pairs(names: Sequence[Name], axis_words: Mapping[str, Axis]) -> dict[frozenset[str], dict[Axis, Name]]:
    by_subject: dict[frozenset[str], dict[Axis, Name]] = defaultdict(dict)
    for word, axis in axis_words.items():
        own = [name for name in names if name.axis_word == word and _may_be_a_coordinate(name)]
        for name in sorted(own, key=_doubts):
            by_subject[name.subject].setdefault(axis, name)
    return {subject: pair for subject, pair in by_subject.items() if len(pair) == len(AXES)}


def _doubts(name: Name) -> tuple[bool, bool, bool, bool, int]:
    """Of two names for one coordinate, the plainer one is taken, and decimals before whole degrees or minutes."""
    has_other_remark = any(word not in {*_UNITS, *HEMISPHERES, *_BESIDE_A_SIDE} for word in name.remark)
    return name.has(PACKED | MINUTES), has_other_remark, not name.has(_DECIMAL), name.has(DEGREES), len(name.words)


def _may_be_a_coordinate(name: Name) -> bool:
    is_minutes_alone = name.has(MINUTES | SECONDS) and not name.has(DEGREES)
    is_a_hemisphere = not _OF_HEMISPHERES.isdisjoint(name.after_axis)
    if is_minutes_alone or is_a_hemisphere or name.has(_RADIANS) or _NO_POSITION & name.subject:
        return False
    return name.axis_word not in ("x", "y") or name.subject <= _POSITION
