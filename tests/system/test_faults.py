import logging
import random
import threading
import time
from collections import Counter
from datetime import timedelta
from email.utils import formatdate

import numpy as np
import pytest

import sen12builder
from helpers import build, build_arguments, run
from provider import TOKEN_SECRET, Provider
from sen12builder.cluster import tasks
from sen12builder.net.retry import seconds_until
from sen12builder.pipeline import update
from sen12builder.storage.folder import Folder
from simulated import Place

IMPATIENT = {"patience_s": 1}


@pytest.mark.parametrize("hashes", [True, False])
def test_a_hostile_provider_costs_no_pixel_and_leaks_no_token(stocked, tmp_path, caplog, hashes):
    stocked.hashes = hashes
    rng, faults = random.Random(0), Counter()

    def fault(path, span):
        kinds = [429, 503, 504] + (["html"] if not span else ["cut", "flip", "zero"] if span[0] else ["cut", "html"])
        faults[kind := rng.choice(kinds) if rng.random() < 0.15 else None] += 1
        return kind

    stocked.fault, stocked.token_life, stocked.latency = fault, 0.5, 0.01
    with caplog.at_level(logging.DEBUG):
        summary = build(stocked, tmp_path, stocked.places[:2])
    assert summary.ok and not summary.frames_lost
    assert all(faults[kind] for kind in (429, 503, "cut", "flip", "zero")) and stocked.counts["tokens"] > 2
    for place in stocked.places[:2]:
        place.assert_stored_in(tmp_path / "out")
    assert TOKEN_SECRET not in caplog.text
    assert not [
        path for path in (tmp_path / "out").rglob("*") if path.is_file() and TOKEN_SECRET.encode() in path.read_bytes()
    ]


def once(kind, part):
    struck = []

    def fault(path, span):
        if part in path and (not span or span[0]) and not struck:
            struck.append(time.monotonic())
            return kind
        return None

    return fault


def test_a_stalled_body_is_fetched_again(stocked, tmp_path):
    stocked.fault = once("stall", "B03")
    assert build(stocked, tmp_path, stocked.places[:1], profile={"timeout_s": 0.5}).ok
    stocked.places[0].assert_stored_in(tmp_path / "out")
    assert max(Counter(stocked.ranges("B03")).values()) == 2


def test_a_forbidden_read_gets_a_new_token(stocked, tmp_path):
    stocked.fault = once(403, "B03")
    assert build(stocked, tmp_path, stocked.places[:1]).ok
    assert stocked.counts["tokens"] == 3
    stocked.places[0].assert_stored_in(tmp_path / "out")


def test_retry_after_is_obeyed(stocked, tmp_path):
    times = []

    def fault(path, span):
        times.extend([time.monotonic()] * (path == "/stac/search"))
        return 429 if path == "/stac/search" and times[-1] - times[0] < 0.9 else None

    stocked.fault, stocked.retry_after = fault, 1
    assert build(stocked, tmp_path, stocked.places[:1], profile=IMPATIENT).ok
    assert sum(moment - times[0] < 0.9 for moment in times) <= 2
    assert 8 < seconds_until(formatdate(time.time() + 10, usegmt=True)) <= 10
    assert seconds_until("soon") == 0


@pytest.mark.parametrize("kind", [404, "flip"])
def test_a_file_that_is_gone_or_corrupt_for_good_drops_its_frame(stocked, tmp_path, kind):
    place = stocked.places[0]
    stocked.fault = lambda path, span: kind if "20230512T103021" in path and "B8A" in path and span[0] else None
    output = run(*build_arguments(stocked, tmp_path, tmp_path / "out", [place]))
    assert "1 frame dropped" in output and TOKEN_SECRET not in output
    place.assert_optical(sen12builder.open(tmp_path / "out").site("a"), [0, 2, 3, 4, 5])
    assert "1 file lost" in run("info", tmp_path / "out")


