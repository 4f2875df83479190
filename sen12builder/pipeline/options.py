"""The keywords of `build` and `survey`, from a call and from a config file."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypedDict

from pydantic import BeforeValidator

from sen12builder.catalog.profile import DEFAULT_CATALOG
from sen12builder.errors import InputError
from sen12builder.masks.masker import MaskerLike
from sen12builder.recipe import Recipe
from sen12builder.sites.regions import RegionsLike
from sen12builder.support.settings import Settings, expanded, listed, read_toml
from sen12builder.support.wording import unknown

PathLike: TypeAlias = str | os.PathLike[str]

FORMATS = ("zarr", "geotiff")
_PATH_KEYS = ("regions", "catalog", "radar_catalog", "l1c_catalog", "out", "frozen", "splits_like", "geoid")


class BuildKeywords(TypedDict, total=False):
    """The settings of a build. `docs/building.md` explains them. None is the same as leaving one out."""

    start: str | int | date | None
    end: str | int | date | None
    anchor: str | date | None
    size: int | None
    every: str | int | None
    product: Literal["l2a", "l1c"] | None
    bands: str | Sequence[str] | None
    radar: Literal["rtc", "grd"] | None
    backscatter: Literal["gamma0", "sigma0"] | None
    masker: MaskerLike | None
    max_gap_days: float | None
    min_coverage: float | None
    max_clear_cloud: float | None
    seed: int | None
    split_shares: tuple[float, float, float] | list[float] | None
    split_distance_km: float | None

    layers: str | Sequence[str] | None
    config: PathLike | None
    regions_layer: str | None
    frozen: PathLike | None
    splits_like: PathLike | None
    exclude: PathLike | Sequence[PathLike] | None
    refresh: bool | None
    catalog: PathLike | None
    radar_catalog: PathLike | None
    l1c_catalog: PathLike | None
    geoid: PathLike | None
    sites: int | None
    limit: int | None
    shard: str | None
    scheduler: PathLike | None
    format: Literal["zarr", "geotiff"] | None
    requester_pays: bool | None
    yes: bool | None


def _addresses(given: Any) -> list[Any]:
    """A path may hold commas and spaces, so several come as a list."""
    return [_plain(address) for address in (given if isinstance(given, list | tuple) else [given])]


class Options(Settings):
    """The settings that say where and how much to build, and have no say in the pixels."""

    out: str = "dataset"
    layers: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    regions_layer: str | None = None
    frozen: str | None = None
    splits_like: str | None = None
    exclude: Annotated[tuple[str, ...], BeforeValidator(_addresses)] = ()
    refresh: bool = False
    catalog: str = DEFAULT_CATALOG
    radar_catalog: str | None = None
    l1c_catalog: str | None = None
    geoid: str | None = None
    sites: int | None = None
    limit: int | None = None
    shard: str = "0/1"
    scheduler: str | None = None
    format: str = "zarr"
    requester_pays: bool = False
    yes: bool = False

    @property
    def part(self) -> tuple[int, int]:
        """The part of a job array that `shard` names, counted from 0, and how many parts there are."""
        if numbers := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", self.shard):
            part, parts = map(int, numbers.groups())
            if parts > 0 and part <= parts:
                return part % parts, parts
        raise InputError(f"{self.shard!r} is not a shard. Give I/N, with I from 0 to N-1 or from 1 to N.")


@dataclass(frozen=True)
class Arguments:
    """What a user gave. `recipe_settings` are only those, because a dataset's own recipe fills in the rest."""

    regions: RegionsLike | None
    options: Options
    recipe_settings: dict[str, Any]


RECIPE_KEYS = tuple(key for key in Recipe.model_fields if key != "sources")


def read_arguments(regions: RegionsLike | None, out: PathLike | None, keywords: Mapping[str, Any]) -> Arguments:
    """Sort the arguments of a call, which go before those of its `config` file."""
    given = {key: _plain(value) for key, value in {**keywords, "out": out}.items() if _is_given(value)}
    config = given.pop("config", None)
    if config:
        saved = _read_config(Path(config))
        saved_regions = saved.pop("regions", None)
        regions = saved_regions if regions is None else regions
        given = saved | given
    known = [*Options.model_fields, *RECIPE_KEYS]
    if strays := [key for key in given if key not in known]:
        origin = f"{config}: " if config else ""
        raise InputError(origin + unknown("setting", strays[0], known))
    options = Options.checked({key: value for key, value in given.items() if key not in RECIPE_KEYS})
    _check(regions, options)
    return Arguments(regions, options, {key: value for key, value in given.items() if key in RECIPE_KEYS})


def _is_given(value: Any) -> bool:
    """The command line gives an empty tuple for an option that may be repeated, and was left out."""
    return value is not None and not (isinstance(value, tuple) and not value)


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _read_config(path: Path) -> dict[str, Any]:
    """A path in the file is relative to the file. A name such as `world` stays a name."""
    saved = {key.replace("-", "_"): value for key, value in read_toml(path).items()}

    def resolved(key: str, text: Any) -> Any:
        if not isinstance(text, str) or "://" in text:
            return text
        beside = path.parent / expanded(text)
        return str(beside) if key == "out" or beside.exists() else text

    for key in saved.keys() & _PATH_KEYS:
        saved[key] = resolved(key, saved[key])
    if "exclude" in saved:
        saved["exclude"] = [resolved("exclude", address) for address in _addresses(saved["exclude"])]
    return saved


def _check(regions: RegionsLike | None, options: Options) -> None:
    if options.frozen and regions is not None:
        raise InputError("Give either `regions`, with a file or 'world', or `frozen`, with a dataset to make again.")
    if options.frozen and options.refresh:
        raise InputError("`refresh` searches again, and `frozen` never searches. Leave one out.")
    if options.sites and regions is None and not options.frozen:
        raise InputError("`sites` draws from `regions`. Give those too, or take the first sites with `limit`.")
    if options.regions_layer and regions is None:
        raise InputError("`regions_layer` picks a layer of `regions`. Give those too.")
    if any(number is not None and number < 1 for number in (options.sites, options.limit)):
        raise InputError("`sites` and `limit` count sites, so give 1 or more.")
    if options.format not in FORMATS:
        raise InputError(unknown("format", options.format, FORMATS))
