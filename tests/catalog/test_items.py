import json
from datetime import UTC, datetime

import pytest
import shapely

from helpers import SHARED, needs_shared
from sen12builder.catalog.items import to_scenes
from sen12builder.catalog.profile import load_profile
from sen12builder.recipe import Recipe
from sen12builder.sources.stac.candidates import candidates_among
from sen12builder.support import antimeridian
from simulated import Place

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
    optical = candidates_among({"l2a": found}, Place("a", inside.x, inside.y).grid, Recipe(), need_twins=False).optical
    assert optical and all([scene.baseline for scene in one.scenes] == ["05.00", "02.14"] for one in optical)


@needs_shared
def test_a_footprint_over_180_is_found_from_both_sides():
    footprint = parsed("01KAB").scenes[0].footprint
    hit = [
        not antimeridian.overlap(footprint, shapely.box(lon, -16.8, lon + 0.01, -16.7)).is_empty
        for lon in (179.8, -179.9, 0)
    ]
    assert hit == [True, True, False]
