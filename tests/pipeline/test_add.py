"""Layers from users' files."""

import json
import shutil
import zipfile

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
import torch
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import sen12builder
from helpers import assert_whole, files_of, flipped, run
from layer_files import around, burnt, warped, write_raster
from sen12builder.errors import InputError
from sen12builder.sites import files
from sen12builder.sites.raw import RawFeature
from sen12builder.sites.site import Site
from sen12builder.sources.layers.shapes import read_shapes
from sen12builder.storage.addresses import locate
from sen12builder.store.added import AddedLayer
from sen12builder.torch import Loader, Sen12Dataset, evaluate
from sen12builder.torch.contracts import AllClear
from simulated import Place, store

RNG = np.random.default_rng(0)
FIELD, FIJI = Place("field", 5.998, 47.5), Place("fiji", 179.9995, -16.8)
CLASSES = RNG.integers(0, 4, (90, 90)).astype("uint8")
HEIGHTS = RNG.uniform(0, 900, (2, 90, 90)).astype("float32")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return store(tmp_path_factory.mktemp("layers") / "dataset", [FIELD, FIJI])


@pytest.fixture
def dataset(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "dataset")


def add(dataset, name, source=None, **options):
    added = sen12builder.add(dataset, name, source, quiet=True, **options)
    assert added.ok, added
    return added


def layer(dataset, site, name):
    return sen12builder.open(dataset).site(site)[name].load()


def shapes_on(place, rng, count=12):
    """Overlapping polygons and lines, in degrees as a GIS gives them: those over the antimeridian jump."""
    left, bottom, right, top = place.grid.bounds
    points = rng.uniform((left - 100, bottom - 100), (right + 100, top + 100), (count, 3, 2))
    shapes = [shapely.LineString(own) if number % 3 == 0 else shapely.Polygon(own) for number, own in enumerate(points)]
    return geopandas.GeoSeries(shapes, crs=place.grid.epsg).to_crs(4326)


@pytest.fixture
def fields():
    geometry = [*shapes_on(FIELD, np.random.default_rng(1)), *shapes_on(FIJI, np.random.default_rng(2))]
    return geopandas.GeoDataFrame(
        {"crop": ["wheat", "maïs", "rye"] * 8, "code": range(24)}, geometry=geometry, crs=4326
    )


@pytest.mark.parametrize("crs", [4326, 32632, 3035])
def test_a_raster_equals_rasterios_own_warp_and_no_image_is_rewritten(dataset, tmp_path, crs):
    transform = around(FIELD.grid, crs)
    images = {key: data for key, data in files_of(dataset).items() if key.parts[2:3] in {("s2",), ("s1",), ("mask",)}}
    add(dataset, "classes", write_raster(tmp_path / "c.tif", CLASSES[:, :45], f"EPSG:{crs}", transform))
    add(dataset, "Soil-Depth", write_raster(tmp_path / "h.tif", HEIGHTS, f"EPSG:{crs}", transform))

    classes = layer(dataset, "field", "classes")
    np.testing.assert_array_equal(classes, warped(CLASSES[:, :45], crs, transform, FIELD.grid, "nearest", fill=-1))
    assert set(np.unique(classes)) == {-1, 0, 1, 2, 3} and classes.rio.nodata == -1
    heights = layer(dataset, "field", "soil_depth")
    np.testing.assert_allclose(heights, warped(HEIGHTS, crs, transform, FIELD.grid, "bilinear"), atol=0.01)
    assert heights.dims == ("soil_depth_band", "y", "x") and heights.rio.bounds() == FIELD.grid.bounds
    assert layer(dataset, "fiji", "soil_depth").isnull().all()
    assert images.items() <= files_of(dataset).items()
    assert_whole(dataset)


def test_a_raster_of_the_world_is_read_on_both_sides_of_the_antimeridian(dataset, tmp_path):
    columns = np.broadcast_to(np.arange(3600, dtype="int16"), (20, 3600))
    world = write_raster(
        tmp_path / "w.tif", columns, "EPSG:4326", rasterio.Affine(0.1, 0, -180, 0, -0.1, -16), nodata=-9
    )
    add(dataset, "column", world)
    assert np.unique(layer(dataset, "fiji", "column")).tolist() == [0, 3599]


