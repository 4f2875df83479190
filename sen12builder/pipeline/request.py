"""Turns what a user asks for into a job and its sites, refusing what cannot work before anything is written."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sen12builder.catalog.products import Catalogs, require_access, rules
from sen12builder.catalog.profile import DEFAULT_CATALOG, load_profile
from sen12builder.errors import InputError
from sen12builder.grd.geoid import find_geoid, geoid_name
from sen12builder.masks.detector import stored_masker
from sen12builder.masks.masker import Masker
from sen12builder.pipeline.job import Job
from sen12builder.recipe import Recipe
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import Feature, means_bundled_world, read_regions
from sen12builder.sites.site import Site, is_safe_id, with_distinct_ids
from sen12builder.sites.splits import assign_splits, fit_blocks, leaks, missing_splits, missing_splits_note
from sen12builder.storage.location import Location, explained, in_threads, locate
from sen12builder.store.index import Index
from sen12builder.store.manifest import Manifest, find_manifest, read_manifest, require_settled_masks
from sen12builder.store.record import SOURCES, listed_sites, refuse_sources_alone, site_folder
from sen12builder.store.unbuilt import read_unbuilt
from sen12builder.support.progress import Progress
from sen12builder.support.settings import Settings, expanded, read_toml
from sen12builder.support.wording import counted, unknown


class Options(Settings):
    """The settings that say where and how much to build, and have no say in the pixels."""

    out: str = "dataset"
    frozen: str | None = None
    catalog: str = DEFAULT_CATALOG
    radar_catalog: str | None = None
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
        """`shard` as its number from 0, and how many there are."""
        numbers = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", self.shard)
        if not numbers or int(numbers[1]) > int(numbers[2]) or not int(numbers[2]):
            raise InputError(f"{self.shard!r} is not a shard. Give I/N, with I from 0 to N-1 or from 1 to N.")
        return int(numbers[1]) % int(numbers[2]), int(numbers[2])


@dataclass(frozen=True)
class Request:
    """A checked request. `sites` are all that were asked for, and `done` the ids that need no work."""

    job: Job
    options: Options
    manifest: Manifest
    is_new: bool
    sites: list[Site]
    done: Mapping[str, str]


def resolve(regions: Any, given: Mapping[str, Any], progress: Progress) -> Request:
    """Settings come from `given`, then its `config` file, then the dataset's own recipe, then defaults."""
    regions, options, wishes = _settings(regions, given)
    location = locate(options.out)
    frozen = locate(options.frozen) if options.frozen else None
    stored = find_manifest(location)
    model = stored or (read_manifest(frozen) if frozen else None)
    features = [] if frozen else read_regions(regions)
    if not frozen and means_bundled_world(regions):
        progress.note("Using the world.geojson that ships with sen12builder.")

    job = _job(options, wishes, model, location, frozen)
    recipe = job.recipe
    if frozen:
        recipe.require_same_as(read_manifest(frozen).recipe.model_copy(update={"masker": recipe.masker}), str(frozen))
    if stored:
        _require_continuable(job, stored)
    with explained(location):
        known = _known(location) if stored else {}
    if frozen:
        sites = _frozen_sites(frozen)
    else:
        sites = _placed(features, recipe, options.sites, [site for site, _ in known.values()], progress)
        if "size" in wishes and (own := sum(f.grid is not None and f.grid.width != recipe.size for f in features)):
            progress.note(f"{counted(own, 'feature')} with a size of their own will not be {recipe.size} px wide.")
    blocks = model.blocks if model else fit_blocks(sites, recipe)
    sites = assign_splits(sites, blocks, recipe)
    everything = list(({site.id: site for site in sites} | {key: site for key, (site, _) in known.items()}).values())
    if (known or any(feature.split for feature in features)) and len(everything) > len(known):
        _warn_of_leaks(everything, recipe, progress)
    if note := missing_splits_note(everything, recipe):
        progress.note(note)
    elif lacking := missing_splits([*sites[: options.limit], *(site for site, _ in known.values())], recipe):
        progress.note(f"With --limit {options.limit}, no site is in {' or '.join(lacking)} yet.")
    sites = sites[: options.limit]
    credits = tuple(dict.fromkeys(profile.credit for profile in job.sources.values() if profile.credit))
    manifest = stored or Manifest(recipe, blocks, job.masker.version, credits)
    return Request(job, options, manifest, stored is None, sites, {key: status for key, (_, status) in known.items()})


def _placed(
    features: Sequence[Feature], recipe: Recipe, draw: int | None, known: Sequence[Site], progress: Progress
) -> list[Site]:
    """The sites of `features` under their ids, with a word on edits that cannot reach a `known` site."""
    sites = place_sites(features, recipe.size, draw=draw, seed=recipe.seed)
    stated = {site.grid: site.split for site in sites if site.split}
    sites = with_distinct_ids(sites, known)
    known_ids, asked_ids = ({site.id for site in some} for some in (known, sites))
    if kept := [site for site in sites if stated.get(site.grid, site.split) != site.split and site.id in known_ids]:
        progress.note(
            f"Warning: a built site keeps its split, so that of {counted(len(kept), 'feature')} is not used: "
            f"{kept[0].id} stays in {kept[0].split}. To change splits, build into another --out."
        )
    former = {site.grid: site.id for site in known if site.id not in asked_ids}
    if renamed := [site for site in sites if site.id not in known_ids and site.grid in former]:
        progress.note(
            f"Warning: {counted(len(renamed), 'place')} will be stored twice, under an old and a new name: "
            f"{renamed[0].id} is where {former[renamed[0].grid]} is. To avoid that, restore the old names."
        )
    return sites


