import json
import shutil
import subprocess
import sys
import warnings
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import geopandas
import numpy as np
import pytest
import xarray as xr

import sen12builder
from helpers import (
    QUICK,
    assert_same_datasets,
    build,
    build_arguments,
    free_port,
    run,
    wait_until_listening,
    write_regions,
)
from sen12builder.errors import InputError
from sen12builder.grid import Grid
from sen12builder.store.record import read_record
from sen12builder.store.summary import summarise
from simulated import START, Place


def left_out(dataset, site):
    return [entry["reason"] for entry in read_record(sen12builder.open(dataset).location, site).left_out]


def rows(place, date, first, stop, fill=0):
    """A date's layers with data only in some rows."""
    layers = {band: np.full_like(pixels, fill) for band, pixels in date.l2a.items()}
    for band, pixels in layers.items():
        pixels[first:stop] = date.l2a[band][first:stop]
    return layers


def test_stores_the_source_pixels_whatever_the_baseline(stocked, tmp_path):
    summary = build(stocked, tmp_path)
    assert (summary.built, summary.ok) == (5, True)
    for place in stocked.places:
        place.assert_stored_in(tmp_path / "out")
    assert "127.0.0.1" not in (tmp_path / "out/recipe.json").read_text()


def test_a_site_opens_in_plain_xarray_without_warnings(stocked, tmp_path):
    place = stocked.places[0]
    build(stocked, tmp_path, [place])
    for consolidated in (None, False):
        with warnings.catch_warnings(action="error"):
            site = xr.open_zarr(tmp_path / "out/sites/a.zarr", consolidated=consolidated).load()
        assert (site.s2.dtype, site["mask"].dtype, site.s1.dtype.kind) == (np.uint16, np.uint8, "f")
    import rioxarray  # noqa: F401

    assert site.rio.crs.to_epsg() == site.s2.rio.crs.to_epsg() == 32631
    assert site.s2.rio.bounds() == place.grid.bounds
    assert site.s1_index.values.tolist() == list(range(6))
    np.testing.assert_allclose(site.s1_gap_days, 31 / 24)
    np.testing.assert_allclose(site.sun_zenith, [date.sun[1] for date in place.series], rtol=1e-6)
    np.testing.assert_array_equal(site.scl, place.cut([date.scl for date in place.series]))
    assert (site.platform.values[0], site.s1_orbit.values[0], site.backscatter) == ("S2A", 117, "gamma0")
    assert site.s2_items.values[0] == stocked.archive.items[0]["id"]
    assert (
        geopandas.read_parquet(tmp_path / "out/sites.parquet").contains(geopandas.points_from_xy([1], [47.5])[0]).all()
    )


def test_a_site_that_is_no_whole_number_of_chunks(provider, tmp_path):
    place = Place("odd", 2, 45, size=262, dates=2).add_to(provider.archive)
    build(provider, tmp_path, [place], size=262)
    place.assert_stored_in(tmp_path / "out")


def test_one_time_step_an_overpass(provider, tmp_path):
    place, archive = Place("a", 2, 45, dates=4), provider.archive
    copied, split, lacking, partial = place.series
    archive.add_optical(
        place.area, copied.time, {b: p + (b != "SCL") * np.uint8(37) for b, p in copied.l2a.items()}, baseline="02.12"
    )
    archive.add_optical(place.area, copied.time, copied.l2a, baseline="05.00")
    # Halves of different baselines, so that the offset has to go before they are joined.
    archive.add_optical(place.area, split.time, rows(place, split, 0, 42), baseline="04.00")
    archive.add_optical(place.area, split.time, rows(place, split, 42, None), baseline="03.01")
    del archive.add_optical(place.area, lacking.time, lacking.l2a)["assets"]["B11"]
    archive.add_optical(place.area, partial.time, rows(place, partial, 0, 36))
    for first, seconds in ((0, 0), (40, 25)):
        power = np.full_like(copied.power, np.nan)
        power[:, first : 40 + 2 * first] = copied.power[:, first : 40 + 2 * first]
        item = archive.add_radar(place.area, copied.radar_time + timedelta(seconds=seconds), power)
        item["id"] = item["id"][:49] + "000001_00000A"
    other = archive.add_radar(place.area, split.radar_time, split.power)
    other["assets"] = {"hh": other["assets"]["vv"], "hv": other["assets"]["vh"]}
    build(provider, tmp_path, [place])
    site = sen12builder.open(tmp_path / "out").site("a")
    place.assert_optical(site, [0, 1])
    np.testing.assert_allclose(site.s1, 10 * np.log10(place.cut([copied.power])), atol=0.0051)
    assert site.s1_index.values.tolist() == [0, -1]
    assert sorted(left_out(tmp_path / "out", "a")) == ["low coverage", "missing band", "no VV+VH"]


