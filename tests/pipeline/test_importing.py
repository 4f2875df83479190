import json
import shutil
from datetime import date

import numpy as np
import pandas as pd
import pystac
import pytest
import rasterio
import torch
from torch.utils.data import DataLoader

import benchmark_files as files
import sen12builder
from helpers import assert_same_sites, assert_whole, build, flipped, run, write_regions
from sen12builder import InputError, import_dataset
from sen12builder.export import export
from sen12builder.masks.published import s2cloudless_mask
from sen12builder.report import report
from sen12builder.sources.benchmarks.benchmark import official_split
from sen12builder.torch import Loader, Sen12Dataset, contracts, evaluate
from simulated import Bright

SITE = "ROIs2017_146_p0"


def imported(benchmark, copy, out):
    summary = import_dataset(benchmark, copy, out, masker=Bright(), quiet=True)
    assert summary.ok, summary
    return summary


@pytest.fixture(scope="module")
def series():
    return files.series(8)


@pytest.fixture(scope="module")
def series_copy(tmp_path_factory, series):
    root = tmp_path_factory.mktemp("copy")
    days = [date(2018, month, 3) for month in (1, 2, 2, 4, 5, 6, 7, 8)]
    files.sen12ms_cr_ts(root / "europa", "ROIs2017", 146, *series, days=days)
    files.sen12ms_cr_ts(root, "ROIs2017", 14, series[0][:2], series[1][:2])
    return root


@pytest.fixture(scope="module")
def series_dataset(tmp_path_factory, series_copy):
    out = tmp_path_factory.mktemp("imported") / "dataset"
    imported("SEN12MS-CR-TS", series_copy, out)
    return out


@pytest.fixture(scope="module")
def pairs_dataset(tmp_path_factory, series):
    root = tmp_path_factory.mktemp("pairs")
    optical, radar = series
    files.sen12ms_cr(root / "copy", "ROIs1158_spring", 106, optical[0], optical[1], radar[0])
    files.sen12ms_cr(root / "copy", "ROIs1158_spring", 1, optical[2], optical[3], radar[1])
    assert "2 sites built" in run("import", "sen12ms-cr", root / "copy", "--out", root / "dataset")
    return root / "dataset"


def test_pixels_and_a_grid_in_degrees_stay_as_they_are(series_dataset, series, tmp_path):
    dataset = sen12builder.open(series_dataset)
    site = dataset.site(SITE)
    np.testing.assert_array_equal(site.s2, series[0])
    np.testing.assert_allclose(site.s1, series[1], atol=0.0051)
    assert site.rio.crs == "EPSG:4326" and site.rio.transform().almost_equals(files.DEGREES, 1e-13)
    assert site.s1_index.values.tolist() == list(range(8))
    assert site.time.dt.month.values.tolist() == [1, 2, 2, 4, 5, 6, 7, 8]
    assert dataset.sites.split.to_dict() == {SITE: "train", "ROIs2017_14_p0": "none"}
    sample = Sen12Dataset(series_dataset, "train", protocol="sen12ms-cr-ts")[0]
    assert sample["bounds"].tolist() == pytest.approx(site.rio.bounds(), abs=1e-12)
    export(series_dataset, tmp_path, sites=[SITE], quiet=True)
    with rasterio.open(next(tmp_path.glob("*/*0103T000000_s2.tif"))) as image:
        assert image.transform == files.DEGREES and (image.read() == series[0][0]).all()
    assert_whole(series_dataset)


def test_splits_are_compared_exactly():
    regions = {number: official_split("sen12ms-cr", "ROIs1158_spring", number) for number in (1, 10, 17, 106)}
    assert regions == {1: "train", 10: "none", 17: "val", 106: "test"}


