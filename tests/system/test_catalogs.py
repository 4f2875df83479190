import numpy as np
import pytest

import sen12builder
from helpers import build, run
from provider import S3_KEY, S3_SECRET, Provider
from sen12builder.errors import InputError
from sen12builder.grid import Grid
from simulated import Place

PC, ES, CDSE = "planetary-computer", "earth-search", "copernicus-data-space"
L2A, C1, L1C, GRD = "sentinel-2-l2a", "sentinel-2-c1-l2a", "sentinel-2-l1c", "sentinel-1-grd"


def stock(server, place, *, l1c=True):
    jp2 = server.layout == CDSE
    for number, date in enumerate(place.series):
        options = {"baseline": ("05.10", "03.01")[number % 2], "sun": date.sun}
        server.archive.add_optical(place.area, date.time, date.l2a, jp2=jp2, **options)
        if l1c and server.archive.profile.l1c:
            server.archive.add_optical(place.area, date.time, date.bands, collection=L1C, jp2=True, **options)


@pytest.fixture
def keys(monkeypatch):
    for key, secret in (("CDSE_S3_ACCESS_KEY", "CDSE_S3_SECRET_KEY"), ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")):
        monkeypatch.setenv(key, S3_KEY)
        monkeypatch.setenv(secret, S3_SECRET)


@pytest.mark.parametrize("layout", [ES, CDSE])
@pytest.mark.parametrize("product", ["l2a", "l1c"])
def test_the_same_ground_gives_the_same_pixels_through_every_profile(stocked, tmp_path, keys, layout, product):
    place = stocked.places[0]
    with Provider(tmp_path / "provider", layout) as server:
        stock(server, place, l1c=product == "l1c")
        options = {"radar_catalog": stocked.profile(), "product": product, "requester_pays": product == "l1c"}
        assert build(server, tmp_path, [place], profile={"requests_per_second": 5000}, **options).ok
    place.assert_stored_in(tmp_path / "out")
    site = sen12builder.open(tmp_path / "out").site("a")
    assert site.sizes["band"] == {"l2a": 12, "l1c": 13}[product]
    np.testing.assert_array_equal(site.scl, place.cut([date.scl for date in place.series]))
    assert bool(server.counts["billed"]) == ((layout, product) == (ES, "l1c"))
    assert server.counts["searches"] > 1


def test_an_offset_that_cannot_be_told_is_never_guessed(stocked, tmp_path):
    place = stocked.places[0]
    with Provider(tmp_path / "provider", ES) as server:
        for date in place.series[:3]:
            server.archive.add_optical(place.area, date.time, date.l2a)
        for item in server.archive.items[1:]:
            item["properties"]["earthsearch:boa_offset_applied"] = False
        server.archive.add_optical(place.area, place.series[1].time, place.series[1].l2a, collection=C1)
        build(server, tmp_path, [place], radar_catalog=stocked.profile())
    place.assert_optical(sen12builder.open(tmp_path / "out").site("a"), [0, 1])
    assert "offset unknown" in run("info", tmp_path / "out")


def test_s2cloudless_runs_on_the_l1c_twin_and_grows_though_an_old_one_is_gone(stocked, tmp_path, keys):
    pytest.importorskip("s2cloudless")
    place = Place("a", 1, 47.5, size=128, dates=5)
    with Provider(tmp_path / "provider", ES) as server, Provider(tmp_path / "radar") as radar:
        for number, date in enumerate(place.series):
            server.archive.add_optical(place.area, date.time, date.l2a, sun=date.sun)
            radar.archive.add_radar(place.area, date.radar_time, date.power)
            if number != 3:
                at_top = {
                    band: pixels + np.uint16({"B01": 950, "B02": 620, "B03": 350, "B04": 180}.get(band, 0))
                    for band, pixels in date.bands.items()
                }
                server.archive.add_optical(
                    place.area,
                    date.time,
                    at_top,
                    collection=L1C,
                    jp2=True,
                    baseline=("03.01", "05.10")[number % 2],
                    sun=date.sun,
                )
        settings = {"radar_catalog": radar.profile(), "masker": "s2cloudless", "size": 128, "requester_pays": True}
        assert build(server, tmp_path, [place], end="2023-06-05", **settings).ok
        server.lose("S2A_L1C_20230502")
        assert build(server, tmp_path, [place], **settings).updated == 1
    site = sen12builder.open(tmp_path / "out").site("a")
    place.assert_optical(site, [0, 1, 2, 4])
    truth = place.cut([place.series[number].mask for number in (0, 1, 2, 4)])
    assert set(np.unique(site["mask"])) == {0, 1, 2, 3} and (site["mask"].values == truth).mean() > 0.85
    assert "1 no L1C twin" in run("info", tmp_path / "out")


@pytest.mark.parametrize(
    ("layout", "settings", "message"),
    [
        (PC, {"masker": "s2cloudless"}, "needs L1C.*`l1c_catalog`.*copernicus-google, earth-search"),
        (CDSE, {}, "CDSE_S3_ACCESS_KEY and CDSE_S3_SECRET_KEY. Get them from https://eodata"),
        (ES, {"product": "l1c"}, "billed.*`requester_pays=True`"),
        (ES, {"product": "l1c", "requester_pays": True}, "needs AWS credentials"),
        (ES, {"radar": "rtc"}, "`radar_catalog`.*planetary-computer"),
    ],
)
def test_what_cannot_be_had_is_refused_before_any_request(tmp_path, layout, settings, message):
    with Provider(tmp_path / "provider", layout) as server, pytest.raises(InputError, match=message):
        build(server, tmp_path, [Place("a", 1, 47)], **settings)
    assert not server.log


def test_catalogs_lists_and_checks(stocked, tmp_path):
    assert all(word in run("catalogs") for word in (PC, ES, CDSE, "GRD", "CDSE_S3_ACCESS_KEY", "--requester-pays"))
    asked = ("catalogs", "check", stocked.profile(tmp_path, grd=[], dem=[]), "--at", 1, 47.5, "--start", "2023-05-01")
    assert run(*asked).count("ok  ") == 2
    stocked.fault = lambda path, span: 403 if "VV" in path else None
    assert "FAIL RTC" in run(*asked, status=1)


def test_l1c_needs_no_account(stocked, tmp_path):
    place = stocked.places[0]
    with Provider(tmp_path / "provider", "copernicus-google") as server:
        for date in place.series[:2]:
            server.archive.add_optical(place.area, date.time, date.bands, collection=L1C, jp2=True)
        profile = server.profile()
        profile.write_text(
            f"{profile.read_text()}\nrewrite = [{{ match = 's3://(\\w+)', replace = '{server.url}/\\1' }}]"
        )
        assert build(stocked, tmp_path, [place], product="l1c", l1c_catalog=profile).ok
    site = sen12builder.open(tmp_path / "out").site("a")
    place.assert_optical(site, [0, 1])
    np.testing.assert_array_equal(site.scl, place.cut([date.scl for date in place.series[:2]]))


def test_radar_of_digital_earth_africa_is_mosaicked_from_degree_tiles(tmp_path):
    place = Place("a", 34, -19.5, dates=1)
    with Provider(tmp_path / "provider", "digital-earth-africa") as server:
        server.archive.add_optical(place.area, place.series[0].time, place.series[0].l2a)
        for west in (33.98, 34):
            tile = Grid(4326, west, -19.49, 100, 100, 0.0002, 0.0002)
            item = server.archive.radar_item("s1_rtc", tile, place.series[0].radar_time, 6)
            item["id"] = f"8a811075-{west}"
            for pol, power in (("VV", 0.1), ("VH", 0.01)):
                server.archive.add_file(item, pol, np.full(tile.shape, power, "float32"), tile, nodata=np.nan)
        assert build(server, tmp_path, [place]).ok
    site = sen12builder.open(tmp_path / "out").site("a")
    place.assert_optical(site)
    np.testing.assert_allclose(site.s1[0], np.broadcast_to([[[-10]], [[-20]]], (2, 64, 64)))
