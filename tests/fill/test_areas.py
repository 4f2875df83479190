import numpy as np
import pytest
import rasterio
import shapely
import torch
from rio_cogeo import cog_validate

import sen12builder
from helpers import run
from sen12builder import InputError, Sen12Error
from sen12builder.bands import DAY_S
from sen12builder.fill import fill, fill_gaps, mosaicking, worker
from sen12builder.grid import Grid, transformer
from sen12builder.masks.masker import Masker
from sen12builder.recipe import Recipe
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import Feature
from sen12builder.sites.splits import fit_blocks
from sen12builder.sources.assembly import assembling
from sen12builder.storage.addresses import locate
from sen12builder.store.frames import Acquisition, OpticalFrame, Timeline
from sen12builder.store.manifest import Manifest
from sen12builder.store.state import Days, SiteState
from sen12builder.support import antimeridian
from simulated import START

DAY = "2023-05-22"
BANDS = ("B04", "B08")
LEVELS = (1, 1.1, 1.6, 1.2, 1)


def ground(grid, lon):
    """Smooth waves that are tied to the Earth, and the share of the way to the east."""
    lons, lats = transformer(grid.epsg, 4326).transform(*np.meshgrid(grid.x, grid.y))
    east = (lons - lon + 180) % 360 - 180
    waves = 2000 + 400 * np.sin(east * 500) * np.cos(lats * 600)
    return np.stack([waves, 5000 - waves]), east


