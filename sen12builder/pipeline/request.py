"""Turns what a user asks for into a source and its sites, refusing what cannot work before anything is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sen12builder.bands import L1C_BANDS, PRODUCT_BANDS
from sen12builder.catalog.products import Catalogs, require_access, rules
from sen12builder.catalog.profile import load_profile
from sen12builder.errors import InputError
from sen12builder.grd.geoid import find_geoid, geoid_name
from sen12builder.masks.detector import stored_masker
from sen12builder.masks.masker import Masker
from sen12builder.pipeline.exclusion import ExcludedGround, excluded_ground
from sen12builder.pipeline.options import Arguments, Options
from sen12builder.pipeline.placement import Placer
from sen12builder.recipe import Recipe
from sen12builder.sites.placing import MAX_SITES, place_sites
from sen12builder.sites.regions import Feature, RegionsLike, means_bundled_world, read_regions
from sen12builder.sites.site import Site
from sen12builder.sites.splits import Blocks, assign_splits, fit_blocks
from sen12builder.sources.layers.catalog import catalog_layer
from sen12builder.sources.stac.frozen import frozen_sites
from sen12builder.sources.stac.source import StacSource, needs_l1c_twins
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, explained
from sen12builder.store.holdings import Holdings
from sen12builder.store.index import SiteIndex
from sen12builder.store.manifest import Manifest, find_manifest, read_manifest, require_settled_masks
from sen12builder.store.state import Days
from sen12builder.store.tables import SITE_COLUMNS, site_of
from sen12builder.store.verification import refuse_sources_alone
from sen12builder.support.progress import Progress
from sen12builder.support.wording import call, counted


@dataclass(frozen=True)
class Request:
    """A checked request. `sites` are those that were asked for, and then the other stored ones.

    The first `asked_count` were asked for: by regions or a frozen dataset if it `names_sites`, and else because
    the dataset knows them. `manifest` is the dataset's as it will be.
    """

    source: StacSource
    options: Options
    location: Location
    manifest: Manifest
    is_new: bool
    holdings: Holdings
    sites: list[Site]
    asked_count: int
    names_sites: bool
    excluded: ExcludedGround

    def needs_work(self, site: Site) -> bool:
        """Whether a site differs from what is wanted, or might."""
        state = self.holdings.states.get(site.id)
        if state is None or self.options.refresh or site.id in self.holdings.failed:
            return True
        return not state.is_complete(self.source.recipe) or site != self.holdings.built[site.id]

    def require_same_masks(self) -> None:
        """Refuse to store masks of one version beside those of another."""
        stored, ours = self.manifest.mask_version, self.source.masker.version
        if stored != ours:
            raise InputError(
                f"{self.location} has masks of version {stored!r}, and this sen12builder makes {ours!r}. "
                f"Update them first, with no download: {call('remask', self.location)}"
            )

    def days_to_fetch(self, site: Site) -> int:
        """For estimates. A site that was empty will most likely stay so."""
        asked = Days.asked_by(self.source.recipe)
        if site.id in self.holdings.states:
            return asked.outside(self.holdings.states[site.id].searched)
        return 0 if site.id in self.holdings.empty else len(asked)

    @property
    def days_to_try(self) -> Days:
        """For a trial search. That of a dataset without sites serves the first ones too."""
        asked = Days.asked_by(self.source.recipe)
        return Days(asked.last, asked.last) if self.holdings.frames_a_day else asked


def resolve(arguments: Arguments, progress: Progress) -> Request:
    """What the arguments leave out comes from the dataset's own recipe, and then from the defaults."""
    options = arguments.options
    location = locate(options.out)
    stored = find_manifest(location)
    frozen = locate(options.frozen) if options.frozen else None
    for dataset, manifest in ((location, stored), (frozen, read_manifest(frozen) if frozen else None)):
        if manifest and (benchmark := manifest.recipe.benchmark):
            importing = call("import_dataset", benchmark, "COPY", out=str(dataset))
            raise InputError(
                f"{dataset} was imported, and no catalog has its scenes. To extend or mend it: {importing}"
            )
    if arguments.regions is None and not (stored or frozen):
        raise InputError(f"There is no dataset at {location} yet. Give `regions` to build one: a file, or 'world'.")
    features = _features(arguments.regions, options, progress)
    like = locate(options.splits_like) if options.splits_like else None

    # The manifest whose recipe and blocks this build goes on with, if there is one.
    model = stored or (read_manifest(frozen) if frozen else None)
    source = _source(options, _settings(arguments, like, frozen), model, frozen)
    for name in options.layers:
        catalog_layer(name, list(source.profiles.values()), requester_pays=options.requester_pays)
    holdings = Holdings()
    if stored:
        source, holdings = _continuing(location, stored, source)
    recipe = source.recipe
    if frozen:
        _require_same_scenes(recipe, frozen)

    placer = Placer(str(location), recipe, holdings, progress)
    if features:
        sites = placer.place(features, options.sites)
        _warn_of_own_sizes(features, arguments, progress)
    else:
        sites = frozen_sites(frozen) if frozen else list(holdings.known.values())
    excluded = excluded_ground(location, options.exclude, recipe.size, progress)
    sites = placer.away_from(excluded, sites)
    blocks = _blocks(arguments, model, like, recipe, features, sites)
    sites = assign_splits(sites, blocks, recipe)
    has_new_sites = any(site.id not in holdings.stored for site in sites)
    # Blocks keep splits apart, so only a split that a feature states, or once stated, can leak.
    can_leak = like or holdings.stored or any(feature.split for feature in features)
    if has_new_sites and can_leak:
        placer.warn_of_leaks(sites, _built_sites(like) if like else ())
    placer.warn_of_empty_splits(sites, options.limit)

    named_ids = {site.id for site in sites}
    wanted = sites + [site for site in holdings.stored.values() if site.id not in named_ids]
    manifest = (
        replace(stored, recipe=recipe) if stored else Manifest(recipe, blocks, source.masker.version, source.credits)
    )
    return Request(
        source=source,
        options=options,
        location=location,
        manifest=manifest,
        is_new=stored is None,
        holdings=holdings,
        sites=wanted[: options.limit],
        asked_count=len(sites),
        names_sites=bool(features or frozen),
        excluded=excluded,
    )


