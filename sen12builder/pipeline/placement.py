"""Places a build's sites beside those that its dataset has, and says what a user would not expect of them."""

from collections.abc import Sequence

from sen12builder.pipeline.options import Arguments
from sen12builder.recipe import Recipe
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import Feature, RegionsLike, means_bundled_world, read_regions
from sen12builder.sites.site import Site, with_distinct_ids
from sen12builder.sites.splits import Blocks, assign_splits, leaks, missing_splits, missing_splits_note
from sen12builder.support.progress import Progress
from sen12builder.support.wording import counted


def read_features(regions: RegionsLike, progress: Progress) -> list[Feature]:
    """The features of the regions."""
    features = read_regions(regions)
    if means_bundled_world(regions):
        progress.note("Using the world.geojson that ships with sen12builder.")
    return features


def place_features(
    features: Sequence[Feature], recipe: Recipe, arguments: Arguments, known: Sequence[Site], progress: Progress
) -> list[Site]:
    """The sites of `features` under their ids, with a word on edits that cannot reach a `known` site."""
    placed = place_sites(features, recipe.size, draw=arguments.options.sites, seed=recipe.seed)
    sites = with_distinct_ids(placed, known)
    _warn_of_kept_splits(placed, sites, known, progress)
    _warn_of_renamed_sites(sites, known, progress)
    other_size = sum(feature.grid is not None and feature.grid.width != recipe.size for feature in features)
    if other_size and "size" in arguments.recipe_settings:
        progress.note(f"{counted(other_size, 'feature')} with a size of their own will not be {recipe.size} px wide.")
    return sites


def with_splits(
    sites: Sequence[Site],
    blocks: Blocks,
    recipe: Recipe,
    known: Sequence[Site],
    limit: int | None,
    progress: Progress,
    features: Sequence[Feature],
) -> list[Site]:
    """Give each site its split, with a word on splits that leak or stay empty."""
    sites = assign_splits(sites, blocks, recipe)
    everything = list({site.id: site for site in (*sites, *known)}.values())
    # Blocks keep splits apart, so only a split that a feature states, or once stated, can leak.
    may_leak = bool(known) or any(feature.split for feature in features)
    if may_leak and len(everything) > len(known):
        _warn_of_leaks(everything, recipe, progress)
    if note := missing_splits_note(everything, recipe):
        progress.note(note)
    elif lacking := missing_splits([*sites[:limit], *known], recipe):
        progress.note(f"With `limit={limit}`, no site is in {' or '.join(lacking)} yet.")
    return sites


def _warn_of_kept_splits(
    placed: Sequence[Site], sites: Sequence[Site], known: Sequence[Site], progress: Progress
) -> None:
    stated = {site.grid: site.split for site in placed if site.split}
    known_ids = {site.id for site in known}
    if kept := [site for site in sites if site.id in known_ids and stated.get(site.grid, site.split) != site.split]:
        progress.note(
            f"Warning: a built site keeps its split, so that of {counted(len(kept), 'feature')} is not used: "
            f"{kept[0].id} stays in {kept[0].split}. To change splits, build into another `out`."
        )


def _warn_of_renamed_sites(sites: Sequence[Site], known: Sequence[Site], progress: Progress) -> None:
    asked_ids = {site.id for site in sites}
    known_ids = {site.id for site in known}
    former_ids = {site.grid: site.id for site in known if site.id not in asked_ids}
    if renamed := [site for site in sites if site.id not in known_ids and site.grid in former_ids]:
        progress.note(
            f"Warning: {counted(len(renamed), 'place')} will be stored twice, under an old and a new name: "
            f"{renamed[0].id} is where {former_ids[renamed[0].grid]} is. To avoid that, restore the old names."
        )


def _warn_of_leaks(sites: Sequence[Site], recipe: Recipe, progress: Progress) -> None:
    if leaking := leaks(sites, recipe.split_distance_km):
        progress.note(
            f"Warning: {counted(len(leaking), 'site')}, such as {leaking[0].id}, lie within about "
            f"{recipe.split_distance_km:g} km of another split, because features name their own split."
        )
