"""The stocked places have a date every ten days from 2 May to 21 June 2023."""

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

import sen12builder
from helpers import assert_same_sites, assert_whole, build, files_of, run
from sen12builder.errors import InputError
from simulated import Place, store


def days(dataset, site, axis="time"):
    return [str(time)[5:10] for time in sen12builder.open(dataset).site(site)[axis].values]


@pytest.mark.parametrize("period", [{"end": "2023-05-25"}, {"start": "2023-05-28"}])
def test_a_wider_period_fetches_only_the_new_frames(stocked, tmp_path, undisturbed_pair, period):
    build(stocked, tmp_path, limit=2, **period)
    before = stocked.fetched_items()
    stocked.reset()
    summary = build(stocked, tmp_path, limit=2)
    assert (summary.updated, summary.built, summary.ok) == (2, 0, True)
    assert len(stocked.fetched_items()) == 2 * 6 and not stocked.fetched_items() & before
    assert_same_sites(tmp_path / "out", undisturbed_pair)
    assert_whole(tmp_path / "out")


def test_stored_pixels_keep_their_bytes_and_masks_follow_the_new_dates(stocked, tmp_path):
    places = stocked.places[:1]
    build(stocked, tmp_path, places, masker="ukis", start="2023-05-10", end="2023-06-03")
    shards = [tmp_path / f"out/sites/a.zarr/{name}/c/0/0/0/0" for name in ("s2", "s1")]
    before = [shard.read_bytes() for shard in shards]
    build(stocked, tmp_path, places, masker="ukis")
    assert all(shard.read_bytes().startswith(old) for shard, old in zip(shards, before, strict=True))
    build(stocked, tmp_path, places, tmp_path / "fresh", masker="ukis")
    assert_same_sites(tmp_path / "out", tmp_path / "fresh")


def test_windows_keep_their_anchor(stocked, tmp_path):
    places, settings = stocked.places[:1], {"every": "20d", "max_clear_cloud": 1}
    build(stocked, tmp_path, places, start="2023-05-20", **settings)
    assert days(tmp_path / "out", "a") == ["05-22", "06-11"]
    # Counted from 25 April, a window would begin on 4 June and another on 24 June.
    build(stocked, tmp_path, places, start="2023-04-25", **settings)
    assert days(tmp_path / "out", "a") == ["05-02", "05-22", "06-11"]
    assert sen12builder.open(tmp_path / "out").recipe.anchor == date(2023, 5, 20)


def test_a_site_keeps_its_main_orbit(provider, tmp_path):
    place = Place("field", 4, 47.5)
    for number, day in enumerate(place.series):
        provider.archive.add_optical(place.area, day.time, day.l2a, sun=day.sun)
        if number != 5:
            provider.archive.add_radar(place.area, day.time + timedelta(days=2), day.power, orbit=117)
        if number > 1:
            provider.archive.add_radar(place.area, day.time + timedelta(hours=7), day.power, orbit=44)
    provider.lists = lambda item: item["properties"]["datetime"] < "2023-05-20"
    build(provider, tmp_path, [place], end="2023-05-15")
    provider.reset()
    provider.lists = lambda item: item["properties"]["datetime"] > "2023-05-10"
    build(provider, tmp_path, [place])
    assert sen12builder.open(tmp_path / "out").frames.s1_orbit.tolist() == [117] * 5 + [44]


def test_a_narrower_period_is_refused(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:1])
    before = files_of(tmp_path / "out")
    for period in ({"start": "2023-05-02"}, {"end": "2023-07-30"}, {"start": "2023-06-01", "end": "2023-12-31"}):
        with pytest.raises(InputError, match="never shrinks"):
            build(stocked, tmp_path, stocked.places[:1], **period)
    assert files_of(tmp_path / "out") == before