def test_dark_pixels_stay_apart_from_no_data(provider, tmp_path):
    import rasterio

    place = Place("a", 2, 45, dates=1).add_to(provider.archive)
    (path,) = provider.folder.glob("*/B02.tif")
    with rasterio.open(path, "r+") as file:
        row, column = file.index(place.grid.x[0], place.grid.y[0])
        file.write(np.array([[0, 700, 1000, 1001, 1002]], "uint16"), 1, window=((row, row + 1), (column, column + 5)))
    build(provider, tmp_path, [place])
    site = sen12builder.open(tmp_path / "out").site("a")
    assert site.s2.sel(band="B02")[0, 0, :5].values.tolist() == [0, 1, 1, 1, 2]
    assert (site["mask"][0, 0, :5] == 255).values.tolist() == [True, False, False, False, False]


@pytest.mark.parametrize(("lon", "other_zone"), [(5.9995, 32632), (179.9995, 32601), (-179.9995, 32660)])
def test_scenes_of_another_zone_land_in_place_and_blend_in_no_zeros(provider, tmp_path, lon, other_zone):
    from sen12builder.grid import transformer

    place = Place("seam", lon, 52)
    left, top = (
        place.grid.outline(other_zone).min(0)[0] // 60 * 60 - 120,
        place.grid.outline(other_zone).max(0)[1] // 60 * 60 + 180,
    )
    area = Grid(other_zone, left, top, 102, 102)
    x, y = transformer(other_zone, place.grid.epsg).transform(*np.meshgrid(area.x, area.y))
    # Each pixel holds its own position in the site's zone, and the westernmost strip has no data.
    east, south, absent = x - place.grid.left + 2000, place.grid.top - y + 2000, x < place.grid.left + 30
    layers = dict.fromkeys(place.series[0].l2a, np.full(area.shape, 4, "uint8")) | {
        band: np.where(absent, 0, values).astype("uint16") for band, values in (("B02", east), ("B03", south))
    }
    provider.archive.add_optical(
        area, START, {band: v.astype("uint8" if band == "SCL" else "uint16") for band, v in layers.items()}
    )
    provider.archive.add_radar(area, START, np.where(absent, np.nan, [east, south]))
    assert build(provider, tmp_path, [place]).built == 1
    site = sen12builder.open(tmp_path / "out").site("seam")
    expected = np.array(np.meshgrid(*[2005 + 10 * np.arange(64)] * 2))
    optical, power = site.s2.sel(band=["B02", "B03"])[0].values, 10 ** (site.s1[0].values / 10)
    assert abs(optical - expected)[:, :, 4:].max() < 7
    assert abs(power - expected)[:, :, 5:].max() < 4
    assert np.isnan(power[:, :, :2]).all() and not optical[:, :, :2].any()
    assert np.nanmin(power) > 2000
    assert sen12builder.open(tmp_path / "out").sites.total_bounds[[0, 2]].max() <= 180


