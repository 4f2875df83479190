"""Each archive in `data/` is a simulated dataset as a release wrote it, beside its values. Never write one again."""

import hashlib
import json
import pickle
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import sen12builder
from helpers import assert_whole, files_of, run
from sen12builder.storage.addresses import locate
from sen12builder.store.manifest import FORMAT_VERSION
from sen12builder.store.summary import summarise
from sen12builder.torch import Sen12Dataset
from simulated import Place

ARCHIVES = sorted((Path(__file__).parents[1] / "data").glob("format-*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def released(request, tmp_path):
    """The dataset's folder, and the values of its one site."""
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path / "dataset", dict(np.load(tmp_path / "expected.npz"))


def copy_to(folder, url):
    for key, data in files_of(folder).items():
        locate(url).write(key.as_posix(), data)


def assert_opens_whole(root, expected):
    assert_whole(root)
    dataset = pickle.loads(pickle.dumps(sen12builder.open(root)))
    site = dataset.site("field")
    for name, values in expected.items():
        np.testing.assert_array_equal(site[name].values.tolist(), values.tolist(), name)
    assert (site.rio.crs.to_epsg(), len(dataset.frames), list(summarise(dataset)["empty"])) == (32631, 4, ["sea"])
    sample = Sen12Dataset(root, "all", task="sequence", raw=True)[0]
    np.testing.assert_array_equal(sample["s2"], expected["s2"])
    np.testing.assert_array_equal(sample["mask"], expected["mask"])
    np.testing.assert_allclose(sample["s1"] / 100, expected["s1"], atol=1e-4)


def test_every_format_has_its_archive():
    assert {f"format-{version}" for version in range(1, FORMAT_VERSION + 1)} <= {archive.stem for archive in ARCHIVES}


@pytest.mark.parametrize("indexed", [True, False])
def test_a_released_dataset_opens_and_exports_without_a_write(released, tmp_path, indexed):
    root, expected = released
    for index in () if indexed else root.glob("*.parquet"):
        index.unlink()
    before = files_of(root)
    assert_opens_whole(root, expected)
    run("export", root, "--out", tmp_path / "tiffs")
    assert len(list((tmp_path / "tiffs").glob("field/*.tif"))) == 3 * 4
    assert files_of(root) == before


def test_a_released_dataset_opens_in_a_bucket(released, bucket):
    root, expected = released
    copy_to(root, bucket)
    assert_opens_whole(bucket, expected)


def test_a_released_dataset_extends(released, provider, tmp_path, anywhere):
    root, expected = released
    copy_to(root, anywhere)
    Place("field", 4, 47.5, size=32, dates=4).add_to(provider.archive)
    later = Place("field", 4, 47.5, size=32, dates=2, start=datetime(2023, 8, 5, tzinfo=UTC)).add_to(provider.archive)
    sen12builder.remask(anywhere, quiet=True)
    summary = sen12builder.build(out=anywhere, end="2023-08-31", catalog=provider.profile(tmp_path), quiet=True)
    assert (summary.updated, summary.empty, summary.ok) == (1, 1, True)
    assert all("202308" in item for item in provider.fetched_items())
    site = sen12builder.open(anywhere).site("field")
    later.assert_optical(site.isel(time=slice(4, None)))
    for name in ("s2", "s1", "scl", "context", "s1_index", "s2_items", "sun_zenith"):
        np.testing.assert_array_equal(site[name][:4].values.tolist(), expected[name].tolist(), name)
    assert sen12builder.open(anywhere).manifest.format_version == FORMAT_VERSION
    assert_whole(anywhere)


def test_a_change_of_masks_that_format_1_left_halfway_is_finished(tmp_path):
    shutil.unpack_archive(ARCHIVES[0], tmp_path)
    root = tmp_path / "dataset"
    manifest = json.loads((root / "recipe.json").read_text())
    (root / "recipe.json").write_text(json.dumps(manifest | {"switching_masks": True}))
    staged = root / "new-masks" / hashlib.sha256(manifest["mask_version"].encode()).hexdigest()[:12] / "field"
    for key in ("clear_sky/c/0/0/0", "record/zarr.json", "zarr.json"):
        (staged / key).parent.mkdir(parents=True, exist_ok=True)
        (root / "sites/field.zarr" / key).rename(staged / key)
    sen12builder.remask(root, quiet=True)
    expected = dict(np.load(tmp_path / "expected.npz"))
    remade = {name: sen12builder.open(root).site("field")[name].values for name in ("mask", "clear_sky")}
    assert (remade["mask"] == expected["mask"]).mean() > 0.8
    assert_opens_whole(root, expected | remade)


def test_a_limit_that_format_1_cannot_judge_says_how_to_add_what_it_needs(tmp_path):
    shutil.unpack_archive(ARCHIVES[0], tmp_path)
    with pytest.raises(sen12builder.InputError, match=r"`max_snow` needs.*remask"):
        Sen12Dataset(tmp_path / "dataset", "all", task="sequence", max_snow=0.5)
    sen12builder.remask(tmp_path / "dataset", quiet=True)
    assert Sen12Dataset(tmp_path / "dataset", "all", task="sequence", max_snow=0.5)[0]["present"].sum() == 4
