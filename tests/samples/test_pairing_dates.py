"""Snow, change, chosen dates and alignment, on simulated ground under a clear sky."""

import functools
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import sen12builder
from helpers import run
from sen12builder.bands import Scl
from sen12builder.errors import InputError
from sen12builder.imaging import registration
from sen12builder.torch import Sen12Dataset
from simulated import Place, store

SNOWY, OVERCAST, BURNT, HALF_COVERED = (0, 1, 3, 4), 2, 8, 7


def under_a_clear_sky(place):
    """Every date shows the ground of the first that is clear."""
    clear = next(one for one in place.series if not np.isin(one.scl, (3, 8, 9, 10)).any())
    bands, scl = {band: pixels.copy() for band, pixels in clear.bands.items()}, clear.scl.copy()
    for one in place.series:
        one.scl[:] = scl
        for band, pixels in bands.items():
            one.bands[band][:] = pixels
    return place


def paint(one, part, scl, **by_band):
    one.scl[part] = scl
    for band, pixels in one.bands.items():
        pixels[part] = by_band.get(band, by_band["others"])


@pytest.fixture(scope="module")
def winter(tmp_path_factory):
    places = [under_a_clear_sky(Place(name, lon, 45, dates=10, platforms="AB")) for name, lon in (("a", 2), ("b", 5))]
    series = places[0].series
    for number in SNOWY:
        paint(series[number], np.s_[:], Scl.BARE, B11=600, B12=500, others=8000)
    # Ice cloud has the colours of snow.
    paint(series[OVERCAST], np.s_[:], Scl.CLOUD, B11=900, others=7000)
    paint(series[HALF_COVERED], np.s_[:20], Scl.CLOUD, B11=900, others=7000)
    paint(series[BURNT], np.s_[:], Scl.BARE, others=400)
    return store(tmp_path_factory.mktemp("winter") / "dataset", places, end="2023-08-31")


def numbers(times):
    first = Place.start.timestamp()
    return [round((time - first) / 864_000) for time in np.ravel(times).tolist()]


def samples(dataset, **limits):
    """The inputs of each target of the site with snow."""
    data = Sen12Dataset(dataset, "all", where={"name": "a"}, **{"inputs": 2} | limits)
    return {numbers(sample["target_time"])[0]: numbers(sample["time"]) for sample in data}


def test_snow_is_stored_by_cell_and_carried_under_cloud(winter):
    frames = sen12builder.open(winter).frames.query("site == 'a'")
    assert frames.snow.round(2).tolist() == [1] * 5 + [0] * 5
    assert frames.cells_snow[0].tolist() == [32 * 32] * 4


def test_an_input_and_its_target_agree_in_snow(winter):
    assert samples(winter)[4] == [2, 3] and samples(winter)[5] == [6, 7]
    assert samples(winter, max_snow_change=None)[4] == [3, 5]
    assert set(samples(winter, max_snow=0.1)) == {5, 6, 8, 9}
    with pytest.raises(InputError, match="too few show the same ground"):
        samples(winter, inputs=5)


def test_change_is_judged_on_ground_that_both_dates_see(winter):
    assert samples(winter, max_snow=0)[9] == [HALF_COVERED, BURNT]
    assert samples(winter, max_snow=0, max_change=0.02) == {5: [6, 7], 6: [5, 7], 9: [6, 7]}


