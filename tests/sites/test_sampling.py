from collections import Counter

import pytest
import shapely
from scipy.spatial import KDTree

from helpers import run
from sen12builder.errors import InputError
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import read_regions
from sen12builder.sites.sampling import sample_sites
from sen12builder.sites.site import centres, on_sphere_km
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
    assert shapely.contains_xy(shapely.box(*CONTINENTS[2]), *lonlat[:3].T).all() and abs(lonlat[:20, 1]).max() < 60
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
