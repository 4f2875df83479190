"""A provider, described as data."""

import re
from pathlib import Path
from typing import Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, field_validator, model_validator

from sen12builder.bands import DEM_CREDIT, L1C_BANDS, POLARISATIONS
from sen12builder.errors import InputError, SourceLostError
from sen12builder.net.addresses import public
from sen12builder.support.bundled import bundled
from sen12builder.support.settings import Settings, expanded, read_toml
from sen12builder.support.wording import unknown

DEFAULT_CATALOG = "planetary-computer"
MAX_EXTENDS = 8
JSON_LINES_ENDINGS = ("jsonl", "ndjson")
Product = Literal["l2a", "l1c", "rtc", "grd", "dem"]
PRODUCTS: tuple[Product, ...] = get_args(Product)


class S3Access(Settings):
    """How `s3://` addresses are read. With no key variables, requests go unsigned."""

    endpoint: str | None = None
    region: str = "us-east-1"
    key_variable: str | None = None
    secret_variable: str | None = None
    keys_from: str | None = None
    requester_pays: bool = False


class Rewrite(Settings):
    """An address that starts with the regular expression `match` gets `replace` in place of that part."""

    match: re.Pattern[str]
    replace: str

    @model_validator(mode="after")
    def _groups_exist(self) -> Self:
        try:
            self.match.sub(self.replace, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"replace does not fit match: {error}. Write a group as \\1, in single quotes.") from None
        return self


class Collection(Settings):
    """How one STAC collection names and scales its pixels."""

    assets: dict[str, str] = Field(default_factory=dict)
    band_numbers: dict[str, PositiveInt] = Field(default_factory=dict)
    offset: Literal["baseline", "flag", "none"] | None = None
    offset_flag: str | None = None
    units: Literal["power", "db"] | None = None
    tile_px: int = Field(512, ge=16)
    s3: S3Access | None = None

    @field_validator("assets", "band_numbers")
    @classmethod
    def _known_bands(cls, by_layer: dict[str, Any]) -> dict[str, Any]:
        layers = (*L1C_BANDS, "SCL", *POLARISATIONS, "height")
        if strays := [name for name in by_layer if name not in layers]:
            raise ValueError(unknown("band", strays[0], layers))
        return by_layer

    @model_validator(mode="after")
    def _layers_differ(self) -> Self:
        """Two layers would else get the same pixels."""
        layer_at: dict[tuple[str, int], str] = {}
        for layer, key in self.assets.items():
            other = layer_at.setdefault((key, self.band_numbers.get(layer, 1)), layer)
            if other != layer:
                raise ValueError(
                    f"{other} and {layer} are both the asset {key!r}. Say which band of it each is, "
                    f"such as band_numbers = {{ {other} = 1, {layer} = 2 }}."
                )
        return self


class ClassRule(Settings):
    """One class of a static layer."""

    value: int = Field(ge=0, lt=2**31)
    name: str
    colour: str = Field(pattern="^#[0-9A-Fa-f]{6}$")


class LayerRule(Settings):
    """A collection without time, such as heights or land cover, of which each site can be given its part."""

    collection: str
    asset: str = "data"
    band: PositiveInt | None = None
    kind: Literal["values", "classes"]
    classes: tuple[ClassRule, ...] = ()
    unit: str = ""
    covers_all_land: bool = False
    sea: float | None = None
    credit: str = ""


