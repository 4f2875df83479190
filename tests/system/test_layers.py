"""Layers from a catalog, fewer bands, and layers through a dataset's later life."""

import gzip
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from affine import Affine

import sen12builder
from helpers import SHARED, assert_whole, build, build_arguments, files_of, flipped, needs_shared, run
from layer_files import around, warped, write_raster
from sen12builder.errors import InputError
from sen12builder.grid import Grid
from sen12builder.imaging.nadir import nadir_factors
from sen12builder.sources.layers.angles import TileAngles
from sen12builder.storage.addresses import locate
from sen12builder.torch import Sen12Dataset
from sen12builder.torch.contracts import UnCRtainTS
from simulated import Place

STEP = 1 / 3600
TILE_PX = 60
COVERS = np.array([10, 40, 50, 80], "uint8")


def add_tiles(archive, lon, lat, collection, asset, pixels, year=2021):
    """Four tiles that meet at a point, cut from `pixels`. Returns the transform of the whole."""
    for down in (0, 1):
        for across in (0, 1):
            left = (lon + (across - 1) * TILE_PX * STEP + 180) % 360 - 180
            grid = Grid(4326, left, lat + (1 - down) * TILE_PX * STEP, TILE_PX, TILE_PX, STEP, STEP)
            item = archive.add_item(f"{year}-{down}-{across}", collection, grid, datetime(year, 1, 1, tzinfo=UTC))
            item["properties"] |= {"start_datetime": item["properties"]["datetime"], "datetime": None}
            own = pixels[down * TILE_PX :, across * TILE_PX :][:TILE_PX, :TILE_PX]
            write_raster(archive.folder / item["id"] / "tile.tif", own, "EPSG:4326", grid.affine, tiled=True)
            item["assets"][asset] = {"href": f"{archive.base}{item['id']}/tile.tif"}
    return Affine(STEP, 0, lon - TILE_PX * STEP, 0, -STEP, lat + TILE_PX * STEP)


def add_angles(archive, view_zenith=10):
    """Metadata in ESA's layout, with the same angles everywhere."""

    def grid(tag, zenith, azimuth, attributes=""):
        def values(angle):
            return f"<COL_STEP>5000</COL_STEP><Values_List>{f'<VALUES>{angle} {angle} NaN</VALUES>' * 3}</Values_List>"

        return f"<{tag} {attributes}><Zenith>{values(zenith)}</Zenith><Azimuth>{values(azimuth)}</Azimuth></{tag}>"

    views = "".join(grid("Viewing_Incidence_Angles_Grids", view_zenith, 105, f'bandId="{band}"') for band in range(13))
    place = "<HORIZONTAL_CS_CODE>EPSG:32631</HORIZONTAL_CS_CODE><ULX>499980</ULX><ULY>5300040</ULY>"
    (archive.folder / "MTD_TL.xml").write_text(f"<Tile>{place}{grid('Sun_Angles_Grid', 35, 150)}{views}</Tile>")
    for item in archive.items:
        item["assets"].setdefault("granule-metadata", {"href": f"{archive.base}MTD_TL.xml"})


@pytest.mark.parametrize(("lon", "lat"), [(6, 47.5), (180, -16.8)], ids=["zones", "antimeridian"])
def test_a_catalogs_layers_equal_rasterios_warp_across_their_tiles(provider, tmp_path, lon, lat):
    place = Place("a", lon - 0.001, lat, dates=2).add_to(provider.archive)
    rng = np.random.default_rng(0)
    heights = rng.uniform(0, 100, (120, 120)).astype("float32")
    cover = COVERS[rng.integers(0, 4, (120, 120))]
    transform = add_tiles(provider.archive, lon, lat, "cop-dem-glo-30", "data", heights)
    add_tiles(provider.archive, lon, lat, "esa-worldcover", "map", cover)
    add_tiles(provider.archive, lon, lat, "esa-worldcover", "map", np.full_like(cover, 20), year=2020)
    assert build(provider, tmp_path, [place], layers="dem,land-cover").ok

    site = sen12builder.open(tmp_path / "out").site("a")
    # GDAL places its pixels to within a small part of one.
    np.testing.assert_allclose(site.dem, warped(heights, 4326, transform, place.grid, "bilinear"), atol=0.2)
    assert (site.land_cover == warped(cover, 4326, transform, place.grid, "nearest")).mean() > 0.998
    assert site.land_cover.class_names[0] == "tree cover" and site.dem.units == "m"
    card = (tmp_path / "out/README.md").read_text()
    assert "ESA WorldCover" in card and "WorldDEM" in card