def test_a_remote_raster_is_read_in_parts_and_a_failed_read_is_no_layer(dataset, provider, bucket):
    transform = around(FIELD.grid.padded(1000), 4326, 2000)
    pixels = RNG.integers(1, 250, (2000, 2000)).astype("uint8")
    path = write_raster(provider.folder / "big.tif", pixels, "EPSG:4326", transform, tiled=True, nodata=0)
    url = f"{provider.url}/blob/big.tif?se=9999999999&sig=TOKENSECRET"
    provider.fault = lambda _, span: 404 if span[0] > 200_000 and span[1] - span[0] > 10_000 else None
    assert list(sen12builder.add(dataset, "web", url, quiet=True).failed) == ["field"]
    with pytest.raises(InputError, match="missing from 1 site"):
        Sen12Dataset(dataset, "all", layers="web")
    provider.reset()
    assert add(dataset, "web", url).done_before == 1 and provider.counts["bytes"] < path.stat().st_size / 4
    locate(bucket).write("big.tif", path.read_bytes())
    add(dataset, "bucket", f"{bucket}/big.tif")
    for name in ("web", "bucket"):
        np.testing.assert_array_equal(
            layer(dataset, "field", name), warped(pixels, 4326, transform, FIELD.grid, "nearest")
        )
    assert not any(b"TOKENSECRET" in data for data in files_of(dataset).values())


def test_a_remote_raster_that_changed_far_from_its_start_is_another(dataset, provider):
    def save(value, rows):
        pixels[rows] = value
        write_raster(provider.folder / "map.tif", pixels, "EPSG:4326", around(FIELD.grid, 4326, 1000), nodata=0)

    pixels = np.ones((1000, 1000), "uint8")
    url = f"{provider.url}/blob/map.tif?se=9999999999&sig=TOKENSECRET"
    save(1, slice(None))
    add(dataset, "map", url, credit="The survey")
    save(2, slice(200, None))
    with pytest.raises(InputError, match="its file has changed"):
        add(dataset, "map", url)
    add(dataset, "map", url, replace=True)
    save(3, slice(520, 550))
    assert add(dataset, "map", url, replace=True).added == 2
    assert np.unique(layer(dataset, "field", "map")).tolist()[-2:] == [2, 3]


def test_a_users_layer_does_not_pass_for_the_catalogs_of_its_name(dataset, tmp_path):
    path = write_raster(
        tmp_path / "c.tif", CLASSES.astype("uint16") * 10, "EPSG:4326", around(FIELD.grid, 4326), nodata=0
    )
    add(dataset, "land-cover", path)
    assert f"It is from {path}" in run("add", dataset, "--layer", "land-cover")
    assert Sen12Dataset(dataset, "all", layers="land-cover")[0]["land_cover"].dtype == torch.int32
    assert "builder's own files: `land_cover`" in (dataset / "README.md").read_text()
    assert "makes one layer" in run("add", dataset, "--layer", "a", "--layer", "b", "--from", path, status=2)


def test_a_raster_that_is_cut_short_fails(dataset, tmp_path):
    path = write_raster(tmp_path / "h.tif", HEIGHTS, "EPSG:4326", around(FIELD.grid, 4326))
    path.write_bytes(path.read_bytes()[:30_000])
    assert "cannot be read" in run("add", dataset, "--layer", "height", "--from", path, status=1)


@pytest.mark.parametrize("kind", ["geojson", "gpkg", "parquet", "csv", "zip", "large.geojson", "large.parquet"])
def test_shapes_equal_rasterios_own_rasterisation(dataset, fields, tmp_path, monkeypatch, kind):
    path = tmp_path / f"fields.{kind}"
    if "large" in kind:
        monkeypatch.setattr(files, "STREAMED_FROM_BYTES", 0)
    if kind == "csv":
        fields.rename_geometry("wkt").to_csv(path, index=False)
    elif kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("fields.geojson", fields.to_json())
    else:
        (fields.to_parquet if "parquet" in kind else fields.to_file)(path)
    add(dataset, "crop", path, column="crop")
    codes = fields.crop.map({"maïs": 1, "rye": 2, "wheat": 3})
    for place, own in ((FIELD, slice(12)), (FIJI, slice(12, None))):
        crop = layer(dataset, place.name, "crop")
        np.testing.assert_array_equal(crop, burnt(fields[own], codes[own], place.grid, 0))
    assert (crop.class_names, crop.flag_values, crop.dtype) == (["maïs", "rye", "wheat"], [1, 2, 3], "uint8")


@settings(max_examples=15)
@given(st.floats(-179, 179), st.floats(-70, 80), st.sampled_from([4326, 3857]), st.integers(0, 99))
def test_a_shape_of_any_size_is_cut_to_what_a_site_needs(lon, lat, crs, seed):
    place = Place("a", lon, lat)
    continent = shapely.box(max(lon - 60, -180), lat - 5, min(lon + 60, 180), lat + 3)
    frame = geopandas.GeoSeries([continent, *shapes_on(place, np.random.default_rng(seed))], crs=4326).to_crs(crs)
    features = [RawFeature("", shape, {"n": number / 2}, f"EPSG:{crs}") for number, shape in enumerate(frame)]
    blank = AddedLayer("n", {"file": "", "column": "n", "background": None})
    source, parts = read_shapes(features, blank, [Site("a", place.grid)])
    expected = burnt(frame[1:].to_frame("geometry"), np.arange(1, len(frame)) / 2, place.grid, 0)
    np.testing.assert_array_equal(source._burnt(parts["a"], place.grid), expected)


