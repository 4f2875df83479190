import json
from datetime import UTC, datetime

import numpy as np
import pytest
import shapely

import sen12builder
from helpers import SHARED, Place, build, needs_shared, run
from provider import S3_KEY, S3_SECRET, Provider
from sen12builder.catalog.items import to_scenes
from sen12builder.catalog.profile import load_profile
from sen12builder.errors import InputError
from sen12builder.recipe import Recipe
from sen12builder.sources.stac import pairing
from sen12builder.support import antimeridian

PC, ES, CDSE = "planetary-computer", "earth-search", "copernicus-data-space"
L2A, C1, L1C, GRD = "sentinel-2-l2a", "sentinel-2-c1-l2a", "sentinel-2-l1c", "sentinel-1-grd"
# File, profile, collection, and each item's offset, or why it is left out.
REAL_ITEMS = [
    (f"{PC}/item-s2-l2a-pb0212-32TMT-20200705", PC, L2A, [0]),
    (f"{PC}/item-s2-l2a-pb0400-24XWR-20220612", PC, L2A, [1000]),
    (f"{PC}/item-s2-l2a-pb0511-13TDE-20240823", PC, L2A, [1000]),
    (f"{PC}/item-s2-l2a-pb0511-53NKG-20250312", PC, L2A, [1000]),
    (f"{PC}/items-s2-l2a-one-datatake-two-utm-zones", PC, L2A, [0] * 4),
    (f"{PC}/items-s2-l2a-timeseries-35MNM-2020", PC, L2A, [0] * 13),
    (f"{PC}/item-s1-rtc-20250311", PC, "sentinel-1-rtc", [0]),
    (f"{PC}/items-s1-rtc-consecutive-slices-20240419", PC, "sentinel-1-rtc", [0] * 4),
    (f"{PC}/item-s1-grd-iw-20250312-rfi-href", PC, GRD, [0]),
    (f"{PC}/item-s1-grd-ew-hh-20150129-empty-polygon", PC, GRD, ["not IW mode"]),
    (f"{PC}/item-s1-grd-ew-s1c-20260730-trimmed", PC, GRD, ["not IW mode"]),
    (f"{PC}/item-cop-dem-glo-30", PC, "cop-dem-glo-30", [0]),
    (f"{ES}/item-s2-l2a-pb0214-32TMT-20200305", ES, L2A, [0]),
    (f"{ES}/item-s2-l2a-pb0511-24MWV-20250731", ES, L2A, [0]),
    (f"{ES}/items-s2-l2a-reprocessed-duplicates-202003", ES, L2A, [0] * 8),
    (f"{ES}/item-s2-c1-l2a-pb0511-24MWV-20250731", ES, C1, [1000]),
    (f"{ES}/items-s2-c1-l2a-timeseries-13TDE-202404", ES, C1, [1000] * 10),
    (f"{ES}/item-s2-l1c-pb0511-24MWV-20250731", ES, L1C, [1000]),
    (f"{ES}/item-s1-grd-iw-s1d-20260730-trimmed", ES, GRD, [0]),
    (f"{ES}/item-s1-grd-iw-hh-20250731-rfi-href", ES, GRD, ["no VV+VH"]),
    (f"{ES}/item-s1-grd-ew-antimeridian-20250709", ES, GRD, ["not IW mode"]),
    (f"{ES}/item-cop-dem-glo-30", ES, "cop-dem-glo-30", [0]),
    ("cdse/item-s2-l2a-pb0500-32TMT-20200705", CDSE, L2A, [1000]),
    ("cdse/item-s2-l2a-pb0512-55WFR-20260527", CDSE, L2A, [1000]),
    ("cdse/item-s2-l1c-pb0510-51CVP-20240116", CDSE, L1C, [1000]),
    ("cdse/item-s1-grd-iw-20240607", CDSE, GRD, [0]),
    ("cdse/item-s1-grd-iw-s1c-20250327", CDSE, GRD, [0]),
    ("cdse/item-s1-grd-iw-s1d-20260730-trimmed", CDSE, GRD, [0]),
    ("digital-earth-africa/item-s2_l2a_c1-37MGP-20240710", ES, C1, [1000]),
    ("stactools-generated/item-s2-l2a-antimeridian-01KAB-20230821", ES, C1, [1000]),
]


def parsed(part):
    ((name, catalog, collection, _),) = [row for row in REAL_ITEMS if part in row[0]]
    document, profile = json.loads((SHARED / f"data/stac/{name}.json").read_text()), load_profile(catalog)
    product = next(p for p in ("l2a", "l1c", "rtc", "grd", "dem") if collection in profile.names(p))
    return to_scenes(document.get("features", [document]), product, collection, profile.collection(collection))


@needs_shared
def test_every_real_item_is_listed():
    files = {f"{path.parent.name}/{path.stem}" for path in (SHARED / "data/stac").glob("*/item*-s[12]*.json")}
    assert files <= {row[0] for row in REAL_ITEMS}