@pytest.fixture
def any_loss_allowed(monkeypatch):
    """In a series of two dates, one frame is already over a fifth."""
    monkeypatch.setattr(update, "MAX_SHARE_LOST", 1)


@pytest.mark.usefixtures("any_loss_allowed")
def test_a_lost_half_is_never_stored_as_no_data_and_a_lost_partner_is_replaced(provider, tmp_path):
    place = Place("a", 2, 45, dates=2, days_apart=1)
    first, second = place.series
    provider.archive.add_optical(place.area, first.time, first.l2a)
    last_row = (place.area.top - place.grid.top) // 10 + 59
    nearly_all = {
        band: np.where(np.arange(place.area.height)[:, None] < last_row, pixels, 0)
        for band, pixels in second.l2a.items()
    }
    assert 0.9 < (place.cut(nearly_all["B02"]) > 0).mean() < 1
    provider.archive.add_optical(place.area, second.time, nearly_all)
    gone = [provider.archive.add_optical(place.area, second.time, second.l2a, baseline="03.01")["id"]]
    gone += [provider.archive.add_radar(place.area, date.radar_time, date.power)["id"] for date in place.series][:1]
    provider.fault = lambda path, span: 404 if any(name in path for name in gone) else None
    assert build(provider, tmp_path, [place], every="1d").frames_lost == 2
    site = sen12builder.open(tmp_path / "out").site("a")
    place.assert_optical(site, [0])
    np.testing.assert_allclose(site.s1, 10 * np.log10(place.cut([second.power])), atol=0.0051)


@pytest.mark.parametrize("status", [503, 403, 404])
def test_a_failing_site_spares_the_others_and_a_rerun_finishes_it(stocked, tmp_path, status):
    corner = f"{stocked.places[1].area.left:.0f}"
    stocked.fault = lambda path, span: status if corner in path and "VV" in path else None
    summary = build(stocked, tmp_path, profile=IMPATIENT)
    assert (summary.built, list(summary.failed), summary.stopped) == (4, ["b"], None)
    assert f"HTTP {status}" in summary.failed["b"] and TOKEN_SECRET not in summary.failed["b"]
    assert "b: " in run("info", tmp_path / "out")
    stocked.reset()
    assert build(stocked, tmp_path).built == 1
    stocked.places[1].assert_stored_in(tmp_path / "out")
    assert "Failed" not in run("info", tmp_path / "out")


def test_a_provider_that_goes_down_stops_the_build(stocked, tmp_path):
    stocked.fault = lambda path, span: 503 if len(stocked.log) > 30 else None
    places = [Place(f"p{number}", 1 + number, 47.5) for number in range(60)]
    summary = build(stocked, tmp_path, places, profile=IMPATIENT)
    assert "site after site" in summary.stopped
    # Sites that are under way when it happens do not count if they were served some files.
    assert 3 <= len(summary.failed) < 10


def test_a_file_replaced_in_mid_read_fails_the_site(provider, tmp_path):
    place = Place("a", 2, 45, dates=1).add_to(provider.archive)
    provider.fault = lambda path, span: next(provider.folder.glob("*/B04.tif")).touch() if "B04" in path else None
    assert "was replaced" in build(provider, tmp_path, [place]).failed["a"]


def test_the_profiles_limit_on_connections_holds(stocked, tmp_path):
    stocked.latency = 0.003
    assert build(stocked, tmp_path, stocked.places[:3], profile={"connections": 4}).ok
    assert 2 <= stocked.counts["most in flight"] <= 4