def test_the_sea_is_no_failure_and_a_lost_tile_is_no_sea(provider, tmp_path):
    places = [
        Place(name, lon, 47.5, dates=2).add_to(provider.archive) for name, lon in (("sea", -20), ("a", 4), ("b", 8))
    ]
    add_tiles(provider.archive, 4, 47.5, "cop-dem-glo-30", "data", np.full((120, 120), 7, "float32"))
    build(provider, tmp_path, places)
    adding = ["add", tmp_path / "out", "--layer", "dem", "--catalog", provider.profile(tmp_path)]
    provider.lose("2021-0-0")
    assert "added to 2 sites, 1 failed" in run(*adding, status=1)
    provider.reset()
    assert "lacks a part of it for 1 site, such as b" in run(*adding)
    dataset = sen12builder.open(tmp_path / "out")
    np.testing.assert_allclose(
        [dataset.site(site).dem.values.mean() for site in ("sea", "a", "b")], [0, 7, np.nan], 1e-5
    )


def test_layers_outlive_an_extension_and_a_repair_and_reach_new_sites(provider, tmp_path):
    a, b = (Place(name, lon, 47.5, dates=5).add_to(provider.archive) for name, lon in (("a", 4), ("b", 4.02)))
    add_angles(provider.archive)
    out = tmp_path / "out"
    build(provider, tmp_path, [a], end="2023-05-25", layers="view-angles")
    pixels = np.arange(90 * 90, dtype="float32").reshape(90, 90)
    transform = around(a.grid.padded(200), 4326)
    sen12builder.add(out, "soil", write_raster(tmp_path / "soil.tif", pixels, "EPSG:4326", transform), quiet=True)
    assert build(provider, tmp_path, [a, b]).ok

    (tmp_path / "soil.tif").unlink()
    shard = out / "sites/a.zarr/s2/c/0/0/0/0"
    shard.write_bytes(flipped(shard.read_bytes()))
    sen12builder.verify(out, repair=True, quiet=True)
    assert build(provider, tmp_path, [a, b]).ok
    for place in (a, b):
        site = sen12builder.open(out).site(place.name)
        np.testing.assert_allclose(site.soil, warped(pixels, 4326, transform, place.grid, "bilinear"), atol=0.01)
        np.testing.assert_allclose(site.view_angles.sel(angle="B04_zenith"), np.full((5, 2, 2), 10), atol=1e-4)
    assert_whole(out)

    c = Place("c", 4.01, 47.5, dates=5).add_to(provider.archive)
    add_angles(provider.archive)
    assert "soil.tif" in build(provider, tmp_path, [c]).failed["c"]


def test_nbar_corrects_to_nadir_and_leaves_out_dates_without_angles(provider, tmp_path):
    place = Place("a", 4, 47.5, dates=4).add_to(provider.archive)
    provider.archive.items[2]["assets"]["granule-metadata"] = {"href": f"{provider.archive.base}gone.xml"}
    add_angles(provider.archive)
    build(provider, tmp_path, [place])
    with pytest.raises(InputError, match="no layer view_angles"):
        Sen12Dataset(tmp_path / "out", "all", task="sequence", nbar=True)
    assert sen12builder.add(
        tmp_path / "out", "view-angles", catalog=provider.profile(tmp_path), quiet=True
    ).in_part == ["a"]
    plain, corrected = (
        Sen12Dataset(tmp_path / "out", "all", task="sequence", raw=True, nbar=nbar)[0] for nbar in (False, True)
    )
    assert corrected["present"].tolist() == [True, True, True, False]
    factors = np.median(corrected["s2"][0].numpy() / plain["s2"][0].numpy(), (1, 2))
    # From sen2nbar, for B02, B04, B08 and B12.
    np.testing.assert_allclose(factors[[1, 3, 7, 11]], [0.9632, 0.9629, 0.9616, 0.9649], atol=0.001)
    assert factors[0] == factors[9] == 1