def test_a_window_keeps_the_best_paired_date_and_a_clear_one(provider, tmp_path):
    # Seed 0 makes dates 1 and 4 clear; four dates fall in each window.
    place = Place("a", 2, 45, dates=8, days_apart=3)
    for date in place.series:
        provider.archive.add_optical(place.area, date.time, date.l2a)
    for number in (3, 4):
        provider.archive.add_radar(
            place.area, place.series[number].time + timedelta(hours=5), place.series[number].power
        )
    provider.archive.add_radar(place.area, START + timedelta(days=40), place.series[0].power)
    build(provider, tmp_path, [place], every="12d")
    site = sen12builder.open(tmp_path / "out").site("a")
    place.assert_optical(site, [1, 3, 4])
    assert site.s1_index.values.tolist() == [-1, 0, 1]
    assert site.sizes["s1_time"] == 2
    assert len({path for path, _ in provider.ranges("B02")}) == 3


def test_no_acquisitions_is_an_outcome_and_a_rerun_only_searches_there(stocked, tmp_path):
    places = [stocked.places[0], Place("sea", -30, 40)]
    first = build(stocked, tmp_path, places)
    assert (first.built, first.empty, first.ok) == (1, 1, True)
    assert json.loads(run("info", tmp_path / "out", "--json"))["empty"] == {"sea": "no optical acquisitions"}
    stocked.reset()
    again = build(stocked, tmp_path, places)
    assert (again.skipped, again.empty, stocked.fetched_items()) == (1, 1, set())


def test_adding_regions_builds_only_the_new_sites_and_keeps_the_dates(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:3])
    splits = sen12builder.open(tmp_path / "out").sites.split
    summary = build(stocked, tmp_path, stocked.places[::-1], start=None, end=None)
    assert (summary.built, summary.skipped) == (2, 3)
    assert sen12builder.open(tmp_path / "out").sites.split[:3].equals(splits)
    stocked.places[4].assert_stored_in(tmp_path / "out")


@pytest.mark.parametrize("change", [{"size": 32}, {"every": "12d"}, {"seed": 1}, {"masker": "ukis"}])
def test_a_changed_recipe_is_refused_by_name(stocked, tmp_path, change):
    build(stocked, tmp_path, stocked.places[:1])
    with pytest.raises(InputError, match=f"another recipe: {next(iter(change))} is"):
        build(stocked, tmp_path, **change)


def test_a_frozen_plan_gives_the_same_dataset_without_a_search(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:2], every="12d")
    stocked.reset()
    run("build", "--frozen", tmp_path / "out", "--out", tmp_path / "again", "--catalog", stocked.profile(tmp_path))
    assert stocked.counts["searches"] == 0
    assert_same_datasets(tmp_path / "again", tmp_path / "out")


def test_published_sources_make_the_dataset_and_are_never_repaired_away(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:1])
    plan, catalog = tmp_path / "plan", stocked.profile(tmp_path)
    shutil.copytree(tmp_path / "out/sites/a.zarr/sources", plan / "sites/a.zarr/sources")
    shutil.copy(tmp_path / "out/recipe.json", plan)
    (plan / "sites/._a.zarr").touch()
    with pytest.raises(InputError, match="but no pixels"):
        sen12builder.verify(plan, repair=True)
    with pytest.raises(InputError, match="but no pixels"):
        sen12builder.build(None, plan, frozen=plan, catalog=catalog)
    sen12builder.build(None, tmp_path / "again", frozen=plan, catalog=catalog, product="L2A", masker="SCL")
    assert_same_datasets(tmp_path / "again", tmp_path / "out")


def test_a_build_says_why_it_holds_less_or_more_than_expected(stocked, tmp_path):
    assert "With --limit 1, no site is in" in run(*build_arguments(stocked, tmp_path, tmp_path / "out", limit=1))
    renamed = [replace(stocked.places[0], name="z")]
    assert "z is where a is" in run(*build_arguments(stocked, tmp_path, tmp_path / "out", renamed))
    build(stocked, tmp_path, stocked.places[:1], tmp_path / "wide", size=256)
    assert "that cover 90% of it" in summarise(sen12builder.open(tmp_path / "wide"))["empty"]["a"]
    with pytest.raises(InputError, match="no pixels yet"):
        build(stocked, tmp_path, stocked.places[:1], tmp_path / "wide")


