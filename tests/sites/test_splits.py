from collections import Counter

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from sen12builder.recipe import Recipe
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import Feature
from sen12builder.sites.splits import Blocks, assign_splits, fit_blocks, missing_splits_note


def scattered(centre, spread, count, seed, size=512):
    points = (centre + np.random.default_rng(seed).uniform(-spread, spread, (count, 2))).tolist()
    return place_sites([Feature("", "", {}, points)], size)


@given(
    st.sampled_from([(10, 45), (180, -17), (25, 70), (30, 0)]),
    st.integers(0, 1000),
    st.sampled_from([25, 100]),
    st.sampled_from([0, 2, 12]),
)
def test_splits_keep_their_distance(centre, seed, side_km, distance_km):
    recipe = Recipe(seed=seed, split_shares=(0.4, 0.3, 0.3), split_distance_km=distance_km)
    sites = assign_splits(scattered(centre, 0.7, 150, seed), Blocks(side_km, 0), recipe)
    epsg = sites[0].grid.epsg
    ground = [
        shapely.union_all([shapely.Polygon(s.grid.outline(epsg)) for s in sites if s.split == name])
        for name in ("train", "val", "test")
    ]
    assert not (shapely.distance(ground, np.roll(ground, 1)) < 1000 * distance_km + 1).any()


@pytest.mark.parametrize(("count", "spread"), [(3, 20), (10, 20), (60, 0.6), (3000, 30)])
def test_small_and_large_datasets_get_usable_splits(count, spread):
    sites, recipe = scattered((20, 10), spread, count, 0, 256), Recipe()
    sites = assign_splits(sites, fit_blocks(sites, recipe), recipe)
    counts = Counter(site.split for site in sites)
    assert missing_splits_note(sites, recipe) is None and counts["train"] >= max(counts["val"], counts["test"])
    assert count < 100 or abs(counts["train"] / count - 0.8) < 0.08


def test_a_lone_site_trains_and_is_told_why_there_is_no_test():
    sites, recipe = scattered((20, 10), 1, 1, 0), Recipe()
    sites = assign_splits(sites, fit_blocks(sites, recipe), recipe)
    assert sites[0].split == "train" and "No site is in val or test" in missing_splits_note(sites, recipe)
