"""Turns what a user asks for into a source and its sites, refusing what cannot work before anything is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sen12builder.bands import L1C_BANDS
from sen12builder.catalog.products import Catalogs, require_access, rules
from sen12builder.catalog.profile import load_profile
from sen12builder.errors import InputError
from sen12builder.grd.geoid import find_geoid, geoid_name
from sen12builder.masks.detector import stored_masker
from sen12builder.masks.masker import Masker
from sen12builder.pipeline.options import Arguments, Options
from sen12builder.pipeline.placement import place_features, read_features, with_splits
from sen12builder.recipe import Recipe
from sen12builder.sites.site import Site
from sen12builder.sites.splits import fit_blocks
from sen12builder.sources.stac.frozen import frozen_sites
from sen12builder.sources.stac.source import StacSource, needs_l1c_twins
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, explained
from sen12builder.store.index import site_table
from sen12builder.store.keys import listed_sites
from sen12builder.store.manifest import Manifest, find_manifest, read_manifest, require_settled_masks
from sen12builder.store.unbuilt import read_unbuilt
from sen12builder.store.verification import refuse_sources_alone
from sen12builder.support.progress import Progress


@dataclass(frozen=True)
class Settled:
    """The sites of a dataset that need no more work, by id."""

    built: Mapping[str, Site]
    empty: Mapping[str, Site]

    def __contains__(self, site: str) -> bool:
        return site in self.built or site in self.empty

    @property
    def sites(self) -> list[Site]:
        """All of them."""
        return list({**self.empty, **self.built}.values())


@dataclass(frozen=True)
class Request:
    """A checked request. `sites` are all that were asked for, `settled` or not."""

    source: StacSource
    options: Options
    location: Location
    manifest: Manifest
    is_new: bool
    sites: list[Site]
    settled: Settled


def resolve(arguments: Arguments, progress: Progress) -> Request:
    """What the arguments leave out comes from the dataset's own recipe, and then from the defaults."""
    options = arguments.options
    location = locate(options.out)
    stored = find_manifest(location)
    frozen = locate(options.frozen) if options.frozen else None
    original = read_manifest(frozen) if frozen else None
    model = stored or original
    features = [] if arguments.regions is None else read_features(arguments.regions, progress)

    source = _source(options, arguments.recipe_settings, model, frozen)
    recipe = source.recipe
    if original:
        # Other masks may be made from the same scenes.
        recipe.require_same_as(original.recipe.model_copy(update={"masker": recipe.masker}), str(frozen))
    settled = _settled(location, stored, source) if stored else Settled({}, {})

    known = settled.sites
    sites = frozen_sites(frozen) if frozen else place_features(features, recipe, arguments, known, progress)
    blocks = model.blocks if model else fit_blocks(sites, recipe)
    sites = with_splits(sites, blocks, recipe, known, options.limit, progress, features)
    manifest = stored or Manifest(recipe, blocks, source.masker.version, source.credits)
    return Request(source, options, location, manifest, stored is None, sites[: options.limit], settled)


def _source(
    options: Options, settings: Mapping[str, Any], model: Manifest | None, frozen: Location | None
) -> StacSource:
    optical = load_profile(options.catalog)
    catalogs = Catalogs(optical, load_profile(options.radar_catalog) if options.radar_catalog else optical)
    recipe = _recipe({key: value for key, value in settings.items() if key != "masker"}, model, catalogs)
    masker = Masker.of(settings["masker"] if "masker" in settings else stored_masker(recipe.masker), recipe.bands)
    recipe = recipe.model_copy(update={"masker": masker.name})

    l1c_twins = needs_l1c_twins(masker, recipe)
    profiles = catalogs.profiles(recipe, l1c_twins=l1c_twins)
    if masker.detector is None and "l2a" not in profiles:
        raise InputError(f"The masker scl needs L2A, which {optical.name} lacks. Choose another `masker`.")
    masker.require_bands(L1C_BANDS if l1c_twins else recipe.bands)
    require_access(profiles, requester_pays=options.requester_pays)

    # Twins decide the masks alone, and are no part of the recipe, so that a dataset can go on under another masker.
    stored_products = (recipe.product, recipe.radar, "dem")
    stated = rules({product: profile for product, profile in profiles.items() if product in stored_products})
    geoid = find_geoid(options.geoid) if recipe.radar == "grd" else None
    if geoid:
        stated["geoid"] = geoid_name(geoid)
    return StacSource(recipe.model_copy(update={"sources": stated}), profiles, masker, frozen, geoid)


def _recipe(settings: Mapping[str, Any], model: Manifest | None, catalogs: Catalogs) -> Recipe:
    if model:
        return Recipe.checked({**model.recipe.model_dump(), **settings})
    # Raw GRD gives either kind of backscatter, so it stands in until that is known.
    recipe = Recipe.checked({"radar": "grd", **settings})
    if "radar" in settings or recipe.backscatter == "sigma0":
        return recipe
    return recipe.model_copy(update={"radar": catalogs.default_radar})


def _settled(location: Location, stored: Manifest, source: StacSource) -> Settled:
    """What a dataset has, if it can go on from `source`."""
    require_settled_masks(stored, location)
    with explained(location):
        listed_ids = listed_sites(location)
        refuse_sources_alone(location, listed_ids)
        _require_same_settings(location, stored, source, listed_ids)
        rows = site_table(location, listed_ids).select(["site", "name", "split", "epsg", "x", "y", "size"]).to_pylist()
        return Settled(
            built={row["site"]: Site.from_json(row | {"properties": {}}) for row in rows},
            empty={note.site.id: note.site for note in read_unbuilt(location, "empty")},
        )


def _require_same_settings(location: Location, stored: Manifest, source: StacSource, listed_ids: Sequence[str]) -> None:
    try:
        source.recipe.require_same_as(stored.recipe, str(location))
    except InputError as error:
        if listed_ids:
            raise
        raise InputError(f"{error} It has no pixels yet, so you can also delete it.") from None
    if stored.mask_version != source.masker.version:
        raise InputError(
            f"{location} has masks of version {stored.mask_version!r}, and this sen12builder makes "
            f"{source.masker.version!r}. Update them first, with no download: sen12builder mask {location}"
        )
