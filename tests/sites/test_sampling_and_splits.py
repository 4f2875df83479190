import json
from collections import Counter

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import sen12builder
from helpers import QUICK, run
from sen12builder.errors import InputError
from sen12builder.recipe import Recipe
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import Feature, read_regions
from sen12builder.sites.sampling import sample_sites
from sen12builder.sites.site import centres, on_sphere_km
from sen12builder.sites.splits import Blocks, assign_splits, fit_blocks, missing_splits_note
from sen12builder.support.bundled import bundled

CONTINENTS = [
    (-130, 15, -60, 70),
    (-82, -55, -35, 10),
    (-10, 37, 40, 70),
    (-17, -35, 50, 33),
    (60, 10, 150, 70),
    (112, -45, 178, -11),
]


def test_the_documented_command_reproduces_the_bundled_world(tmp_path):
    run("sample", "--sites", 1000, "--seed", 0, "--min-distance", 50, "--out", tmp_path / "world.geojson")
    assert (tmp_path / "world.geojson").read_text() == (bundled("regions") / "world.geojson").read_text()
    assert "exists" in run("sample", "--out", tmp_path / "world.geojson", status=2)


def test_the_bundled_world_is_balanced_and_spread_from_its_start():
    sites = place_sites(read_regions("world"), 64)
    lonlat = centres(sites)
    assert len(sites) == 1000 and {site.grid.width for site in sites} == {512}
    assert all(shapely.contains_xy(shapely.box(*box), *lonlat[:48].T).any() for box in CONTINENTS)
    assert not shapely.contains_xy(shapely.box(-55, 62, -30, 85), *lonlat.T).any() and lonlat[:, 1].min() > -56
    for stratum, classes in (("climate", 5), ("land_cover", 8)):
        counts = Counter(site.properties[stratum] for site in sites)
        assert len(counts) == classes and all(0.6 < count * classes / 1000 < 1.4 for count in counts.values())


def test_equal_area_sampling_keeps_its_distance_and_its_bounds():
    within = shapely.Polygon([(-5, 10), (30, 10), (30, 60)])
    lonlat = centres(sample_sites(300, seed=1, balanced=False, min_distance_km=80, within=[within]))
    assert KDTree(on_sphere_km(lonlat)).query(on_sphere_km(lonlat), 2)[0][:, 1].min() >= 80
    assert shapely.contains_xy(within.buffer(0.06), *lonlat.T).all()
    covers = Counter(site.properties["land_cover"] for site in sample_sites(1000, balanced=False))
    assert covers["urban"] < 20 < covers["barren"]


def test_land_that_is_too_small_says_so():
    with pytest.raises(InputError, match=r"Only about \d+ sites fit"):
        sample_sites(500, within=[shapely.box(2, 47, 3, 48)])
    with pytest.raises(InputError, match="no land"):
        sample_sites(1, within=[shapely.box(-40, 30, -35, 35)])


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


def test_a_features_own_split_wins_with_a_warning_and_its_properties_travel(stocked, tmp_path, capsys):
    columns = {"name": ["one", "two"], "split": ["Validation", "test"], "climate": ["arid", "polar"], "rank": [1, 2]}
    regions = geopandas.GeoDataFrame(columns, geometry=geopandas.points_from_xy([1, 1.0003], [47.5, 47.5]), crs=4326)
    sen12builder.build(regions, tmp_path / "out", catalog=stocked.profile(tmp_path), **QUICK)
    assert "Warning: 2 sites" in capsys.readouterr().err
    sites = sen12builder.open(tmp_path / "out").sites
    assert sites[["split", "climate", "rank"]].values.tolist() == [["val", "arid", 1], ["test", "polar", 2]]
    assert json.loads(run("info", tmp_path / "out", "--json"))["splits"] == {"train": 0, "val": 1, "test": 1, "none": 0}
    sen12builder.build(regions[:1].assign(split="train"), tmp_path / "out", catalog=stocked.profile(tmp_path))
    assert "one stays in val" in capsys.readouterr().err
