from datetime import timedelta

import shapely
from hypothesis import given
from hypothesis import strategies as st

from sen12builder.catalog.scene import Overpass, Scene
from sen12builder.recipe import Recipe
from sen12builder.sources.stac.candidates import Candidates
from sen12builder.sources.stac.pairing import choose
from simulated import START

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