def test_a_partial_copy_grows_into_the_whole(series_copy, series_dataset, tmp_path):
    copy = shutil.copytree(series_copy, tmp_path / "copy", ignore=shutil.ignore_patterns("S1", "*ImgNo_5_*"))
    cut = next(copy.rglob("s2_*146_ImgNo_3_*"))
    cut.write_bytes(cut.read_bytes()[:5000])
    assert imported("sen12ms-cr-ts", copy, tmp_path / "out").frames_lost == 1
    assert dict(sen12builder.open(tmp_path / "out").site(SITE).s1.sizes)["s1_time"] == 0
    assert str(tmp_path) not in (tmp_path / f"out/sites/{SITE}.zarr/record/zarr.json").read_text()
    assert imported("sen12ms-cr-ts", series_copy, tmp_path / "out").updated == 2
    assert_same_sites(tmp_path / "out", series_dataset)
    assert imported("sen12ms-cr-ts", series_copy, tmp_path / "out").skipped == 2


def test_a_damaged_site_is_imported_again_but_never_from_less(series_copy, series_dataset, tmp_path):
    out = shutil.copytree(series_dataset, tmp_path / "out")
    shard = out / f"sites/{SITE}.zarr/s2/c/0/0/0/0"
    shard.write_bytes(flipped(shard.read_bytes()))
    sen12builder.verify(out, repair=True, quiet=True)
    assert f"sen12builder import sen12ms-cr-ts COPY --out {out}" in run("build", "--out", out, status=2)
    less = shutil.copytree(series_copy, tmp_path / "less", ignore=shutil.ignore_patterns("*ImgNo_5_*"))
    assert "lacks 1 file" in import_dataset("sen12ms-cr-ts", less, out, masker=Bright(), quiet=True).failed[SITE]
    imported("sen12ms-cr-ts", series_copy, out)
    assert_same_sites(out, series_dataset)


def test_the_published_mask_is_that_of_the_package(series):
    package = pytest.importorskip("s2cloudless")
    detector = package.S2PixelCloudDetector(threshold=0.4, all_bands=True, average_over=4, dilation_size=2)
    theirs = detector.get_cloud_masks(np.moveaxis(np.clip(series[0], 0, 10000) / np.float32(10000), 1, -1))
    assert 0.05 < theirs.mean() < 0.95
    np.testing.assert_array_equal([s2cloudless_mask(image) for image in series[0]], theirs)


def test_a_list_of_a_protocols_samples_needs_that_protocol(series_dataset, tmp_path):
    Sen12Dataset(series_dataset, "all", protocol="sen12ms-cr-ts").save_samples(tmp_path / "list.json")
    assert len(Sen12Dataset(series_dataset, "all", protocol="sen12ms-cr-ts", samples=tmp_path / "list.json"))
    with pytest.raises(InputError, match="protocol='sen12ms-cr-ts'"):
        Sen12Dataset(series_dataset, "all", samples=tmp_path / "list.json")


def test_the_series_protocol_keeps_its_quirks(series_dataset):
    site = sen12builder.open(series_dataset).site(SITE)
    cover = site.published_mask.mean(("y", "x")).values
    times = site.time.values.astype("M8[s]").astype(int).tolist()
    options = {"protocol": "sen12ms-cr-ts", "inputs": 7}
    sample = Sen12Dataset(series_dataset, "all", **options)[0]
    assert sample["time"].tolist() == times[:7] and cover[times.index(sample["target_time"])] == cover.min()
    np.testing.assert_array_equal(sample["mask"], site.published_mask[:7])
    unmet = Sen12Dataset(series_dataset, "all", input_cloud=(0.999, 0.9991), **options)[0]
    assert sorted([*unmet["time"].tolist(), int(unmet["target_time"])]) == times
    training = Sen12Dataset(series_dataset, "train", protocol="sen12ms-cr-ts")
    for drawn in (training[0] for _ in range(5)):
        positions = sorted(map(times.index, [*drawn["time"].tolist(), int(drawn["target_time"])]))
        assert positions == list(range(positions[0], positions[0] + 4))
    perfect = evaluate(series_dataset, lambda batch: batch["target"], split="all", **options)
    assert perfect.frame["psnr/all"].tolist() == [np.inf] and "lacks files of 2 sites" in str(perfect)