def test_credentials_go_to_the_signed_hosts_only(tmp_path, monkeypatch):
    monkeypatch.setenv("PC_SDK_SUBSCRIPTION_KEY", "KEY")
    with Provider(tmp_path / "provider") as server:
        places = [Place("a", 2, 45, dates=1).add_to(server.archive)]
        assert build(server, tmp_path, places).ok
        assert server.counts["ocp-apim-subscription-key"] == server.counts["tokens"] == 2
        for item in server.archive.items:
            for asset in item["assets"].values():
                asset["href"] = asset["href"].replace("127.0.0.1", "localhost")
        assert "HTTP 409" in build(server, tmp_path, places, tmp_path / "other").failed["a"]


def test_a_remote_catalog_cannot_name_local_files(provider, tmp_path):
    provider.archive.base = f"{provider.folder}/"
    summary = build(provider, tmp_path, [Place("a", 2, 45, dates=1).add_to(provider.archive)])
    assert "unsupported address" in summary.failed["a"]


def test_sites_that_always_fail_do_not_stop_the_rest(stocked, tmp_path):
    corners = [f"{place.area.epsg}_{place.area.left:.0f}" for place in stocked.places[:4]]
    stocked.fault = lambda path, span: 503 if "VV" in path and any(corner in path for corner in corners) else None
    summary = build(stocked, tmp_path, profile=IMPATIENT)
    assert (summary.built, len(summary.failed), summary.stopped) == (1, 4, None)


def test_neighbours_that_all_wait_for_one_file_also_stop_the_build(stocked, tmp_path):
    stocked.fault = lambda path, span: 503 if span else None
    places = [Place(f"p{number}", 1, 47.5) for number in range(20)]
    assert len(build(stocked, tmp_path, places, profile=IMPATIENT).failed) == 3


def test_a_wrong_asset_name_is_no_empty_site(stocked, tmp_path):
    wrong = {"collections.sentinel-2-l2a.assets.B02": "blue"}
    assert "missing band B02" in build(stocked, tmp_path, stocked.places[:1], profile=wrong).failed["a"]
    assert build(stocked, tmp_path, stocked.places[:1]).built == 1


def test_one_odd_optical_item_does_not_hide_that_there_is_no_radar(provider, tmp_path):
    place = Place("a", 2, 45, dates=2)
    for date in place.series:
        provider.archive.add_optical(place.area, date.time, date.l2a)
    del provider.archive.items[0]["assets"]["B11"]
    summary = build(provider, tmp_path, [place])
    assert not summary.failed and summary.empty == 1


@pytest.mark.usefixtures("any_loss_allowed")
def test_a_clear_date_stays_when_its_radar_is_lost(provider, tmp_path):
    place = Place("a", 2, 45, dates=2, days_apart=8, seed=1)
    for hours, date in enumerate(place.series):
        provider.archive.add_optical(place.area, date.time, date.l2a)
        provider.archive.add_radar(place.area, date.time + timedelta(hours=hours), date.power)
    provider.fault = lambda path, span: 404 if provider.archive.items[1]["id"] in path else None
    build(provider, tmp_path, [place], every="12d")
    place.assert_optical(sen12builder.open(tmp_path / "out").site("a"))


def test_stopping_in_the_middle_of_publishing_leaves_a_whole_site(stocked, tmp_path, monkeypatch):
    publish, finished = Folder.publish, threading.Event()

    def stop_then_publish(self, *arguments):
        for quota in list(tasks._quota_of.values()):
            tasks.end_run(quota.run)
        time.sleep(0.3)
        publish(self, *arguments)
        finished.set()

    monkeypatch.setattr(Folder, "publish", stop_then_publish)
    build(stocked, tmp_path, stocked.places[:1])
    assert finished.wait(20)
    stocked.places[0].assert_stored_in(tmp_path / "out")


def test_a_password_in_an_address_is_not_stored(provider, tmp_path):
    provider.archive.base = provider.archive.base.replace("//", "//me:HUNTER2@")
    assert build(provider, tmp_path, [Place("a", 2, 45, dates=1).add_to(provider.archive)]).built
    assert "HUNTER2" not in (tmp_path / "out/sites/a.zarr/sources/zarr.json").read_text()
