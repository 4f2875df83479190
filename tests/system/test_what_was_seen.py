import json
from datetime import timedelta

import numpy as np
import odc.stac
import pystac
import pytest
import rasterio
import shapely
from odc.geo.geobox import GeoBox

import sen12builder
from helpers import QUICK, build, write_regions
from sen12builder.errors import InputError
from sen12builder.odc import Driver
from simulated import START, Place


def clear_ground(place):
    return {band: np.full_like(pixels, 4 if band == "SCL" else 1500) for band, pixels in place.series[0].l2a.items()}


def painted(place, columns, **values):
    layers = clear_ground(place)
    for band, value in values.items():
        layers[band][:, columns] = value
    return layers


def test_another_scene_fills_junk_and_what_remains_is_never_clear(provider, tmp_path):
    place = Place("a", 3, 45, dates=1)
    newest = painted(place, np.s_[12:18], SCL=0, B04=50_000)
    newest["SCL"][:, 24:30], newest["B11"][:, 36:42], newest["B02"][:, 48:54] = 1, 64_535, 31_767
    provider.archive.add_optical(place.area, START, newest, baseline="05.10")
    provider.archive.add_optical(place.area, START, clear_ground(place), baseline="03.01")
    alone = painted(place, np.s_[48:54], B02=31_767)
    alone["SCL"][:, 24:26] = 1
    provider.archive.add_optical(place.area, START + timedelta(days=2), alone)
    provider.archive.add_radar(place.area, START, place.series[0].power)
    build(provider, tmp_path, [place])
    dataset = sen12builder.open(tmp_path / "out")
    site = dataset.site("a")
    assert (site.s2[0] == 1500).all() and not site["mask"][0].any()
    expected = np.select([place.cut(alone["SCL"]) == 1, place.cut(alone["B02"]) > 1500], [255, 1])
    np.testing.assert_array_equal(site["mask"][1], expected)
    assert not site.s2.values[1][:, expected == 255].any()
    assert dataset.frames.scl_cloud.tolist() == [0, 8 / 64]
    pixels, *sums = dataset.sites.s2_moments["a"][:13]
    assert sums == [1500 * pixels] * 12


def test_a_date_with_defects_that_scl_missed_does_not_displace_a_clean_one(provider, tmp_path):
    place = Place("a", 3, 45, dates=1)
    for days, layers in enumerate([painted(place, np.s_[24:28], B08=64_535), clear_ground(place), clear_ground(place)]):
        provider.archive.add_optical(place.area, START + timedelta(days=days), layers)
    provider.archive.add_radar(place.area, START, place.series[0].power)
    build(provider, tmp_path, [place], every="12d")
    assert sen12builder.open(tmp_path / "out").site("a").time.dt.day.values.tolist() == [2, 3]


def test_plan_counts_no_scene_whose_footprint_only_wraps_the_globe(provider, tmp_path):
    near, here, far = (Place(name, lon, -43.5, dates=1) for name, lon in (("near", 179), ("here", -179.9), ("far", 9)))
    near.add_to(provider.archive)
    far.add_to(provider.archive)
    provider.archive.add_radar(here.area, START, here.series[0].power)
    stray = provider.archive.add_optical(here.area, START + timedelta(days=1), here.series[0].l2a)
    stray |= {"geometry": shapely.geometry.mapping(shapely.box(-180, -44, 180, -43)), "bbox": [-180, -44, 180, -43]}
    regions = write_regions(tmp_path / "r.json", [near, here, far])
    found = sen12builder.survey(regions, tmp_path / "out", catalog=provider.profile(), quiet=True, **QUICK)
    assert (found.optical_dates, found.empty) == (3, {})


def test_a_file_with_several_bands_is_read_by_their_numbers_alone(provider, tmp_path):
    place = Place("a", 3, 45, dates=1).add_to(provider.archive)
    item, power = provider.archive.items[-1], place.series[0].power.astype("float32")
    layout = {"crs": place.area.epsg, "transform": place.area.affine, "tiled": True, "compress": "deflate"}
    with rasterio.open(
        provider.folder / "both.tif", "w", "GTiff", *power.shape[:0:-1], 2, dtype="float32", **layout
    ) as f:
        f.write(power[::-1])
    both = {"href": f"{provider.url}/blob/both.tif", "type": pystac.MediaType.COG, "raster:bands": [{}, {}]}
    item["assets"] = {"vv": both, "vh": both}
    rtc = "collections.sentinel-1-rtc"
    assert "has 2 bands. Say in the profile which is V" in build(provider, tmp_path, [place]).failed["a"]
    with pytest.raises(InputError, match="VV and VH are both the asset 'vv'"):
        build(provider, tmp_path, [place], profile={f"{rtc}.assets.VH": "vv"})
    numbers = {f"{rtc}.band_numbers.VV": 2, f"{rtc}.band_numbers.VH": 3}
    assert "has no band 3" in build(provider, tmp_path, [place], profile=numbers).failed["a"]
    build(provider, tmp_path, [place], profile=numbers | {f"{rtc}.band_numbers.VH": 1})
    place.assert_stored_in(tmp_path / "out")

    item["stac_extensions"].append("https://stac-extensions.github.io/raster/v1.1.0/schema.json")
    geobox = GeoBox(place.grid.shape, place.grid.affine, place.grid.epsg)
    driver = Driver("sentinel-1-rtc", provider.profile())
    cube = odc.stac.load([pystac.Item.from_dict(item)], ["vv.2", "vv.1"], geobox=geobox, driver=driver)
    np.testing.assert_array_equal(cube.to_dataarray().values[:, 0], place.cut(power))


def test_a_frozen_dataset_takes_signatures_from_its_static_catalog(stocked, tmp_path):
    signed = json.dumps(stocked.archive.items).replace('.tif"', '.tif?se=9e9&sig=TOKENSECRET"')
    (tmp_path / "items.json").write_text(signed)
    (tmp_path / "static.toml").write_text('extends = "planetary-computer"\nurl = "items.json"\nsigned_hosts = []')
    settings = {"catalog": tmp_path / "static.toml", "quiet": True}
    sen12builder.build(write_regions(tmp_path / "r.json", stocked.places[:1]), tmp_path / "out", **settings, **QUICK)
    assert sen12builder.build(out=tmp_path / "again", frozen=tmp_path / "out", **settings).ok
    stocked.places[0].assert_stored_in(tmp_path / "again")
    assert "TOKENSECRET" not in (tmp_path / "again/sites/a.zarr/sources/zarr.json").read_text()