def store_polygon(out, lon):
    """The middle date is brighter than any line between the others, and has stripes of cloud. One site lacks it."""
    parts = antimeridian.cut_shape(shapely.box(lon - 0.014, 47.49, lon + 0.014, 47.52))
    polygon = Feature("farm", "train", {}, [], shapely.union_all(parts))
    sites = place_sites([polygon], 64)
    masker = Masker.of("scl", BANDS)
    recipe = Recipe(start="2023-05", end="2023-06", size=64, bands=BANDS, masker="scl")
    Manifest(recipe, fit_blocks(sites, recipe), masker.version).save(locate(out))
    for site in sites:
        pixels, east = ground(site.grid, lon)
        with assembling(locate(out), site, recipe, masker) as assembler:
            slots = []
            for number, level in enumerate(LEVELS):
                cloud = (number == 2) & (np.sin(east * 900) > 0)
                image = np.where(cloud, 9000, level * pixels).round().astype("uint16")
                taken = Acquisition(int(START.timestamp()) + 10 * number * DAY_S + len(site.id) % 5)
                frame = OpticalFrame(taken, image, image[0] > 0, np.where(cloud, 9, 4).astype("uint8"))
                if number != 2 or site is not sites[len(sites) // 2]:
                    slots.append(assembler.add(assembler.prepare_optical(frame)))
            timeline = Timeline(slots, [], [-1] * len(slots))
            assembler.writer.publish(assembler.finish(timeline, SiteState(Days.asked_by(recipe))))
    return sites


def read(path):
    with rasterio.open(path) as image:
        left, _, _, top = image.bounds
        return image.read(), Grid(image.crs.to_epsg(), left, top, image.width, image.height, *image.res)


@pytest.mark.parametrize(
    ("lon", "options"),
    [(4, {}), (6, {}), (179.999, {"crs": "EPSG:4326"}), (4, {"crs": 3035, "pixel_metres": 30})],
    ids=["one zone", "two zones", "antimeridian", "coarser"],
)
def test_a_polygon_gives_one_image_without_a_seam(tmp_path, monkeypatch, lon, options):
    monkeypatch.setattr(worker, "BLOCK_PX", 128)
    sites = store_polygon(tmp_path / "dataset", lon)
    assert len(sites) >= 16 and len({site.grid.epsg for site in sites}) == (1 if lon == 4 else 2)
    (path,) = fill(tmp_path / "dataset", tmp_path / "out", DAY, quiet=True, **options).files
    assert path.endswith(f"farm_{DAY}.tif") and cog_validate(path, strict=True)[0]
    image, grid = read(path)
    (filled, days), _ = read(path.replace(".tif", "_filled.tif"))
    truth, east = ground(grid, lon)
    lats = transformer(grid.epsg, 4326).transform(*np.meshgrid(grid.x, grid.y))[1]
    inside = (abs(east) < 0.0135) & (abs(lats - 47.499) < 0.0085)
    # Interpolation would be 28% too dark.
    assert abs(image / (LEVELS[2] * truth) - 1)[:, inside].max() < 0.04
    assert set(zip(filled[inside].tolist(), days[inside].tolist(), strict=True)) == {(0, 0), (1, 10)}
    if not options and lon == 4:
        np.testing.assert_array_equal(image[:, filled == 0], (LEVELS[2] * truth).round()[:, filled == 0])


def test_the_command_gives_what_xarray_gives_also_in_tiles(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(mosaicking, "TILE_PX", 128)
    days = ["--date", "2023-06-14", "--date", "2023-07-01"]
    assert "2 images written" in run("fill", dataset, "--out", tmp_path, "--site", "loire", *days)
    site = sen12builder.open(dataset).site("loire")
    expected = fill_gaps(site, days[1::2])
    with rasterio.open(tmp_path / "loire_2023-07-01.tif") as image:
        assert (image.transform, image.descriptions) == (expected.rio.transform(), tuple(site.band.values))
        np.testing.assert_allclose(image.read(), expected.s2[1], atol=1)
    assert "outside the data" in run("fill", dataset, "--out", tmp_path, "--date", "2024-06-14", status=2)
    assert "another method" in run("fill", dataset, "--out", tmp_path, "--method", "median", *days, status=2)


def test_it_resumes_without_filling_a_tile_twice(small_dataset, anywhere, monkeypatch):
    def filled(**more):
        return fill(small_dataset, anywhere, every="25d", sites=["a", "b"], quiet=True, **more)

    with monkeypatch.context() as patch:
        patch.setattr(worker, "_blocks", lambda *_: 1 / 0)
        with pytest.raises(Sen12Error):
            filled()
    assert fill(small_dataset, anywhere, "2023-06-05", sites="c", quiet=True).written == 1
    monkeypatch.setattr(worker, "stored_series", None)
    assert filled().written == 6 and filled().written == 0
    out = locate(anywhere)
    assert not out.keys(".parts") and len([name for name in out.names("") if name.endswith(".tif")]) == 14
    with pytest.raises(InputError, match="no site 'f'"):
        fill(small_dataset, anywhere, DAY, sites="f")


def test_a_function_is_run_again_because_it_may_have_changed(small_dataset, tmp_path):
    for level in (0.1, 0.2):
        options = {"sites": "a", "patch": 32, "bands": "B04", "quiet": True}
        (path,) = fill(
            small_dataset, tmp_path, "2023-06-05", lambda batch, level=level: batch["s2"][:, 0] * 0 + level, **options
        ).files
        assert np.unique(read(path)[0]).tolist() == [10_000 * level]


class Dimming(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, batch):
        return batch["s2"][:, 0] * self.gain


def test_a_module_resumes_only_while_it_is_the_same(small_dataset, tmp_path):
    runs = (fill(small_dataset, tmp_path, "2023-06-05", Dimming(gain), sites="a", quiet=True) for gain in (1, 1, 0.5))
    assert [images.written for images in runs] == [1, 0, 1]


def test_a_coarse_pixel_has_data_and_is_filled_if_any_of_it_is(small_dataset, tmp_path):
    mask = sen12builder.open(small_dataset).site("a").mask
    day = mask.time[abs((mask == 0).mean(("y", "x")) - 0.6).argmin("time")]
    (path,) = fill(small_dataset, tmp_path, day, sites="a", pixel_metres=1000, quiet=True).files
    assert read(path)[0].all() and read(path.replace(".tif", "_filled.tif"))[0][0].max() >= 1


def test_an_excluded_date_is_seen_by_no_method(small_dataset, tmp_path):
    site = sen12builder.open(small_dataset).site("a")
    time = site.time.values[(site["mask"] == 0).sum(("y", "x")).values[1:-1].argmax() + 1]
    day = str(time)[:10]
    arguments = ("fill", small_dataset, "--out", tmp_path, "--date", day, "--site", "a", "--method", "interpolation")
    run(*arguments)
    assert "1 image written" in run(*arguments, "--exclude", f"a/{day}", "--exclude", "b")
    expected = fill_gaps(site.drop_sel(time=time), day, "interpolation")
    np.testing.assert_array_equal(read(tmp_path / f"a_{day}.tif")[0], expected.s2[0])
    assert "no site to fill" in run(*arguments, "--exclude", "a", status=2)