class Profile(Settings):
    """Where a provider is, what it holds, and what it allows. `docs/catalogs.md` explains each key."""

    name: str
    description: str = ""
    credit: str = ""
    url: str
    token_url: str | None = None
    token_key_variable: str | None = None
    signed_hosts: tuple[str, ...] = ()
    s3: S3Access = Field(default_factory=S3Access)
    rewrite: tuple[Rewrite, ...] = ()
    page_size: int = Field(100, ge=1, le=10_000)
    connections: int = Field(256, ge=1)
    requests_per_second: float | None = Field(None, gt=0)
    searches_per_second: float | None = Field(None, gt=0)
    timeout_s: float = Field(15, gt=0)
    patience_s: float = Field(30, gt=0)
    l2a: tuple[str, ...] = ()
    l1c: tuple[str, ...] = ()
    rtc: tuple[str, ...] = ()
    grd: tuple[str, ...] = ()
    dem: tuple[str, ...] = ()
    collections: dict[str, Collection] = Field(default_factory=dict)
    layers: dict[str, LayerRule] = Field(default_factory=dict)

    @field_validator("url", "token_url")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        if url and "://" in url:
            parts = urlsplit(url.strip())
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("Give an address that starts with https:// or http://, or a file's path.")
        return None if url is None else url.strip().rstrip("/")

    @model_validator(mode="after")
    def _rules_are_stated(self) -> Self:
        """A guessed offset or unit would be a wrong pixel."""
        for product, key in (("l2a", "offset"), ("l1c", "offset"), ("rtc", "units")):
            for name in getattr(self, product):
                collection = self.collection(name)
                if getattr(collection, key) is None:
                    raise ValueError(f"Say how the pixels are scaled: set {key} under [collections.{name}].")
                if collection.offset == "flag" and not collection.offset_flag:
                    raise ValueError(f"Name the flag's property: set offset_flag under [collections.{name}].")
        return self

    @property
    def is_static(self) -> bool:
        """Whether `url` names a static catalog or a file of items, which cannot be searched."""
        is_path = "://" not in self.url
        return is_path or urlsplit(self.url).path.endswith((".json", ".geojson", *JSON_LINES_ENDINGS))

    @property
    def static_layers(self) -> dict[str, LayerRule]:
        """Its `layers`, with the heights that raw GRD is corrected by."""
        if not self.dem:
            return self.layers
        rules = self.collection(self.dem[0])
        heights = LayerRule(
            collection=self.dem[0],
            asset=rules.assets.get("height", "height"),
            band=rules.band_numbers.get("height"),
            kind="values",
            unit="m",
            covers_all_land=True,
            sea=0,
            credit=DEM_CREDIT if "cop-dem" in self.dem[0].lower() else "",
        )
        return {"dem": heights} | self.layers

    def serving(self, rule: LayerRule) -> Self:
        """This profile with a static layer in the place of its heights, which are found and read in the same way."""
        numbers = {"height": rule.band} if rule.band else {}
        own = {"assets": {"height": rule.asset}, "band_numbers": numbers}
        collections = self.collections | {rule.collection: self.collection(rule.collection).model_copy(update=own)}
        return self.model_copy(update={"dem": (rule.collection,), "collections": collections})

    def names(self, product: Product) -> tuple[str, ...]:
        """The collections that hold `product`."""
        names: tuple[str, ...] = getattr(self, product)
        return names

    def collection(self, name: str) -> Collection:
        """A collection's rules."""
        return self.collections.get(name) or Collection()

    def address(self, href: str) -> str:
        """Where the file that an item links to is read, by the first rule of `rewrite` that matches."""
        for rule in self.rewrite:
            if found := rule.match.match(href):
                if ".." in re.split(r"[/\\]", href):
                    raise SourceLostError(f"{public(href)} leads out of the place that it is rewritten to")
                return found.expand(rule.replace) + href[found.end() :]
        return href

    def s3_access(self, collection: str) -> S3Access:
        """How a collection's `s3://` addresses are read."""
        return self.collection(collection).s3 or self.s3


def bundled_names() -> list[str]:
    """The profiles that ship with the package."""
    return sorted(path.stem for path in bundled("catalogs").glob("*.toml"))


def load_profile(catalog: str | Path) -> Profile:
    """A bundled profile by its name, or the one in a TOML file."""
    path = _find(str(catalog), Path())
    table = _extended_table(path, MAX_EXTENDS)
    table["name"] = path.stem
    return Profile.checked(table, str(path))


def _find(catalog: str, folder: Path) -> Path:
    if catalog in bundled_names():
        return bundled("catalogs") / f"{catalog}.toml"
    path = folder / expanded(catalog)
    if path.is_file() or path.suffix == ".toml":
        return path
    raise InputError(f"{unknown('catalog', catalog, bundled_names())} A TOML profile's path also works.")


def _extended_table(path: Path, depth_left: int) -> dict[str, Any]:
    """A profile's keys, over those of the profile that it extends."""
    if not depth_left:
        raise InputError(f"{path}: 'extends' runs in a circle, or over {MAX_EXTENDS} deep. Remove one.")
    table = read_toml(path)
    url = table.get("url")
    if isinstance(url, str) and "://" not in url:
        table["url"] = str((path.parent / expanded(url)).resolve())
    if "extends" not in table:
        return table
    base_path = _find(str(table.pop("extends")), path.parent)
    return _merged(_extended_table(base_path, depth_left - 1), table)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    nested = {
        key: _merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | changes | nested
