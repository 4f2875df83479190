"""A site: a square on the Sentinel-2 pixel grid, with a stable and safe id."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.grid import LONLAT, Grid, transformer
from sen12builder.support.wording import MOST_NAMES_LISTED, unknown

SPLITS = ("train", "val", "test")
NO_SPLIT = "none"
SPLIT_NAMES = (*SPLITS, NO_SPLIT)
EARTH_RADIUS_KM = 6371.0
PLACE_KEYS = ("epsg", "x", "y", "size")
"""The values that place a site exactly."""
OTHER_FEATURES = "other_features"
"""The property of a site that several features share: a list with the name and properties of all but its own."""
MAX_ID_LENGTH = 60
_SUFFIX_DIGITS = 8
_ROOM_FOR_SUFFIX = 20
MAX_STORED_ID_LENGTH = 1 + MAX_ID_LENGTH + _ROOM_FOR_SUFFIX
_PLAIN_ID = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{MAX_STORED_ID_LENGTH - 1}}}")
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Site:
    """`id` names its folder, and `name` is the user's own word for it. An empty `split` is still to be drawn."""

    id: str
    grid: Grid
    name: str = ""
    split: str = ""
    properties: Mapping[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """Those of all its features."""
        return [feature["name"] for feature in features_of(self.name, self.properties)]

    def to_json(self) -> dict[str, Any]:
        """Plain values. (`x`, `y`) is the top left corner. An imported grid may need its `transform` too."""
        grid = self.grid
        place: dict[str, Any] = {"epsg": grid.epsg, "x": int(grid.left), "y": int(grid.top), "size": grid.width}
        if grid != square(*place.values()):
            place |= {"transform": [grid.left, grid.top, grid.step_x, grid.step_y]}
        return {"site": self.id, "name": self.name, "split": self.split, **place, "properties": self.properties}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        grid = square(values["epsg"], values["x"], values["y"], values["size"])
        if values.get("transform"):
            left, top, step_x, step_y = values["transform"]
            grid = replace(grid, left=left, top=top, step_x=step_x, step_y=step_y)
        return cls(values["site"], grid, values["name"], values["split"], values["properties"])


def features_of(name: str, properties: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The properties of each feature of a site, with its `name` among them. The site's own comes first."""
    own = {**properties, "name": name}
    # A feature's own properties are never lists.
    others = own.pop(OTHER_FEATURES) if isinstance(own.get(OTHER_FEATURES), list) else []
    return [own, *others]


def with_more_features(site: Site, features: Sequence[Mapping[str, Any]]) -> Site:
    """With these after its own, each as `features_of` gives it."""
    if not features:
        return site
    _, *others = features_of(site.name, site.properties)
    return replace(site, properties={**site.properties, OTHER_FEATURES: [*others, *features]})


def square(epsg: int, x: int, y: int, size: int) -> Grid:
    """The grid of `size` pixels a side whose top left corner is (x, y)."""
    return Grid(epsg, x, y, size, size)


def centres(sites: Sequence[Site]) -> Array:
    """Rows of longitude and latitude."""
    by_system = defaultdict(list)
    for number, site in enumerate(sites):
        by_system[site.grid.epsg].append(number)
    lonlat = np.empty((len(sites), 2))
    for epsg, numbers in by_system.items():
        left, bottom, right, top = np.array([sites[number].grid.bounds for number in numbers]).T
        x = (left + right) / 2
        y = (bottom + top) / 2
        lonlat[numbers] = np.column_stack(transformer(epsg, LONLAT).transform(x.tolist(), y.tolist()))
    return lonlat


def whereabouts(grid: Grid) -> str:
    """A site's place for a message, such as `lon 9.2000, lat 47.3000 (512 px)`."""
    lon, lat = centres([Site("", grid)])[0]
    return f"lon {lon:.4f}, lat {lat:.4f} ({grid.width} px)"


def on_sphere_km(lonlat: Array) -> Array:
    """Rows of Earth-centred coordinates, in which nearby places are as far apart as on the ground."""
    lon, lat = np.radians(lonlat).T
    from_axis = EARTH_RADIUS_KM * np.cos(lat)
    return np.column_stack([from_axis * np.cos(lon), from_axis * np.sin(lon), EARTH_RADIUS_KM * np.sin(lat)])


def is_safe_id(text: str) -> bool:
    """Whether `text` can name a folder on any system and a key in any bucket."""
    return bool(_PLAIN_ID.fullmatch(text)) and not _RESERVED_ON_WINDOWS.fullmatch(text)


def ids_by_name(sites: Iterable[Site]) -> dict[str, list[str]]:
    """The sites that each id or feature's name stands for. A shape's name may stand for many."""
    named = defaultdict(list)
    ids = []
    for site in sites:
        ids.append(site.id)
        for name in set(site.names) - {""}:
            named[name].append(site.id)
    return {**named, **{site: [site] for site in ids}}


def resolve_ids(given: str, ids: Mapping[str, Sequence[str]]) -> Sequence[str]:
    """The sites with this id or name, among `ids_by_name`."""
    if given not in ids:
        raise InputError(unknown("site", given, ids))
    return ids[given]


def resolve_id(given: str, ids: Mapping[str, Sequence[str]]) -> str:
    """The one site with this id or name."""
    named = resolve_ids(given, ids)
    if len(named) > 1:
        shown = ", ".join(named[:MOST_NAMES_LISTED])
        raise InputError(f"{len(named):,} sites are named {given!r}. Give the id of one, such as: {shown}.")
    return named[0]


def with_distinct_ids(sites: Iterable[Site], known: Iterable[Site] = ()) -> list[Site]:
    """Make each site's id safe and unique, whatever their order.

    A site that is `known` to the dataset keeps its id, and its split if it has one.
    """
    unique = {(site.id, site.grid): site for site in sites}
    known_by_name = {(site.name or site.id, site.grid): site for site in known}
    known_by_id = {(site.id, site.grid): site for site in known_by_name.values()}
    # Some file systems do not tell upper from lower case.
    uses = Counter(site.id.lower() for site in unique.values())
    uses.update(site.id.lower() for site in known_by_name.values())
    result = []
    for key, site in unique.items():
        suffixed = _suffixed(site)
        earlier = known_by_name.get(key) or known_by_id.get(key) or known_by_id.get((suffixed, site.grid))
        collides = uses[site.id.lower()] > 1
        if earlier:
            result.append(replace(site, id=earlier.id, split=earlier.split or site.split))
        elif not collides and is_safe_id(site.id) and len(site.id) <= MAX_ID_LENGTH:
            result.append(site)
        else:
            result.append(replace(site, id=suffixed))
    return list({site.id: site for site in result}.values())


def safe_part(name: str) -> str:
    """Its Latin letters and digits, with hyphens for all else."""
    latin = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9]+", "-", latin).strip("-")[:MAX_ID_LENGTH]


def _suffixed(site: Site) -> str:
    """The safe part of the id, with a hash of the whole id and the place."""
    stem = safe_part(site.id) or "site"
    grid = site.grid
    identity = f"{site.id} {grid.epsg} {grid.left:.0f} {grid.top:.0f} {grid.width}"
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()
    return f"{stem}-{digest[:_SUFFIX_DIGITS]}"
