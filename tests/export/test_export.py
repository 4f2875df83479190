import os
import shutil
from dataclasses import replace

import numpy as np
import odc.stac
import pystac
import pytest
import rasterio
import yaml
from playwright.sync_api import sync_playwright
from rio_cogeo import cog_validate

import sen12builder
from helpers import Place, build, run
from sen12builder.errors import InputError
from sen12builder.export import export
from sen12builder.export.cog import mask_cog, optical_cog
from sen12builder.grid import Grid
from sen12builder.report import report
from sen12builder.storage.addresses import locate
from sen12builder.torch import contracts

HOSTILE = '</script><img src=x onerror="document.title=1">'


def test_a_series_equals_the_zarr_and_loads_with_odc_stac(dataset, tmp_path):
    assert "1 site exported" in run("export", dataset, "--out", tmp_path, "--split", "val", "--end", "2023-05-31")
    (name,) = sen12builder.open(dataset).sites.query("split == 'val'").index
    site = sen12builder.open(dataset).site(name).isel(time=slice(5), s1_time=slice(5))
    for layer in ("s2", "s1", "mask"):
        for path, frame in zip(sorted(tmp_path.glob(f"*/*_{layer}.tif")), site[layer], strict=True):
            assert cog_validate(path, strict=True) == (True, [], [])
            with rasterio.open(path) as file:
                np.testing.assert_allclose(
                    file.read().squeeze() * (file.scales[0] if layer == "s1" else 1), frame, rtol=1e-12
                )
                assert (file.crs, file.transform) == (site.rio.crs, site.rio.transform())
                assert file.nodata == {"s2": 0, "s1": -32768, "mask": 255}[layer]
                assert (
                    file.colormap(1)[1][:3] == (230, 97, 1)
                    if layer == "mask"
                    else file.descriptions == tuple(frame[frame.dims[0]].values)
                )
    items = list(pystac.Catalog.from_file(tmp_path / "catalog.json").get_items(recursive=True))
    for item in items:
        item.make_asset_hrefs_absolute()
    optical = odc.stac.load([item for item in items if "s2" in item.assets], ["B8A", "mask"])
    np.testing.assert_array_equal(optical.B8A, site.s2.sel(band="B8A"))
    np.testing.assert_array_equal(optical["mask"], site["mask"])
    np.testing.assert_allclose(
        odc.stac.load([item for item in items if "s1" in item.assets], ["VH"]).VH / 100, site.s1[:, 1]
    )


@pytest.mark.parametrize("size", [32, 512, 514, 1100])
def test_files_of_any_size_are_valid_and_exact(tmp_path, size):
    pixels, grid = np.random.default_rng(0).integers(0, 4, (2, size, size), np.uint8), Grid(32631, 5e5, 5e6, size, size)
    for data, expected in (
        (optical_cog(pixels.astype(np.uint16), ["B02", "B03"], grid), pixels),
        (mask_cog(pixels[0], grid), pixels[:1]),
    ):
        (tmp_path / "file.tif").write_bytes(data)
        assert cog_validate(tmp_path / "file.tif", strict=True) == (True, [], [])
        with rasterio.open(tmp_path / "file.tif") as file:
            np.testing.assert_array_equal(file.read(), expected)
            assert (file.transform, bool(file.overviews(1))) == (grid.affine, size > 512)


def test_triplets_are_what_the_single_date_models_read(dataset, tmp_path):
    for split in ("test", "train"):
        export(dataset, tmp_path, layout="triplets", split=split)
    rows = [line.split(",") for line in (tmp_path / "data.csv").read_text().splitlines()]
    assert rows == [line.split("\t") for line in (tmp_path / "datasetfilelist.csv").read_text().splitlines()]
    samples = list(contracts.GlfCr(dataset, "test", patch=256, scaling="physical"))
    tested = [row for row in rows if row[0] == "3"]
    assert {row[0] for row in rows} == {"1", "3"} and [row[4] for row in tested] == [
        sample["file_name"] for sample in samples
    ]
    for folder, key, scale in zip(
        tested[0][1:4], ("SAR_data", "cloudfree_data", "cloudy_data"), (1, 1e4, 1e4), strict=True
    ):
        assert cog_validate(tmp_path / folder / tested[0][4])[0]
        with rasterio.open(tmp_path / folder / tested[0][4]) as file:
            np.testing.assert_allclose(file.read(), samples[0][key] * scale, atol=2e-3)


