import numpy as np
import pytest
import rasterio
import xarray as xr

import sen12builder
from helpers import SHARED, needs_shared
from sen12builder.bands import Mask
from sen12builder.demo.landscape import Landscape
from sen12builder.errors import InputError
from sen12builder.masks import compute_clear_sky, compute_masks, cube
from sen12builder.masks.shadows import within_reach
from simulated import Bright, as_cube


def f1(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def test_each_class_is_found_in_a_series_and_targets_are_clear(series):
    pixels, truth = series
    found = compute_masks(pixels).values
    assert found.dtype == np.uint8 and min(f1(found == code, truth == code) for code in range(4)) > 0.75
    targets = (compute_clear_sky(pixels) < 50).mean(["y", "x"]).values < 0.01
    assert targets.tolist() == (~truth.any((1, 2))).tolist()


def test_one_date_of_four_bands_gets_all_four_classes(series):
    one = series[0].isel(time=2).sel(band=["B08", "B04", "B03", "B02"]).astype("float32").copy()
    one[:, :20] = np.nan
    found = compute_masks(one.transpose("y", "x", "band"))
    assert found.dims == ("y", "x") and set(np.unique(found[20:])) == {0, 1, 2, 3} and (found[:20] == 255).all()


def test_a_lazy_cube_stays_lazy_and_ignores_its_chunks(series, monkeypatch):
    pixels = series[0][:4, :, :255, :201]
    whole = compute_masks(pixels).values
    monkeypatch.setattr(cube, "BLOCK_METRES", 1500)
    monkeypatch.setattr(cube, "MARGIN_METRES", 600)
    expected = compute_masks(pixels)
    assert (expected.values == whole).mean() > 0.93
    for chunks in ({"time": 1}, {"x": 37, "y": 100, "band": 5}):
        lazy = compute_masks(pixels.chunk(chunks))
        assert lazy.chunks is not None
        xr.testing.assert_equal(lazy.compute(), expected)
    flipped = pixels.isel(time=[2, 0, 3, 1], y=slice(None, None, -1))
    xr.testing.assert_equal(compute_masks(flipped).reindex_like(expected), expected)


@pytest.mark.parametrize("change", ["snow", "harvest", "flood"])
@pytest.mark.parametrize("lasting", [False, True])
def test_a_change_on_the_ground_is_not_cloud(change, lasting):
    ground = np.delete(Landscape(256, 1).reflectance(150), 10, 0)
    spectrum = {
        "snow": np.array([0.8] * 10 + [0.07, 0.06])[:, None, None] * (ground[7] / ground[7].max()) ** 1.5,
        "harvest": np.array([0.06, 0.08, 0.12, 0.17, 0.2, 0.22, 0.24, 0.25, 0.27, 0.27, 0.37, 0.29])[:, None, None],
        "flood": np.array([0.04, 0.05, 0.08, 0.08, 0.07, 0.04, 0.04, 0.03, 0.03, 0.03, 0.01, 0.01])[:, None, None],
    }[change]
    changed = ground.copy()
    changed[:, 60:190, 50:200] = np.broadcast_to(spectrum, ground.shape)[:, 60:190, 50:200]
    found = compute_masks(as_cube(1e4 * np.stack([ground, ground, changed, changed if lasting else ground])))
    assert (found != 0).mean(["y", "x"]).max() < 0.03


def test_haze_that_the_detector_misses_is_found_and_fainter_haze_spoils_a_target():
    ground = np.delete(Landscape(128, 1).reflectance(150), 10, 0)
    pixels = as_cube(1e4 * np.stack([ground, ground + 0.05, ground, ground + 0.015, ground]))
    assert (compute_masks(pixels, Bright()) == Mask.THIN).mean(["y", "x"]).round(1).values.tolist() == [0, 1, 0, 0, 0]
    assert (compute_clear_sky(pixels, Bright()) < 50).mean(["y", "x"]).round(1).values.tolist() == [0, 1, 0, 1, 0]


def test_a_shadow_falls_away_from_the_sun():
    cloud = np.zeros((200, 200), bool)
    cloud[100, 100] = True
    reach = within_reach(cloud, (135, 45), 20)
    assert reach[40, 40] and not (reach[160, 160] or reach[40, 160] or reach[160, 40])


def test_scl_maps_to_all_four_classes(series):
    pixels = series[0][:1, :, :2, :6]
    scl = pixels.isel(band=0).copy(data=np.arange(12).reshape(1, 2, 6))
    assert compute_masks(pixels, "scl", scl=scl).values.ravel().tolist() == [255, 255, 0, 3, 0, 0, 0, 0, 1, 1, 2, 0]


@pytest.mark.parametrize(
    ("change", "name", "message"),
    [
        (lambda c: c / 1e4, "ukis", "Multiply it by 10000"),
        (lambda c: c.drop_sel(band="B08"), "ukis", "needs B08"),
        (lambda c: c.assign_coords(x=c.x / 1e5, y=c.y / 1e5), "ukis", "degrees"),
        (lambda c: c, "s2cloudless", "needs B10.*L1C|not installed"),
        (lambda c: c, "scl", "scene classification"),
    ],
)
def test_an_unfit_cube_is_refused(series, change, name, message):
    with pytest.raises(InputError, match=message):
        compute_masks(change(series[0][:1]), name)


@needs_shared
def test_real_clear_scenes_stay_clear():
    with rasterio.open(SHARED / "data/pixels/cloudsen12-l2a-4band/sample3015.tif") as file:
        assert (compute_masks(as_cube([file.read()], ["B02", "B03", "B04", "B08"])) != 0).mean() < 0.01
    for path in (SHARED / "data/pixels/terramesh").glob("*/s2_l2a.tif"):
        with rasterio.open(path) as file:
            assert (compute_masks(as_cube([file.read() - 1000 * ("433D" in str(path))])) != 0).mean() < 0.05


def test_scl_is_matched_to_the_cubes_own_dates_and_pixels(dataset):
    site = sen12builder.open(dataset).site("loire")
    coarse = site.scl.coarsen(x=2, y=2).max()
    expected = compute_masks(site.s2, "scl", scl=site.scl)[5:8]
    xr.testing.assert_equal(compute_masks(site.s2[5:8], "scl", scl=coarse), expected)
    with pytest.raises(InputError, match="lacks some"):
        compute_masks(site.s2, "scl", scl=site.scl[:3])


def green_ground(size=128):
    return np.delete(Landscape(size, 1).reflectance(150), 10, 0)


def test_an_even_veil_has_no_hole_where_the_ground_is_bright_or_changed():
    ground = green_ground()
    ground[:, 50:74, 50:74] = 0.28
    veiled = ground + 0.04
    veiled[:, 50:74, 50:74] = 0.25
    assert (compute_masks(as_cube(1e4 * np.stack([ground, veiled, ground])), Bright())[1] != 0).all()


@pytest.mark.parametrize("days_apart", [None, 150])
def test_haze_is_found_on_one_date_and_against_a_distant_one(days_apart):
    ground = green_ground()
    hazy = ground + (0.04 if days_apart else 0.08)
    for image, share in ((ground, 0), (hazy, 1)):
        pixels = as_cube(1e4 * np.stack([ground, image] if days_apart else [image]), days_apart=days_apart or 1)
        assert float((compute_masks(pixels, Bright())[-1] == Mask.THIN).mean()) == pytest.approx(share, abs=0.05)


def test_snowy_woods_under_haze_are_no_target():
    ground = green_ground()
    ground[:, :64] = np.array([0.8] * 10 + [0.07, 0.06])[:, None, None]
    lifted = ground + np.array([0.06] * 10 + [0.01] * 2)[:, None, None]

    class Blind(Bright):
        def __call__(self, reflectance):
            return super().__call__(0 * reflectance)

    doubted = [(compute_clear_sky(as_cube([1e4 * image]), Blind()) < 50).mean() for image in (ground, lifted)]
    assert doubted[0] < 0.01 and doubted[1] > 0.9
