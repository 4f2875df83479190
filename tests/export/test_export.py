from dataclasses import replace

import numpy as np
import odc.stac
import pystac
import pytest
import rasterio
from rio_cogeo import cog_validate

import sen12builder
from helpers import run
from sen12builder.errors import InputError
from sen12builder.export import export
from sen12builder.export.cog import layer_cog
from sen12builder.grid import Grid
from sen12builder.report import report
from sen12builder.storage.addresses import locate
from sen12builder.store.layers import LAYERS
from sen12builder.torch import contracts
from simulated import five_places, store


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
        (layer_cog(LAYERS["s2"], pixels.astype(np.uint16), ["B02", "B03"], grid), pixels),
        (layer_cog(LAYERS["mask"], pixels[0], (), grid), pixels[:1]),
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


def test_an_export_resumes_follows_new_masks_and_overwrites_nothing_else(tmp_path, anywhere):
    a, b, c, *_ = five_places()
    store(tmp_path / "out", [a, b])
    export(tmp_path / "out", anywhere, sites=["a"])
    assert "1 site exported, 1 done before" in export(tmp_path / "out", anywhere)
    assert locate(anywhere).read("catalog.json").count(b'"child"') == 2
    sen12builder.remask(tmp_path / "out", "ukis")
    assert "2 sites exported" in export(tmp_path / "out", anywhere)
    sen12builder.remask(tmp_path / "out", "scl")
    assert "2 sites exported" in export(tmp_path / "out", anywhere)
    store(tmp_path / "other", [c])
    with pytest.raises(InputError, match="another dataset"):
        export(tmp_path / "other", anywhere)
    store(tmp_path / "namesake", [replace(c, name="a"), b])
    with pytest.raises(InputError, match="another dataset, with its own a"):
        export(tmp_path / "namesake", anywhere)
    with pytest.raises(InputError, match="runs from 2023-05-01"):
        export(tmp_path / "out", anywhere, start="2024-01-01")
    with pytest.raises(InputError, match="another layout"):
        export(tmp_path / "out", anywhere, layout="triplets")
    for write in (export, report):
        with pytest.raises(InputError, match="holds something else"):
            write(tmp_path / "out", tmp_path)