def test_an_export_resumes_follows_new_masks_and_overwrites_nothing_else(stocked, tmp_path, anywhere):
    build(stocked, tmp_path, stocked.places[:2])
    export(tmp_path / "out", anywhere, sites=["a"])
    assert "1 site exported, 1 done before" in export(tmp_path / "out", anywhere)
    assert locate(anywhere).read("catalog.json").count(b'"child"') == 2
    sen12builder.remask(tmp_path / "out", "ukis")
    assert "2 sites exported" in export(tmp_path / "out", anywhere)
    sen12builder.remask(tmp_path / "out", "scl")
    assert "2 sites exported" in export(tmp_path / "out", anywhere)
    build(stocked, tmp_path, stocked.places[2:3], tmp_path / "other")
    with pytest.raises(InputError, match="another dataset"):
        export(tmp_path / "other", anywhere)
    namesake = replace(stocked.places[2], name="a")
    build(stocked, tmp_path, [namesake, stocked.places[1]], tmp_path / "namesake")
    with pytest.raises(InputError, match="another dataset, with its own a"):
        export(tmp_path / "namesake", anywhere)
    with pytest.raises(InputError, match="runs from 2023-05-01"):
        export(tmp_path / "out", anywhere, start="2024-01-01")
    with pytest.raises(InputError, match="another layout"):
        export(tmp_path / "out", anywhere, layout="triplets")
    for write in (export, report):
        with pytest.raises(InputError, match="holds something else"):
            write(tmp_path / "out", tmp_path)


def test_build_can_export_each_site_and_writes_a_card(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:1])
    card = tmp_path / "out/README.md"
    card.write_text(card.read_text() + "My own notes")
    build(stocked, tmp_path, stocked.places[:2], format="geotiff")
    assert len(list(pystac.Catalog.from_file(tmp_path / "out/geotiff/catalog.json").get_items(recursive=True))) == 24
    text = card.read_text()
    assert yaml.safe_load(text.split("---")[1])["task_categories"] == ["image-to-image"]
    assert all(
        part in text
        for part in (
            "modified Copernicus Sentinel data 2023",
            "Catalyst",
            "Sites     2",
            'masker = "scl"',
            "My own notes",
        )
    )
    assert str(tmp_path) not in text


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"]).new_page(offline=True)
        troubles = []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("requestfailed", lambda request: troubles.append(request.url))
        yield page
        assert not troubles


def test_the_report_in_a_browser(stocked, tmp_path, page):
    # It reaches 40 m past the data, which makes its frames suspect.
    first = stocked.places[0]
    hostile = Place(HOSTILE, first.lon, first.lat + (first.area.top - first.grid.top + 40) / 111_200)
    build(stocked, tmp_path, [stocked.places[1], hostile, Place("<b>sea</b>", -30, 40)])
    run("report", tmp_path / "out")
    page.goto((tmp_path / "out/report/index.html").as_uri())
    rows = page.locator("#sites tbody tr")
    assert rows.first.locator("td").nth(1).inner_text() == HOSTILE and rows.count() == 2
    assert page.title() == "Dataset report" and not page.locator("img").count()
    assert "no optical acquisitions" in page.inner_text("#unbuilt") and "multitemporal" in page.inner_text("#samples")
    assert page.evaluate("map.getContext('2d').getImageData(5 * 184, 5 * 42.5, 1, 1).data[3]") == 255
    page.fill("#filter", "onerror")
    assert rows.count() == 1
    page.click("#sites a")
    page.wait_for_load_state()
    assert page.inner_text("h1") == page.title() == HOSTILE and not page.locator("img").count()
    assert page.locator("h2").first.inner_text() == "Suspect frames"
    page.goto((tmp_path / "out/report/sites/b.html").as_uri())
    assert (page.locator("figure").count(), page.locator("figure.target").count()) == (6, 2)
    cloudy = page.locator("figure:not(.target)").first
    overlaid = cloudy.screenshot()
    page.uncheck("#overlay")
    assert not page.locator(".mask").first.is_visible() and cloudy.screenshot() != overlaid


def test_only_the_most_suspect_and_named_sites_get_timelines(dataset, tmp_path):
    for options, count in (({"timelines": 1}, 1), ({"timelines": 0, "sites": ["punjab"]}, 2)):
        report(dataset, tmp_path, **options)
        assert len(list(tmp_path.glob("sites/*.html"))) == count