def _features(regions: RegionsLike | None, options: Options, progress: Progress) -> list[Feature]:
    if regions is None:
        return []
    # A draw may be from any number of rows.
    max_rows = None if options.sites else MAX_SITES
    features = read_regions(regions, layer=options.regions_layer, max_rows=max_rows, note=progress.note)
    if means_bundled_world(regions):
        progress.note("Using the world.geojson that ships with sen12builder.")
    return features


def _warn_of_own_sizes(features: Sequence[Feature], arguments: Arguments, progress: Progress) -> None:
    if size := arguments.recipe_settings.get("size"):
        others = sum(feature.grid is not None and feature.grid.width != int(size) for feature in features)
        if others:
            progress.note(f"{counted(others, 'feature')} with a size of their own will not be {size} px wide.")


def _settings(arguments: Arguments, like: Location | None, frozen: Location | None) -> dict[str, Any]:
    """With those that other datasets decide."""
    settings: dict[str, Any] = {}
    if like:
        # Blocks mean the same splits only under the same shares.
        settings |= read_manifest(like).recipe.model_dump(include={"split_shares", "split_distance_km"})
    if frozen:
        # It may have grown since it was last copied.
        settings |= read_manifest(frozen).recipe.model_dump(include={"start", "end"})
    return settings | arguments.recipe_settings


def _blocks(
    arguments: Arguments,
    model: Manifest | None,
    like: Location | None,
    recipe: Recipe,
    features: Sequence[Feature],
    sites: Sequence[Site],
) -> Blocks:
    """How the dataset shares out the globe."""
    if like:
        theirs = read_manifest(like)
        blocks = theirs.blocks.with_seed(theirs.recipe.seed)
        if recipe.split_shares != theirs.recipe.split_shares:
            raise InputError(f"{like} has other split shares. Leave out `splits_like` or `split_shares`.")
        if model and model.blocks.with_seed(recipe.seed) != blocks:
            raise InputError(f"This dataset has other splits than {like}, and keeps them. Build into another `out`.")
        return blocks
    if model:
        return model.blocks
    if arguments.regions is not None and means_bundled_world(arguments.regions):
        # All of it, so that everyone who builds a part has the same splits.
        return fit_blocks(place_sites(features, recipe.size), recipe)
    return fit_blocks(sites, recipe)


def _built_sites(dataset: Location) -> list[Site]:
    with explained(dataset):
        return [site_of(row) for row in SiteIndex(dataset).sites.select(SITE_COLUMNS).to_pylist()]


def _require_same_scenes(recipe: Recipe, frozen: Location) -> None:
    """Other masks may be made from the same scenes."""
    original = read_manifest(frozen).recipe
    recipe.require_same_as(original.model_copy(update={"masker": recipe.masker}), str(frozen))


def _source(
    options: Options, settings: Mapping[str, Any], model: Manifest | None, frozen: Location | None
) -> StacSource:
    optical = load_profile(options.catalog)
    radar, l1c = (load_profile(name) if name else optical for name in (options.radar_catalog, options.l1c_catalog))
    catalogs = Catalogs(optical, radar, l1c)
    recipe = _recipe({key: value for key, value in settings.items() if key != "masker"}, model, catalogs)
    seen_bands = (
        model.recipe.bands if model and model.recipe.product == recipe.product else PRODUCT_BANDS[recipe.product]
    )
    masker = Masker.of(settings["masker"] if "masker" in settings else stored_masker(recipe.masker), seen_bands)
    recipe = recipe.model_copy(update={"masker": masker.name})

    l1c_twins = needs_l1c_twins(masker, recipe)
    if not l1c_twins and (model is None or "bands" in settings):
        recipe = recipe.with_bands(masker.bands)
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
    return StacSource(recipe.model_copy(update={"sources": stated}), profiles, masker, frozen, geoid, options.refresh)


def _recipe(settings: Mapping[str, Any], model: Manifest | None, catalogs: Catalogs) -> Recipe:
    if model:
        stored = model.recipe.model_dump()
        is_other_product = str(settings.get("product", stored["product"])).strip().lower() != stored["product"]
        return Recipe.checked({**stored, **({"bands": ()} if is_other_product else {}), **settings})
    # Raw GRD gives either kind of backscatter, so it stands in until that is known.
    recipe = Recipe.checked({"radar": "grd", **settings})
    if "radar" in settings or recipe.backscatter == "sigma0":
        return recipe
    return recipe.model_copy(update={"radar": catalogs.default_radar})


def _continuing(location: Location, stored: Manifest, source: StacSource) -> tuple[StacSource, Holdings]:
    """The source for a dataset that exists, if that can go on from it, and what the dataset has."""
    require_settled_masks(stored, location)
    with explained(location):
        index = SiteIndex(location)
        refuse_sources_alone(location, index.listed_ids)
        holdings = Holdings.of(location, stored, index)
    try:
        recipe = source.recipe.continuing(stored.recipe, str(location))
    except InputError as error:
        if index.listed_ids:
            raise
        raise InputError(f"{error} It has no pixels yet, so you can also delete it.") from None
    return replace(source, recipe=recipe), holdings