def test_dates_that_the_source_lacks_are_not_invented(pairs_dataset, series, tmp_path):
    dataset = sen12builder.open(pairs_dataset)
    site = dataset.site("ROIs1158_spring_106_p1")
    assert site.time.isnull().all() and site.s1_time.isnull().all() and dataset.frames.time.isna().all()
    assert site.rio.transform().almost_equals(files.METRES, 1e-8)
    assert "Dates     unknown" in run("info", pairs_dataset)
    data = Sen12Dataset(pairs_dataset, "test", protocol="sen12ms-cr", patch=32, raw=True)
    with Loader(data) as loader:
        (batch,) = loader
    np.testing.assert_array_equal(batch["s2"][0, 0], series[0][0][:, 16:48, 16:48])
    np.testing.assert_array_equal(batch["target"][0], series[0][1][:, 16:48, 16:48])
    assert batch["days"].tolist() == [[0]] and batch["target_time"] < 0
    assert not Sen12Dataset(pairs_dataset, "all", protocol="sen12ms-cr", patch=32).varies
    assert Sen12Dataset(pairs_dataset, "all", protocol="sen12ms-cr", patch=32, align=True)[0]["mask"].shape == (
        1,
        32,
        32,
    )
    assert data.plot(data[0]).axes[0].get_title() == "undated"
    assert contracts.GlfCr(pairs_dataset, "test", protocol="sen12ms-cr", patch=32)[0]["SAR_data"].shape == (2, 32, 32)
    export(pairs_dataset, tmp_path / "tifs", quiet=True)
    items = list(pystac.read_file(tmp_path / "tifs/catalog.json").get_items(recursive=True))
    assert len(items) == 6 and all(item.datetime is None for item in items)
    report(pairs_dataset, tmp_path / "report", quiet=True)
    assert not any("1969" in page.read_text() or "NaT" in page.read_text() for page in tmp_path.rglob("*.html"))


def test_the_folders_of_glf_cr_and_its_list(series, tmp_path):
    optical, radar = series
    for folder, pixels in {"s1": radar[0], "s2_cloudy": optical[0], "s2_cloudFree": optical[1]}.items():
        files.write_tif(tmp_path / "copy" / folder / "ROIs2017_winter_112_p797.tif", pixels)
    (tmp_path / "copy/data.csv").write_text("\ufeff2,s1,s2_cloudFree,s2_cloudy,ROIs2017_winter_112_p797.tif\r\n")
    imported("sen12ms-cr", tmp_path / "copy", tmp_path / "out")
    (tmp_path / "copy/data.csv").unlink()
    imported("sen12ms-cr", tmp_path / "copy", tmp_path / "out")
    site = sen12builder.open(tmp_path / "out").site("ROIs2017_winter_112_p797")
    assert site.split == "val" and (site.s2.values == optical[:2]).all()


