import json
from datetime import timedelta

import shapely
from hypothesis import given
from hypothesis import strategies as st

import sen12builder
from helpers import QUICK, START, Place, build_arguments, run
from sen12builder.catalog.scene import Overpass, Scene
from sen12builder.recipe import Recipe
from sen12builder.sites.mgrs import Tile
from sen12builder.sites.sampling import write_sites
from sen12builder.sites.site import Site
from sen12builder.sources.stac.pairing import Candidates, choose

RECIPE = Recipe(start="2023-05-02", end="2023-07-31")


def overpass(hours, orbit=-1):
    return Overpass((Scene("", "", "", "", START + timedelta(hours=hours), {}, shapely.Point(), relative_orbit=orbit),))


def test_the_main_orbit_is_preferred_to_a_nearer_pass():
    optical = tuple(overpass(24 * day) for day in (0, 12, 24, 36))
    radar = (
        overpass(1, orbit=7),
        overpass(60, 9),
        overpass(12 * 24 + 60, 9),
        overpass(24 * 24 + 60, 9),
        overpass(36 * 24 + 70, 7),
    )
    partners = choose(Candidates(optical, radar), RECIPE, {}).partners
    assert [partners[date] for date in optical] == list(radar[1:])


@given(
    st.dictionaries(st.integers(0, 80), st.sampled_from([0, 0.005, 0.3, 1]), min_size=1), st.sets(st.integers(-3, 83))
)
def test_each_window_keeps_its_best_paired_date_and_a_clear_one(cloud_by_day, radar_days):
    optical = {day: overpass(24 * day) for day in sorted(cloud_by_day)}
    radar = tuple(overpass(24 * day + 7) for day in sorted(radar_days))
    chosen = choose(
        Candidates(tuple(optical.values()), radar), RECIPE, {optical[d]: c for d, c in cloud_by_day.items()}
    )

    def gap(day):
        return min([hours for other in radar_days if (hours := abs(24 * (other - day) + 7)) <= 72], default=999)

    expected = set()
    for window in {day // 12 for day in optical}:
        days = [day for day in optical if day // 12 == window]
        expected |= {min(days, key=gap), min([day for day in days if cloud_by_day[day] < 0.01] or days, key=gap)}
    assert chosen.optical == tuple(optical[day] for day in sorted(expected))
    assert set(chosen.radar) == set(chosen.partners.values())
    assert all(abs(partner.time - date.time) <= timedelta(days=3) for date, partner in chosen.partners.items())


def test_plan_reads_no_pixel_and_foresees_the_download_of_a_snapped_site(provider, tmp_path):
    place = Place("snapped", 0, 0, size=512, dates=7, margin=0)
    place.grid = Tile(32631, 4, 50).cell(3, 3, 512)
    place.add_to(provider.archive)
    write_sites(
        [Site("snapped", place.grid), Site("sea", Tile(32626, 4, 40).cell(3, 3, 512))], tmp_path / "sites.geojson"
    )
    _, *options = build_arguments(
        provider, tmp_path, tmp_path / "out", [place], regions=tmp_path / "sites.geojson", size=512
    )
    figures = json.loads(run("plan", *options, "--json").partition("\n}")[0] + "}")
    assert (figures["optical_dates"], figures["radar_dates"], figures["median_gap_days"]) == (7, 7, 1.29)
    assert figures["empty"] == {"sea": "no optical acquisitions"}
    assert not provider.ranges() and not (tmp_path / "out").exists()
    provider.reset()
    sen12builder.build(
        tmp_path / "sites.geojson", tmp_path / "out", catalog=provider.profile(), **QUICK | {"size": 512}
    )
    assert abs(figures["download_bytes"] / provider.counts["bytes"] - 1) < 0.25
    assert abs(figures["stored_bytes"] / sen12builder.open(tmp_path / "out").sites.bytes.sum() - 1) < 0.5

    import tifffile

    for band in ("B02", "B03", "B04", "B08"):
        assert len(provider.ranges(band)) == 7
        for path, (start, stop) in provider.ranges(band):
            with tifffile.TiffFile(provider.folder / path.removeprefix("/blob/")) as file:
                assert stop - start in file.pages.first.databytecounts