def test_recent_and_future_days_are_searched_again(provider, tmp_path):
    now = datetime.now(UTC).replace(microsecond=0)
    place = Place("field", 4, 47.5, dates=4, start=now - timedelta(days=35)).add_to(provider.archive)
    period = {"start": (now - timedelta(days=40)).date(), "end": (now + timedelta(days=30)).date()}
    provider.lists = lambda item: item["properties"]["datetime"] < str((now - timedelta(days=10)).date())
    summary = build(provider, tmp_path, [place], **period)
    assert len(days(tmp_path / "out", "field")) == 3 and list(summary.gaps["not_searched"]) == ["field"]
    provider.reset()
    assert build(provider, tmp_path, [place], **period).updated == 1
    place.assert_stored_in(tmp_path / "out")
    provider.reset()
    assert build(provider, tmp_path, [place], **period).skipped == 1
    assert provider.counts["searches"] and not provider.fetched_items()


def test_only_a_refresh_finds_a_scene_that_was_added_long_after(stocked, tmp_path):
    places = stocked.places[:1]
    stocked.lists = lambda item: "20230512" not in item["id"]
    build(stocked, tmp_path, places)
    stocked.reset()
    assert build(stocked, tmp_path, places).skipped == 1 and not stocked.log
    assert build(stocked, tmp_path, places, refresh=True).updated == 1
    assert all("20230512" in item for item in stocked.fetched_items())
    places[0].assert_stored_in(tmp_path / "out")


def test_a_frame_stays_when_the_provider_withdraws_it(stocked, tmp_path):
    places = stocked.places[:1]
    build(stocked, tmp_path, places, end="2023-06-05")
    stocked.lists = lambda item: "20230512" not in item["id"]
    build(stocked, tmp_path, places, refresh=True)
    places[0].assert_stored_in(tmp_path / "out")


def test_an_existing_dataset_needs_no_regions(stocked, tmp_path, undisturbed_pair):
    build(stocked, tmp_path, limit=2, end="2023-05-25")
    out, catalog = tmp_path / "out", stocked.profile(tmp_path)
    assert "2 updated" in run("build", "--out", out, "--catalog", catalog, "--end", "2023-07-31")
    assert_same_sites(out, undisturbed_pair)
    assert "--regions" in run("build", "--out", tmp_path / "new", "--catalog", catalog, status=2)


def test_a_grown_dataset_can_be_frozen(stocked, tmp_path):
    settings = {"every": "20d", "places": stocked.places[:2]}
    copying = {"frozen": tmp_path / "out", "catalog": stocked.profile(tmp_path), "quiet": True}
    for period in ({"start": "2023-05-20", "end": "2023-06-05"}, {}):
        build(stocked, tmp_path, **period, **settings)
        sen12builder.build(out=tmp_path / "following", **copying)
    sen12builder.build(out=tmp_path / "again", **copying)
    for copy in ("following", "again"):
        assert_same_sites(tmp_path / copy, tmp_path / "out")


def test_a_long_series_keeps_its_distant_masks_and_gains_the_same_frames(provider, tmp_path):
    start = datetime(2019, 1, 5, 10, 30, tzinfo=UTC)
    place = Place("field", 4, 47.5, size=32, dates=52, days_apart=30, start=start).add_to(provider.archive)
    settings = {"places": [place], "size": 32, "masker": "ukis", "start": "2019-01-01"}
    provider.page = 1000
    build(provider, tmp_path, end=place.series[-2].time.date() + timedelta(days=9), **settings)
    build(provider, tmp_path, **settings)
    store(tmp_path / "fresh", [place], masker="ukis", start="2019-01-01")
    grown, fresh = (sen12builder.open(tmp_path / name).site("field") for name in ("out", "fresh"))
    place.assert_stored_in(tmp_path / "out")
    np.testing.assert_array_equal(grown.s1_index, fresh.s1_index)
    assert (grown.mask == fresh.mask).mean() > 0.99
    assert json.loads(run("info", tmp_path / "out", "--json"))["not_searched"] == {}