@needs_shared
def test_nadir_factors_of_real_tiles_agree_with_sen2nbar():
    from_sen2nbar = [
        ("pb0214_T22HBD_20210122", (3, 2), [1.0108, 1.0108, 1.0073]),
        ("pb0214_T22HBD_20210122", (12, 17), [1.0414, 1.0437, 1.0447]),
        ("pb0214_T22HBD_20210122", (18, 9), [1.0272, 1.028, 1.024]),
        ("pb0509_T01KAB_20230821", (3, 2), [0.9846, 0.9832, 0.9798]),
        ("pb0509_T01KAB_20230821", (12, 17), [1.0038, 1.0032, 0.9986]),
        ("pb0509_T01KAB_20230821", (18, 9), [0.9961, 0.9953, 0.9911]),
    ]
    for tile, (row, column), expected in from_sen2nbar:
        data = gzip.decompress((SHARED / "data/s2-metadata" / tile / "MTD_TL.xml.gz").read_bytes())
        angles = TileAngles.parse(data)
        site = Grid(angles.grid.epsg, angles.grid.left + 5000 * column, angles.grid.top - 5000 * row, 512, 512)
        factors = nadir_factors(angles.at_site(site))
        np.testing.assert_allclose([factors[band][2, 2] for band in ("B02", "B08", "B12")], expected, rtol=0.005)


def test_a_layer_is_added_to_format_1_in_a_bucket(bucket, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "data/format-1.zip", tmp_path)
    for key, data in files_of(tmp_path / "dataset").items():
        locate(bucket).write(key.as_posix(), data)
    grid = Place("field", 4, 47.5, size=32).grid
    raster = write_raster(tmp_path / "c.tif", np.full((90, 90), 3, "uint8"), "EPSG:4326", around(grid, 4326), nodata=0)
    assert sen12builder.add(bucket, "soil", raster, quiet=True).added == 1
    sample = Sen12Dataset(bucket, "all", task="sequence", raw=True, layers="soil")[0]
    np.testing.assert_array_equal(sample["s2"], np.load(tmp_path / "expected.npz")["s2"])
    assert (sample["soil"] == 3).all()
    assert_whole(bucket)


def test_fewer_bands_are_fetched_and_stored_and_what_needs_more_says_so(stocked, tmp_path):
    out, place = tmp_path / "out", stocked.places[0]
    arguments = build_arguments(stocked, tmp_path, out, [place], bands="b4, B03,B02,B08")
    assert "less than with all bands" in run("plan", *arguments[1:])
    run(*arguments)
    assert {Path(path).stem for path, _ in stocked.ranges("L2A")} == {"B02", "B03", "B04", "B08", "SCL"}
    site = sen12builder.open(out).site("a")
    assert site.band.values.tolist() == ["B02", "B03", "B04", "B08"]
    place.assert_optical(site)
    assert build(stocked, tmp_path, [place]).skipped == 1 and Sen12Dataset(out, "all")[0]["s2"].shape[1] == 4
    run("report", out)
    assert "lacks B01" in run("export", out, "--layout", "triplets", "--out", tmp_path / "t", status=2)
    with pytest.raises(InputError, match="built without B11"):
        Sen12Dataset(out, "all", bands="B11")
    with pytest.raises(InputError, match="lacks B01"):
        UnCRtainTS(out, "all")
    build(stocked, tmp_path, [place], out=tmp_path / "ukis", bands=["B04"], masker="ukis")
    assert sen12builder.open(tmp_path / "ukis").recipe.bands == ("B02", "B03", "B04", "B08", "B11", "B12")