def test_allclear_has_its_own_samples_masks_and_radar(series, tmp_path):
    optical, radar = series
    days = [date(2022, 3, day) for day in (1, 6, 8, 20)]
    cloud, shadow = np.zeros((2, 64, 64))
    cloud[:8], cloud[-1], shadow[4:16] = 1, np.nan, 1
    flags = dict.fromkeys(days, (cloud, shadow))
    # The second pass is nearest to the target, and joins an input all the same.
    passes = {date(2022, 3, 2): radar[0], date(2022, 3, 6): radar[1], date(2022, 3, 15): radar[2]}
    paths = files.allclear(tmp_path, "roi7", dict(zip(days, optical, strict=False)), flags, passes)
    inputs = [days[0], days[2], days[3]]
    files.allclear_metadata(tmp_path, "test", [("roi7", paths, inputs, days[1]), ("roi70", paths, inputs, days[1])])
    imported("allclear", tmp_path / "data", tmp_path / "out")
    (batch,) = DataLoader(contracts.AllClear(tmp_path / "out", "test", protocol="allclear"))
    np.testing.assert_allclose(batch["input_images"][0, 13, 1], ((radar[1][0] + 25) / 25).clip(0, 1), atol=3e-4)
    assert (batch["input_images"][0, 13:, 2] == 1).all()
    np.testing.assert_array_equal(batch["target_cld_shdw"][0, :, 0], [cloud != 0, shadow])

    def wrong_under_cloud(batch):
        return (batch["target"] + 0.01).where(batch["target_mask"][:, None] == 0, torch.tensor(0.3))

    found = evaluate(tmp_path / "out", wrong_under_cloud, protocol="allclear")
    assert found.frame["psnr/all"].tolist() == pytest.approx([40], abs=1e-3) and "lacks 1 of 2" in found.remark
    files.allclear_metadata(tmp_path, "test", [("roi7", paths, inputs, days[1])], "tx3_s2-s1_100pct_1proi")
    imported("allclear", tmp_path, tmp_path / "out")
    with pytest.raises(InputError, match="one of: test_tx3_s2-s1_100pct, test_tx3_s2-s1_100pct_1proi"):
        Sen12Dataset(tmp_path / "out", "test", protocol="allclear")
    assert len(Sen12Dataset(tmp_path / "out", "test", protocol="allclear", samples="test_tx3_s2-s1_100pct_1proi")) == 1


def test_what_cannot_work_is_refused(series_copy, series_dataset, small_dataset, tmp_path):
    for wrong, message in (
        (lambda: import_dataset("sen12ms", series_copy, tmp_path), "Did you mean"),
        (lambda: import_dataset("allclear", series_copy, tmp_path), "no whole patch of allclear"),
        (lambda: import_dataset("allclear", tmp_path / "data.tar", tmp_path), "is no folder"),
        (lambda: import_dataset("sen12ms-cr-ts", series_copy, small_dataset), "holds another dataset"),
        (lambda: Sen12Dataset(small_dataset, "all", protocol="allclear"), "is another dataset"),
        (lambda: Sen12Dataset(series_dataset, "all", protocol="sen12ms-cr-ts", max_days=5), "Leave out `max_days`"),
        (lambda: evaluate(series_dataset, protocol="sen12ms-cr-ts", metrics="kge"), "formula for kge"),
    ):
        with pytest.raises(InputError, match=message):
            wrong()
    assert not list(tmp_path.iterdir())


def test_a_build_keeps_away_from_what_it_was_once_told_to(stocked, small_dataset, tmp_path):
    a, b, c, d, _ = stocked.places
    benchmark = shutil.copytree(small_dataset, tmp_path / "benchmark")
    sen12builder.remove(benchmark, ["b", "c", "d"])
    # From the edges of the sites, 1.7 and 2.7 km.
    boxes = [[place.lon - 0.1, place.lat + gap, place.lon + 0.1, 48] for place, gap in ((b, 0.018), (c, 0.027))]
    rings = [
        [[west, south], [east, south], [east, north], [west, north], [west, south]]
        for west, south, east, north in boxes
    ]
    (tmp_path / "near.geojson").write_text(
        json.dumps({"type": "MultiPolygon", "coordinates": [[ring] for ring in rings]})
    )
    pd.DataFrame({"lon": [d.lon], "lat": [d.lat]}).to_csv(tmp_path / "points.csv")
    assert build(stocked, tmp_path, [a, b, c], exclude=[benchmark, tmp_path / "near.geojson"]).built == 1
    assert build(stocked, tmp_path, [a, b, c, d], exclude=tmp_path / "points.csv").built == 0
    assert build(stocked, tmp_path).built == 0 and sen12builder.open(tmp_path / "out").site_ids == ["c"]
    with pytest.raises(InputError, match="Every site lies within 2 km"):
        build(stocked, tmp_path, [a], out=tmp_path / "none", exclude=write_regions(tmp_path / "a.geojson", [a]))