@needs_shared
@pytest.mark.parametrize(("name", "expected"), [(row[0], row[3]) for row in REAL_ITEMS])
def test_a_real_item_becomes_the_right_scene(name, expected):
    found = parsed(name)
    assert [scene.offset for scene in found.scenes] + [entry.reason for entry, _ in found.left_out] == expected
    for scene in found.scenes:
        assert scene.footprint.is_valid and 0 < scene.footprint.area < 40
        if scene.product in ("l2a", "l1c"):
            assert 0 < scene.sun_zenith < 90 and scene.relative_orbit > 0 and scene.epsg > 32600
            assert all(band in href for band, href in scene.hrefs.items()) or "stactools" in name
        if scene.product == "grd":
            assert (
                scene.hrefs["product"].split("/")[-2] == "annotation" and "vv" in scene.hrefs["product"].split("/")[-1]
            )


@needs_shared
def test_providers_agree_on_an_overpass():
    same = [parsed(part).scenes[0] for part in ("pb0212-32TMT", "pb0500-32TMT")]
    assert {scene.time for scene in same} == {datetime(2020, 7, 5, 10, 15, 59, tzinfo=UTC)}
    assert {(scene.platform, scene.relative_orbit) for scene in same} == {("S2B", 65)}
    for parts in (["s2-l2a-pb0511-24MWV", "c1-l2a-pb0511", "l1c-pb0511"], ["two-utm-zones"], ["consecutive-slices"],
                  [f"{ES}/item-s1-grd-iw-s1d", "cdse/item-s1-grd-iw-s1d"]):  # fmt: skip
        assert len({scene.overpass for part in parts for scene in parsed(part).scenes}) == 1


@needs_shared
def test_the_newest_reprocessing_comes_first():
    found = parsed("reprocessed-duplicates")
    inside = found.scenes[0].footprint.centroid
    optical = pairing.candidates(
        {"l2a": found}, Place("a", inside.x, inside.y).grid, Recipe(), need_twins=False
    ).optical
    assert optical and all([scene.baseline for scene in one.scenes] == ["05.00", "02.14"] for one in optical)


@needs_shared
def test_a_footprint_over_180_is_found_from_both_sides():
    footprint = parsed("01KAB").scenes[0].footprint
    hit = [
        not antimeridian.overlap(footprint, shapely.box(lon, -16.8, lon + 0.01, -16.7)).is_empty
        for lon in (179.8, -179.9, 0)
    ]
    assert hit == [True, True, False]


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


def test_s2cloudless_runs_on_the_l1c_twin(stocked, tmp_path, keys):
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
        assert build(
            server,
            tmp_path,
            [place],
            radar_catalog=radar.profile(),
            masker="s2cloudless",
            size=128,
            requester_pays=True,
        ).ok
    site = sen12builder.open(tmp_path / "out").site("a")
    place.assert_optical(site, [0, 1, 2, 4])
    truth = place.cut([place.series[number].mask for number in (0, 1, 2, 4)])
    assert set(np.unique(site["mask"])) == {0, 1, 2, 3} and (site["mask"].values == truth).mean() > 0.85
    assert "1 no L1C twin" in run("info", tmp_path / "out")


@pytest.mark.parametrize(
    ("layout", "settings", "message"),
    [
        (PC, {"masker": "s2cloudless"}, "needs L1C.*copernicus-data-space, earth-search"),
        (CDSE, {}, "CDSE_S3_ACCESS_KEY and CDSE_S3_SECRET_KEY. Get them from https://eodata"),
        (ES, {"product": "l1c"}, "billed.*--requester-pays"),
        (ES, {"product": "l1c", "requester_pays": True}, "needs AWS credentials"),
        (ES, {"radar": "rtc"}, "--radar-catalog.*planetary-computer"),
    ],
)
def test_what_cannot_be_had_is_refused_before_any_request(tmp_path, layout, settings, message):
    with Provider(tmp_path / "provider", layout) as server, pytest.raises(InputError, match=message):
        build(server, tmp_path, [Place("a", 1, 47)], **settings)
    assert not server.log


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "earth-search"\npagesize = 5', "no setting 'pagesize'. Did you mean 'page_size'"),
        ('extends = "earth-search"\n[collections.x]\nofset = "none"', "collections.x: .*Did you mean 'offset'"),
        ('extends = "earth-search"\n[collections.x.assets]\nB2 = "blue"', "no band 'B2'"),
        ('url = "https://example.org"\nl2a = ["mine"]', r"set offset under \[collections.mine\]"),
        ('extends = "own.toml"', "circle"),
        ("url = https://example.org", "not valid TOML.*line 1"),
        ("page_size = 5", "url: Field required"),
    ],
)
def test_a_wrong_profile_is_explained(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_profile(tmp_path / "own.toml")


def test_catalogs_lists_and_checks(stocked, tmp_path):
    assert all(word in run("catalogs") for word in (PC, ES, CDSE, "GRD", "CDSE_S3_ACCESS_KEY", "--requester-pays"))
    asked = ("catalogs", "check", stocked.profile(tmp_path, grd=[], dem=[]), "--at", 1, 47.5, "--start", "2023-05-01")
    assert run(*asked).count("ok  ") == 2
    stocked.fault = lambda path, span: 403 if "VV" in path else None
    assert "FAIL RTC" in run(*asked, status=1)