@pytest.mark.parametrize(
    ("limits", "dates"),
    [
        ({"start": "2023-06-21", "end": "2023-07"}, {5, 6, 7, 8, 9}),
        ({"months": [7]}, {6, 7, 8, 9}),
        ({"months": "5"}, {0, 1, 2}),
        ({"platforms": ["sentinel-2b", "S1A"]}, {1, 3, 5, 7, 9}),
        ({"exclude": ["b", "a/2023-05", ("a", date(2023, 7, 1)), "2023/07/11"]}, {3, 4, 5, 8, 9}),
        ({"exclude": {"a": ["2023-05", np.datetime64("2023-07-01T10:30")], "b": 2023}}, {3, 4, 5, 7, 8, 9}),
        ({"exclude": np.array([["b", "2023"], ["a", "2023-05"]])}, {3, 4, 5, 6, 7, 8, 9}),
        ({"exclude": np.datetime64("2023-05")}, {3, 4, 5, 6, 7, 8, 9}),
        ({"exclude": np.array(["b,a/2023-05"])}, {3, 4, 5, 6, 7, 8, 9}),
    ],
)
def test_no_sample_holds_a_date_that_was_left_out(winter, limits, dates):
    found = samples(winter, max_snow_change=None, **limits)
    assert set(found).union(*found.values()) == dates


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"exclude": "c"}, "no site 'c'"),
        ({"exclude": "a/May"}, "'May' is not a day"),
        ({"months": [13]}, "less than or equal to 12"),
        ({"platforms": "landsat"}, "no satellite"),
        ({"platforms": "S1B"}, "the target has no radar"),
        ({"start": 2024}, "the date is not wanted"),
        ({"start": 2024, "end": 2023}, "is after"),
    ],
)
def test_a_wrong_limit_is_named(winter, limits, message):
    with pytest.raises(InputError, match=message):
        samples(winter, **limits)


@settings(max_examples=25)
@given(
    st.integers(1, 4), st.booleans(), st.sampled_from([15, 35, 90]), st.sampled_from([None, 0.02]), st.integers(0, 9)
)
def test_a_target_is_offered_exactly_when_enough_dates_are_like_it(winter, inputs, past_only, max_days, change, seed):
    def alike(target, other):
        is_burnt_and_seen = BURNT in (target, other) and change is not None
        in_reach = 0 < abs(target - other) * 10 <= max_days and not (past_only and other > target)
        return in_reach and (target < 5) == (other < 5) and not is_burnt_and_seen

    targets = set(range(10)) - {OVERCAST, HALF_COVERED}
    expected = {target for target in targets if sum(alike(target, other) for other in range(10)) >= inputs}
    limits = {"inputs": inputs, "past_only": past_only, "max_days": max_days, "max_change": change}
    try:
        found = samples(winter, varies=True, seed=seed, **limits)
    except InputError:
        found = {}
    assert set(found) == expected
    assert all(alike(target, other) for target, others in found.items() for other in others)


def test_export_and_evaluate_take_the_limits(winter, tmp_path):
    run("export", winter, "--out", tmp_path / "out", "--max-snow", 0.1, "--exclude", "b", "--months", 6, "--months", 5)
    assert [path.name for path in (tmp_path / "out").glob("*/*_s2.tif")] == ["a_20230621T103021_s2.tif"]
    assert len(list((tmp_path / "out").glob("*/*_s1.tif"))) == 1
    assert "another layout or limits" in run("export", winter, "--out", tmp_path / "out", status=2)
    assert "--max-change is for --layout triplets" in run("export", winter, "--max-change", 0.1, status=2)
    assert "4 samples" in run("evaluate", winter, "--split", "all", "--max-snow", 0, "--exclude", "b")


def test_frames_are_moved_back_by_their_shifts(tmp_path):
    place = under_a_clear_sky(Place("a", 2, 45, size=192, dates=10, days_apart=5))
    moves = {1: (0.5, 0), 4: (-1.3, 0.8), 7: (2.1, -2.1)}
    for number, move in moves.items():
        for pixels in place.series[number].bands.values():
            pixels[:] = ndimage.shift(pixels.astype(float), move, mode="nearest").clip(1)
    dataset = store(tmp_path / "dataset", [place])
    load = functools.partial(Sen12Dataset, dataset, "all", task="sequence", raw=True)
    stored, aligned = load()[0], load(align=True)[0]

    def distance(sample, number):
        inner = sample["s2"].numpy()[..., 8:-8, 8:-8]
        edges = [registration.optical_edges(inner[date, [3, 7]], inner[date, 0] > 0) for date in (number, 0)]
        return registration.measure(*edges).length

    for number, move in moves.items():
        assert distance(stored, number) == pytest.approx(np.hypot(*move), abs=0.15)
        assert distance(aligned, number) < 0.2
    # What lay beyond the site is no data, and nothing else is.
    absent = aligned["s2"][7, 0].numpy() == 0
    assert absent[-2:].all() and absent[:, :2].all() and not absent[:-2, 2:].any()
    np.testing.assert_array_equal(aligned["mask"][7] == 255, absent)