def _warn_of_leaks(sites: list[Site], recipe: Recipe, progress: Progress) -> None:
    if leaking := leaks(sites, recipe.split_distance_km):
        progress.note(
            f"Warning: {counted(len(leaking), 'site')}, such as {leaking[0].id}, lie within about "
            f"{recipe.split_distance_km:g} km of another split, because features name their own split."
        )


def _settings(regions: Any, given: Mapping[str, Any]) -> tuple[Any, Options, dict[str, Any]]:
    values = {key: os.fspath(value) if isinstance(value, Path) else value for key, value in given.items()}
    values = {key: value for key, value in values.items() if value is not None}
    if config := values.pop("config", None):
        saved = {key.replace("-", "_"): value for key, value in read_toml(Path(config)).items()}
        for key in ("regions", "catalog", "radar_catalog", "out", "frozen", "geoid"):
            # A path in the file is relative to the file; a name such as `world` stays a name.
            if isinstance(text := saved.get(key), str) and "://" not in text:
                beside = Path(config).parent / expanded(text)
                saved[key] = str(beside) if key == "out" or beside.exists() else text
        saved_regions = saved.pop("regions", None)
        regions, values = saved_regions if regions is None else regions, saved | values
    known = [*Options.model_fields, *(key for key in Recipe.model_fields if key != "sources")]
    if strays := [key for key in values if key not in known]:
        raise InputError(f"{f'{config}: ' if config else ''}{unknown('setting', strays[0], known)}")
    options = Options.checked({key: value for key, value in values.items() if key in Options.model_fields})
    if (regions is None) == (options.frozen is None):
        raise InputError("Give either --regions, with a file or 'world', or --frozen, with a dataset to make again.")
    if any(number is not None and number < 1 for number in (options.sites, options.limit)):
        raise InputError("--sites and --limit count sites, so give 1 or more.")
    if options.format not in ("zarr", "geotiff"):
        raise InputError(unknown("format", options.format, ("zarr", "geotiff")))
    return regions, options, {key: value for key, value in values.items() if key in Recipe.model_fields}


def _job(
    options: Options, wishes: dict[str, Any], model: Manifest | None, location: Location, frozen: Location | None
) -> Job:
    optical = load_profile(options.catalog)
    catalogs = Catalogs(optical, load_profile(options.radar_catalog) if options.radar_catalog else optical)
    radar = "grd" if str(wishes.get("backscatter")).strip().lower() == "sigma0" else catalogs.default_radar
    values = (model.recipe.model_dump() if model else {"radar": radar}) | wishes
    chosen = wishes["masker"] if "masker" in wishes else stored_masker(values.get("masker", "ukis"))
    values.pop("masker", None)
    recipe = Recipe.checked(values)
    masker = Masker.of(chosen, recipe.bands)
    sources = catalogs.sources(recipe.model_copy(update={"masker": masker.name}), masker_needs_l1c=masker.needs_l1c)
    if masker.detector is None and "l2a" not in sources:
        raise InputError(f"The masker scl needs L2A, which {optical.name} lacks. Choose another --masker.")
    masker.require_bands((*recipe.bands, "B10") if masker.needs_l1c else recipe.bands)
    require_access(sources, requester_pays=options.requester_pays)
    # A twin decides masks only, so that a dataset can go on under another masker.
    deciding = {
        product: profile for product, profile in sources.items() if product in (recipe.product, recipe.radar, "dem")
    }
    geoid = find_geoid(options.geoid) if recipe.radar == "grd" else None
    stated = rules(deciding) | ({"geoid": geoid_name(geoid)} if geoid else {})
    job = Job(
        recipe.model_copy(update={"masker": masker.name, "sources": stated}), sources, masker, location, frozen, geoid
    )
    return replace(job, export_to=locate(f"{location}/geotiff")) if options.format == "geotiff" else job


def _require_continuable(job: Job, stored: Manifest) -> None:
    require_settled_masks(stored, job.location)
    refuse_sources_alone(job.location)
    try:
        job.recipe.require_same_as(stored.recipe, str(job.location))
    except InputError as error:
        unused = " It has no pixels yet, so you can also delete it." * (not listed_sites(job.location))
        raise InputError(f"{error}{unused}") from None
    if stored.mask_version != job.masker.version:
        raise InputError(
            f"{job.location} has masks of version {stored.mask_version!r}, and this sen12builder makes "
            f"{job.masker.version!r}. Update them first, with no download: sen12builder mask {job.location}"
        )


def _known(location: Location) -> dict[str, tuple[Site, str]]:
    """The sites that a dataset has settled, each with how."""
    rows = Index(location).sites.select(["site", "name", "split", "epsg", "x", "y", "size"]).to_pylist()
    empty = {note.site.id: (note.site, "empty") for note in read_unbuilt(location, "empty")}
    return empty | {row["site"]: (Site.from_json(row | {"properties": {}}), "built") for row in rows}


def _frozen_sites(frozen: Location) -> list[Site]:
    def read(name: str) -> Site | None:
        try:
            return Site.from_json(json.loads(frozen.read(f"{site_folder(name)}/{SOURCES}"))["attributes"]["site"])
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            raise InputError(
                f"The sources of site {name} in {frozen} are missing or damaged. Remove that site."
            ) from None

    sites = [site for site in in_threads(frozen, read, listed_sites(frozen)) if site and is_safe_id(site.id)]
    if not sites:
        raise InputError(f"{frozen} holds no sites to make again. Build from --regions.")
    return sites