def test_a_property_that_is_named_like_a_column_stays_visible(stocked, tmp_path):
    place = stocked.places[0]
    (tmp_path / "r.csv").write_text(f"lon,lat,dates,climate\n{place.lon},{place.lat},spring,arid\n")
    sen12builder.build(tmp_path / "r.csv", tmp_path / "out", catalog=stocked.profile(tmp_path), **QUICK)
    row = sen12builder.open(tmp_path / "out").sites.iloc[0]
    assert (row.dates, row.dates_of_region, row.climate) == (6, "spring", "arid")


def test_settings_come_from_a_config_file_beside_its_regions(stocked, tmp_path):
    write_regions(tmp_path / "r.geojson", stocked.places[:1])
    stocked.profile(tmp_path)
    (tmp_path / "recipe.toml").write_text(
        'regions = "r.geojson"\ncatalog = "profile.toml"\nout = "made"\nstart = 2023-05-01\nend = "2023-07-31"\n'
        'size = 32\nmasker = "scl"\nmax-gap-days = 2\n'
    )
    run("build", "--config", tmp_path / "recipe.toml", "--size", 64)
    recipe = sen12builder.open(tmp_path / "made").recipe
    assert (recipe.size, recipe.max_gap_days, recipe.every) == (64, 2, "12d")


def test_searches_a_stac_server_that_we_did_not_write(stocked, tmp_path):
    port, items = free_port(), tmp_path / "items.json"
    items.write_text(json.dumps({"type": "FeatureCollection", "features": stocked.archive.items}))
    command = [Path(sys.executable).with_name("rustac"), "serve", items, "--addr", f"127.0.0.1:{port}"]
    profile = stocked.profile(tmp_path, page_size=2)
    profile.write_text(profile.read_text().replace(f"{stocked.url}/stac", f"http://127.0.0.1:{port}"))
    with subprocess.Popen(command) as server:
        try:
            wait_until_listening(port)
            sen12builder.build(
                write_regions(tmp_path / "r.json", stocked.places[:2]), tmp_path / "out", catalog=profile, **QUICK
            )
        finally:
            server.kill()
    assert stocked.counts["searches"] == 0
    for place in stocked.places[:2]:
        place.assert_stored_in(tmp_path / "out")


@pytest.mark.parametrize("name", ["items.json", "items.ndjson"])
def test_a_file_of_items_with_stale_tokens_serves_as_a_catalog(stocked, tmp_path, name):
    items = [json.dumps(item).replace('.tif"', '.tif?se=0&sig=STALE"') for item in stocked.archive.items]
    text = (
        "\n".join(items)
        if name.endswith("ndjson")
        else f'{{"type": "FeatureCollection", "features": [{",".join(items)}]}}'
    )
    (tmp_path / name).write_text(text)
    profile = stocked.profile(tmp_path)
    profile.write_text(profile.read_text().replace(f"{stocked.url}/stac", name))
    sen12builder.build(
        write_regions(tmp_path / "r.json", stocked.places[:1]), tmp_path / "out", catalog=profile, **QUICK
    )
    stocked.places[0].assert_stored_in(tmp_path / "out")
    assert "STALE" not in (tmp_path / "out/sites/a.zarr/sources/zarr.json").read_text()


def test_building_never_imports_torch(stocked, tmp_path):
    code = "import sys, sen12builder.cli\ntry: sen12builder.cli.main()\nfinally: print('torch' in sys.modules)"
    arguments = build_arguments(stocked, tmp_path, tmp_path / "out", stocked.places[:1], masker="ukis")
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("1 site built.\nFalse\n")
