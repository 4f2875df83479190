"""Train, validation and test by spatial block, so that no split sees another's ground."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sen12builder.bands import PIXEL_METRES, Array
from sen12builder.recipe import Recipe
from sen12builder.sites.site import EARTH_RADIUS_KM, NO_SPLIT, SPLITS, Site, centres, on_sphere_km

BLOCK_SIDES_KM = (200, 100, 50, 25)
SHUFFLES = 48
MAX_SITES_TO_FIT = 2000
KM_PER_DEGREE = np.pi * EARTH_RADIUS_KM / 180


@dataclass(frozen=True)
class Blocks:
    """How a dataset shares out the globe. It is chosen once, so that new regions move no site."""

    side_km: int
    shuffle: int


def fit_blocks(sites: Sequence[Site], recipe: Recipe) -> Blocks:
    """The largest blocks, and the first shuffle of them, that give these sites usable splits."""
    free = sorted((site for site in sites if not site.split), key=lambda site: site.id)
    free = free[:: len(free) // MAX_SITES_TO_FIT + 1]
    if not free:
        return Blocks(BLOCK_SIDES_KM[0], 0)
    lonlat, reach_km, wanted = centres(free), _reach_km(free, recipe), np.array(recipe.split_shares)
    tried = []
    for blocks in itertools.starmap(Blocks, itertools.product(BLOCK_SIDES_KM, range(SHUFFLES))):
        shares = np.bincount(_split_numbers(lonlat, reach_km, blocks, recipe), minlength=4)[:3] / len(free)
        lacking, off = ((shares == 0) & (wanted > 0)).tolist(), float(abs(shares - wanted).sum())
        if not any(lacking) and off < 0.12:
            return blocks
        tried.append(((lacking, round(off, 6)), blocks))
    return min(tried, key=lambda entry: entry[0])[1]


def assign_splits(sites: Sequence[Site], blocks: Blocks, recipe: Recipe) -> list[Site]:
    """Give each site without a split its block's, or `none` if another split's block is near."""
    numbers = _split_numbers(centres(sites), _reach_km(sites, recipe), blocks, recipe)
    names = (*SPLITS, NO_SPLIT)
    return [site if site.split else replace(site, split=names[n]) for site, n in zip(sites, numbers, strict=True)]


def leaks(sites: Sequence[Site], distance_km: float) -> list[Site]:
    """The sites that lie within about `distance_km` of one in another split."""
    from scipy.spatial import KDTree

    used = [site for site in sites if site.split != NO_SPLIT]
    positions, split = on_sphere_km(centres(used)), np.array([site.split for site in used])
    half_km = np.array([site.grid.width * PIXEL_METRES / 2000 for site in used])
    near = np.zeros(len(used), bool)
    for name in SPLITS:
        own = split == name
        if own.any() and not own.all():
            apart_km, nearest = KDTree(positions[~own]).query(positions[own])
            near[own] = apart_km < distance_km + 2**0.5 * (half_km[own] + half_km[~own][nearest])
    return list(itertools.compress(used, near))


def missing_splits(sites: Sequence[Site], recipe: Recipe) -> list[str]:
    """The splits that should have a site, and have none."""
    used = {site.split for site in sites}
    return [name for name, share in zip(SPLITS, recipe.split_shares, strict=True) if share and name not in used]


def missing_splits_note(sites: Sequence[Site], recipe: Recipe) -> str | None:
    """Why some split has no site, if one has none."""
    if not (empty := missing_splits(sites, recipe)):
        return None
    return (
        f"No site is in {' or '.join(empty)}: splits need sites in separate blocks of at least "
        f"{BLOCK_SIDES_KM[-1]} km. Add sites elsewhere, give features a 'split', or load split=\"all\"."
    )


def _reach_km(sites: Sequence[Site], recipe: Recipe) -> Array:
    """From a site's centre past its corner to the least distance, with 1% for the Earth's flattening."""
    half_diagonal_km = np.array([site.grid.width for site in sites]) * PIXEL_METRES / 1000 / 2**0.5
    return np.asarray(1.01 * (half_diagonal_km + recipe.split_distance_km))


def _split_numbers(lonlat: Array, reach_km: Array, blocks: Blocks, recipe: Recipe) -> Array:
    lon, lat = lonlat.T
    reach_lat = reach_km / KM_PER_DEGREE
    reach_lon = reach_lat / np.cos(np.radians(np.minimum(abs(lat) + reach_lat, 89)))
    # Probes closer together than a block is wide meet every block in reach.
    probes = np.linspace(-1, 1, int(2.5 * reach_km.max(initial=0) / blocks.side_km) + 2)
    own = _block_split(lon, lat, blocks, recipe)
    near = _block_split(lon + probes[:, None, None] * reach_lon, lat + probes[:, None] * reach_lat, blocks, recipe)
    return np.where((near == own).all((0, 1)), own, len(SPLITS))


def _block_split(lon: Array, lat: Array, blocks: Blocks, recipe: Recipe) -> Array:
    side = blocks.side_km / KM_PER_DEGREE
    row = np.floor((lat + 90) / side)
    across = np.maximum(np.floor(360 / side * np.cos(np.radians((row + 0.5) * side - 90))), 1)
    column = np.floor((lon + 180) % 360 / 360 * across)
    state = (row * 65536 + column).astype(np.uint64)
    for salt in (recipe.seed, blocks.shuffle):
        # SplitMix64, which no library's version can change under a dataset.
        state = state + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
        state = (state ^ state >> 27) * 0x94D049BB133111EB
        state ^= state >> 31
    return np.asarray(np.cumsum(recipe.split_shares)[:2].searchsorted((state >> 11) / 2**53, side="right"))