def test_codes_stay_when_a_file_is_replaced(dataset, fields, tmp_path):
    path = tmp_path / "fields.geojson"
    fields.to_file(path)
    add(dataset, "crop", path, column="crop")
    assert add(dataset, "crop").done_before == 2
    fields.loc[0, "crop"] = "barley"
    fields.to_file(path)
    assert "--replace" in run("add", dataset, "--layer", "crop", "--from", path, "--column", "crop", status=2)
    add(dataset, "crop", path, column="crop", background="fallow", replace=True)
    crop = layer(dataset, "field", "crop")
    assert crop.class_names == ["maïs", "rye", "wheat", "barley", "fallow"] and crop.min() > 0
    assert_whole(dataset)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--layer s2 --from f.geojson", "taken by sen12builder"),
        ("--layer target-mask --from f.geojson", "taken by sen12builder"),
        ("--layer view-angles --from f.geojson", "taken by sen12builder"),
        ("--layer ../up --from f.geojson", "cannot name a layer"),
        ("--layer mine --from f.geojson", "a variable of your own"),
        ("--layer a --from f.geojson --column crpo", "Did you mean 'crop'"),
        ("--layer a --from f.gpkg --column crpo", "Did you mean 'crop'"),
        ("--layer a --from f.geojson --resampling bilinear", "no effect on shapes"),
        ("--layer a --from gone.tif", "Check the path"),
        ("--layer a --from nowhere.tif", "does not say where it lies"),
        ("--layer a --from notes.md", "Give a raster, or shapes"),
        ("--layer deem", "Did you mean 'dem'"),
        ("--layer land-cover --catalog earth-search", "--catalog planetary-computer"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_bad_input_is_named_and_changes_nothing(dataset, fields, tmp_path, arguments, message):
    for name in ("f.geojson", "f.gpkg"):
        fields.to_file(tmp_path / name)
    write_raster(tmp_path / "nowhere.tif", CLASSES, None, None)
    (tmp_path / "notes.md").write_text("Fields")
    xr.Dataset({"mine": (("y", "x"), np.zeros((64, 64)))}).to_zarr(dataset / "sites/field.zarr", mode="a")
    before = files_of(dataset)
    assert message in run("add", dataset, *arguments.split(), status=2, cwd=tmp_path)
    assert files_of(dataset) == before


def test_layers_show_everywhere(dataset, fields, tmp_path):
    fields.to_file(tmp_path / "f.gpkg")
    add(dataset, "crop", tmp_path / "f.gpkg", column="crop", credit="the farmers.")
    add(dataset, "soil", write_raster(tmp_path / "h.tif", HEIGHTS, "EPSG:4326", around(FIELD.grid, 4326)))
    crop, soil = (layer(dataset, "field", name).values for name in ("crop", "soil"))

    data = Sen12Dataset(dataset, "all", layers=["crop", "soil"], patch=32, random_crops=True, where={"name": "field"})
    for batch in Loader(data, 4, flips=True, turns=True):
        for (row, column), orientation, *images in zip(
            *map(batch.get, ("window", "orientation", "crop", "soil")), strict=True
        ):
            for image, whole in zip(images, (crop, soil), strict=True):
                window = torch.from_numpy(whole[..., row : row + 32, column : column + 32])
                assert image.equal((window.flip(-1) if orientation > 3 else window).rot90(int(orientation), (-2, -1)))
    assert "crop" in [axis.get_title().strip() for axis in data.plot(data[0]).axes]

    regions = evaluate(dataset, "mosaic", split="all", by="crop", metrics="mae", quiet=True).results["mosaic"]["all"]
    assert list(regions)[-3:] == ["crop maïs", "crop rye", "crop wheat"]

    run("export", dataset, "--out", tmp_path / "series")
    with rasterio.open(tmp_path / "series/field/field_layer_crop.tif") as file:
        np.testing.assert_array_equal(file.read(1), crop)
        assert file.tags(1)["CLASS_3"] == "wheat" and file.colormap(1)[3] == data.layers["crop"].classes[2].colour
    assert set(json.loads((tmp_path / "series/field/field_layers.json").read_text())["assets"]) == {"crop", "soil"}
    run("export", dataset, "--out", tmp_path / "triplets", "--layout", "triplets")
    assert {path.name for path in tmp_path.glob("triplets/layers/soil/*")} == {
        path.name for path in tmp_path.glob("triplets/s1/*")
    }

    run("report", dataset)
    assert "maïs" in (dataset / "report/sites/field.html").read_text()
    assert "crop, soil" in run("info", dataset) and "is from the farmers." in (dataset / "README.md").read_text()


def test_allclear_gets_land_cover_in_its_own_classes(dataset, tmp_path):
    assert AllClear(dataset, "all")[0]["target_dw"].unique().tolist() == [-1]
    cover = np.array([10, 40, 50, 80], "uint8")[CLASSES]
    add(dataset, "land-cover", write_raster(tmp_path / "c.tif", cover, "EPSG:4326", around(FIELD.grid, 4326), nodata=0))
    sample = AllClear(dataset, "all")[0]
    assert sample["input_dw"].shape == (1, 3, 64, 64) and sample["target_dw"].unique().tolist() == [0, 1, 4, 6]


def test_damage_to_a_layer_is_found(dataset, fields, tmp_path):
    fields.to_file(tmp_path / "f.gpkg")
    add(dataset, "code", tmp_path / "f.gpkg", column="code")
    shard = dataset / "sites/field.zarr/code/c/0/0"
    shard.write_bytes(flipped(shard.read_bytes()))
    assert "code fails" in sen12builder.verify(dataset, quiet=True).damaged["field"]


def label_table(path, values):
    boxes = [shapely.box(5.995 + 0.0015 * n, 47.499, 5.996 + 0.0015 * n, 47.501).wkt for n in range(len(values))]
    path.write_text("wkt,label\n" + "".join(f'"{box}",{value}\n' for box, value in zip(boxes, values, strict=True)))
    return path


@pytest.mark.parametrize(
    ("values", "stored_values"),
    [(["1.5", "NA", "3E+00", "#DIV/0!"], [1.5, 3]), (["Maize", "NA", "barley", "épeautre"], [0, 1, 2, 3, 4])],
)
def test_a_missing_number_makes_no_classes(dataset, tmp_path, values, stored_values):
    added = sen12builder.add(dataset, "own", label_table(tmp_path / "own.csv", values), column="label", quiet=True)
    image = sen12builder.open(dataset).site("field").own.values
    assert np.unique(image[np.isfinite(image)]).tolist() == stored_values and added.blank == 1
    assert added.holds in ("floats", "the classes 1 barley, 2 épeautre, 3 Maize, 4 NA")


@pytest.mark.parametrize(("values", "background"), [(["2", "10"], "other"), (["rye", "oats"], 0)])
def test_a_background_of_the_other_kind_is_refused(dataset, tmp_path, values, background):
    with pytest.raises(InputError, match="Give `background` a"):
        sen12builder.add(dataset, "own", label_table(tmp_path / "a.csv", values), column="label", background=background)


def test_a_corrected_coordinate_system_is_a_changed_file(dataset, tmp_path):
    box = shapely.box(*FIELD.grid.bounds)
    for epsg, blank in ((FIELD.grid.epsg + 2, 2), (FIELD.grid.epsg, 1)):
        geopandas.GeoDataFrame({"a": [1]}, geometry=[box], crs=epsg).to_file(tmp_path / "own.shp")
        added = sen12builder.add(dataset, "own", tmp_path / "own.shp", replace=True, quiet=True)
        assert (added.added, added.blank) == (2, blank)


def test_a_near_infrared_is_no_alpha_band(dataset, tmp_path):
    pixels = np.random.default_rng(1).integers(0, 256, (4, 64, 64), "uint8")
    file = write_raster(tmp_path / "rgbn.tif", pixels, FIELD.grid.epsg, FIELD.grid.affine)
    sen12builder.add(dataset, "photo", file, quiet=True)
    np.testing.assert_array_equal(sen12builder.open(dataset).site("field").photo, pixels)


def test_signed_classes_keep_their_colours_in_an_export(dataset, tmp_path):
    sen12builder.add(dataset, "own", label_table(tmp_path / "own.csv", ["2", "300"]), column="label", quiet=True)
    run("export", dataset, "--out", tmp_path / "tifs", "--site", "field", "--end", "2023-05-02")
    with rasterio.open(tmp_path / "tifs/field/field_layer_own.tif") as image:
        assert np.unique(image.read()).tolist() == [2, 300, image.nodata] and any(image.colormap(1)[300][:3])


def test_a_layer_that_no_site_took_is_not_kept(dataset, provider, tmp_path):
    assert len(sen12builder.add(dataset, "view-angles", catalog=provider.profile(tmp_path), quiet=True).failed) == 2
    assert not sen12builder.open(dataset).layers
