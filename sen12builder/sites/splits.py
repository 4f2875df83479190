"""Train, validation and test by spatial block, so that no split sees another's ground."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sen12builder.bands import PIXEL_METRES, Array
from sen12builder.recipe import Recipe
from sen12builder.sites.site import EARTH_RADIUS_KM, NO_SPLIT, SPLIT_NAMES, SPLITS, Site, centres, on_sphere_km

BLOCK_SIDES_KM = (200, 100, 50, 25)
SHUFFLES = 48
MAX_SITES_TO_FIT = 2000
# Summed over the splits, their shares may be this far from the recipe's.
SHARE_TOLERANCE = 0.12
KM_PER_DEGREE = np.pi * EARTH_RADIUS_KM / 180
# The Earth is no sphere, so distances get 1% more.
FLATTENING_ALLOWANCE = 1.01
_BLOCK_NUMBERS_PER_ROW = 65536


@dataclass(frozen=True)
class Blocks:
    """How a dataset shares out the globe. It is chosen once, so that new regions move no site.

    `seed` is that of another dataset, whose blocks these are. By default the recipe's counts.
    """

    side_km: int
    shuffle: int
    seed: int | None = None

    def with_seed(self, recipe_seed: int) -> "Blocks":
        """The same blocks, apart from the recipe with this seed."""
        return replace(self, seed=recipe_seed) if self.seed is None else self


def fit_blocks(sites: Sequence[Site], recipe: Recipe) -> Blocks:
    """The largest blocks, and the first shuffle of them, that give these sites usable splits."""
    free = sorted((site for site in sites if not site.split), key=lambda site: site.id)
    if not free:
        return Blocks(BLOCK_SIDES_KM[0], 0)
    step = len(free) // MAX_SITES_TO_FIT + 1
    free = free[::step]
    lonlat = centres(free)
    reach_km = _reach_km(free, recipe)
    wanted_shares = np.array(recipe.split_shares)
    misfits = {}
    for side_km, shuffle in itertools.product(BLOCK_SIDES_KM, range(SHUFFLES)):
        blocks = Blocks(side_km, shuffle)
        counts = np.bincount(_split_numbers(lonlat, reach_km, blocks, recipe), minlength=len(SPLIT_NAMES))
        shares = counts[: len(SPLITS)] / len(free)
        is_missing = ((shares == 0) & (wanted_shares > 0)).tolist()
        share_error = float(abs(shares - wanted_shares).sum())
        if not any(is_missing) and share_error < SHARE_TOLERANCE:
            return blocks
        # To miss train is worst, then val, then test. Only among equals do the shares decide.
        misfits[blocks] = (is_missing, round(share_error, 6))
    return min(misfits, key=lambda blocks: misfits[blocks])


def assign_splits(sites: Sequence[Site], blocks: Blocks, recipe: Recipe) -> list[Site]:
    """Give each site without a split its block's, or `none` if another split's block is near."""
    numbers = _split_numbers(centres(sites), _reach_km(sites, recipe), blocks, recipe)
    return [
        site if site.split else replace(site, split=SPLIT_NAMES[number])
        for site, number in zip(sites, numbers, strict=True)
    ]


def leaks(sites: Sequence[Site], distance_km: float) -> list[Site]:
    """The sites that lie within about `distance_km` of one in another split."""
    from scipy.spatial import KDTree

    used = [site for site in sites if site.split != NO_SPLIT]
    positions = on_sphere_km(centres(used))
    splits = np.array([site.split for site in used])
    half_side_km = _sides_km(used) / 2
    near = np.zeros(len(used), bool)
    for split in SPLITS:
        own = splits == split
        others = ~own
        if own.any() and others.any():
            apart_km, nearest = KDTree(positions[others]).query(positions[own])
            half_diagonals_km = 2**0.5 * (half_side_km[own] + half_side_km[others][nearest])
            near[own] = apart_km < distance_km + half_diagonals_km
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
        f"{BLOCK_SIDES_KM[-1]} km. Add sites elsewhere, give features a 'split', or load the split 'all'."
    )


def _sides_km(sites: Sequence[Site]) -> Array:
    widths = np.array([site.grid.width for site in sites])
    return np.asarray(widths * PIXEL_METRES / 1000)


def _reach_km(sites: Sequence[Site], recipe: Recipe) -> Array:
    """From a site's centre past its corner to the least distance between splits."""
    half_diagonal_km = _sides_km(sites) / 2**0.5
    return np.asarray(FLATTENING_ALLOWANCE * (half_diagonal_km + recipe.split_distance_km))


def _split_numbers(lonlat: Array, reach_km: Array, blocks: Blocks, recipe: Recipe) -> Array:
    """The split of each place's block, or no split if a block of another is in reach."""
    lon, lat = lonlat.T
    reach_lat = reach_km / KM_PER_DEGREE
    poleward_lat = np.minimum(abs(lat) + reach_lat, 89)
    reach_lon = reach_lat / np.cos(np.radians(poleward_lat))
    # Probes closer together than a block is wide meet every block in reach.
    probe_count = int(2.5 * reach_km.max(initial=0) / blocks.side_km) + 2
    offsets = np.linspace(-1, 1, probe_count)
    probe_lon = lon + offsets[:, None, None] * reach_lon
    probe_lat = lat + offsets[:, None] * reach_lat
    own = _block_split(lon, lat, blocks, recipe)
    probed = _block_split(probe_lon, probe_lat, blocks, recipe)
    all_agree = (probed == own).all(axis=(0, 1))
    return np.where(all_agree, own, SPLIT_NAMES.index(NO_SPLIT))


def _block_split(lon: Array, lat: Array, blocks: Blocks, recipe: Recipe) -> Array:
    """The number of the split that the block under each place belongs to."""
    state = _block_numbers(lon, lat, blocks.side_km)
    seed = recipe.seed if blocks.seed is None else blocks.seed
    for salt in (seed, blocks.shuffle):
        state = _splitmix64(state, salt)
    # The upper 53 bits are as many as a float holds.
    uniform = (state >> 11) / 2**53
    boundaries = np.cumsum(recipe.split_shares)[:-1]
    return np.asarray(boundaries.searchsorted(uniform, side="right"))


def _block_numbers(lon: Array, lat: Array, side_km: int) -> Array:
    """uint64. Rows have fewer blocks towards the poles, so that all are about square."""
    side_degrees = side_km / KM_PER_DEGREE
    row = np.floor((lat + 90) / side_degrees)
    row_lat = (row + 0.5) * side_degrees - 90
    blocks_in_row = np.maximum(np.floor(360 / side_degrees * np.cos(np.radians(row_lat))), 1)
    turns_from_antimeridian = (lon + 180) % 360 / 360
    column = np.floor(turns_from_antimeridian * blocks_in_row)
    return np.asarray(row * _BLOCK_NUMBERS_PER_ROW + column).astype(np.uint64)


def _splitmix64(state: Array, salt: int) -> Array:
    """A hash that is written out here, so that no library's version can change it under a dataset."""
    state = state + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return np.asarray(state ^ (state >> 31))
