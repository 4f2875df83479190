import itertools
import pickle
import shutil
import threading
import warnings

import numpy as np
import pytest
import torch
import xarray as xr

import sen12builder
from helpers import assert_same_sites, assert_whole, build, files_of, flipped, run
from sen12builder.errors import ChangedError, DatasetWarning, Sen12Error
from sen12builder.storage.folder import Folder
from sen12builder.torch import Sen12Dataset
from simulated import Bright

FIELDS = np.arange(64 * 64, dtype="int32").reshape(64, 64)


@pytest.fixture(scope="module")
def young(stocked_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("young")
    stocked_provider.reset()
    build(stocked_provider, folder, stocked_provider.places[:2], start="2023-05-10", end="2023-06-03")
    return folder / "out"


@pytest.fixture
def out(young, tmp_path):
    """Two sites that have the second to the fourth of their six dates."""
    return shutil.copytree(young, tmp_path / "out")


def extend(server, tmp_path):
    return sen12builder.build(
        out=tmp_path / "out", catalog=server.profile(tmp_path), start="2023-05-01", end="2023-07-31", quiet=True
    )


def add_labels(site):
    labels = xr.Dataset({"fields": (("y", "x"), FIELDS), "height": ("time", [1.0, 2.0, 3.0])})
    with warnings.catch_warnings(action="ignore"):
        labels.to_zarr(site, mode="a")


def damage(path):
    path.write_bytes(flipped(path.read_bytes()))


def test_a_users_variables_are_no_damage_and_outlive_every_change(stocked, tmp_path, out):
    add_labels(out / "sites/a.zarr")
    assert_whole(out)
    assert extend(stocked, tmp_path).updated == 2
    sen12builder.remask(out, Bright(), quiet=True)
    assert_whole(out)
    for site in (sen12builder.open(out).site("a"), xr.open_zarr(out / "sites/a.zarr")):
        np.testing.assert_array_equal(site.fields, FIELDS)
        np.testing.assert_array_equal(site.height, [np.nan, 1, 2, 3, np.nan, np.nan])
    stocked.places[0].assert_stored_in(out)


@pytest.mark.parametrize("file", ["s2/c/0/0/0/0", "mask/c/0/0/0", "zarr.json", "record/zarr.json", "sources/zarr.json"])
def test_a_repair_deletes_nothing_and_the_next_build_restores_the_site(stocked, tmp_path, out, young, file):
    add_labels(out / "sites/a.zarr")
    path = out / "sites/a.zarr" / file
    path.write_bytes(path.read_bytes()[:-200])
    before = files_of(out / "sites")
    run("verify", out, "--repair", status=1)
    assert files_of(out / "sites") == before
    assert "Damaged" in run("info", out)
    assert sen12builder.build(out=out, catalog=stocked.profile(tmp_path), quiet=True).built == 1
    assert_whole(out)
    site = sen12builder.open(out).site("a")
    np.testing.assert_array_equal(site.fields, FIELDS)
    xr.testing.assert_equal(site.drop_vars(["fields", "height"]), sen12builder.open(young).site("a"))


@pytest.mark.parametrize(
    ("file", "withdrawn"),
    [
        ("record/zarr.json", "20230512"),
        ("time/c/0", "2023"),
        ("s1_time/c/0", "20230513"),
        ("sun_zenith/c/0", "20230512"),
    ],
)
def test_intact_frames_are_restored_without_their_scenes(stocked, tmp_path, out, young, file, withdrawn):
    damage(out / "sites/a.zarr" / file)
    sen12builder.verify(out, repair=True, quiet=True)
    stocked.lists = lambda item: withdrawn not in item["id"]
    assert sen12builder.build(out=out, catalog=stocked.profile(tmp_path), quiet=True).built == 1
    assert not stocked.fetched_items()
    assert_same_sites(out, young)


def test_a_restore_under_windows_needs_no_file_of_an_intact_date(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:1], every="20d")
    before = shutil.copytree(tmp_path / "out", tmp_path / "before")
    damage(tmp_path / "out/sites/a.zarr/x/c/0")
    sen12builder.verify(tmp_path / "out", repair=True, quiet=True)
    stocked.lose(*sen12builder.open(before).site("a").s2_items.values.tolist())
    assert build(stocked, tmp_path, stocked.places[:1], every="20d").built == 1
    assert_same_sites(tmp_path / "out", before)


@pytest.mark.parametrize(
    ("older", "deleted"),
    [("time", None), ("s1_time", None), ("record", None), ("s2_items", "record"), ("s2", "record"), ("time", "record")],
)
def test_a_file_from_an_older_backup_puts_no_pixel_under_another_date(stocked, tmp_path, out, young, older, deleted):
    sen12builder.remove(out, "b")
    extend(stocked, tmp_path)
    shutil.copytree(young / "sites/a.zarr" / older, out / "sites/a.zarr" / older, dirs_exist_ok=True)
    if deleted:
        shutil.rmtree(out / "sites/a.zarr" / deleted)
    sen12builder.verify(out, repair=True, quiet=True)
    # Without the record, nothing says which of two files that disagree is right.
    restored = sen12builder.build(out=out, catalog=stocked.profile(tmp_path), refresh=bool(deleted), quiet=True)
    assert restored.built == 1
    stocked.places[0].assert_stored_in(out)


def test_a_damaged_frame_that_cannot_be_fetched_is_given_up_only_on_request(stocked, tmp_path, out):
    path = out / "sites/a.zarr/scl/c/0/0/0"
    path.write_bytes(b"\xff" * 8 + path.read_bytes()[8:])
    sen12builder.verify(out, repair=True, quiet=True)
    before = files_of(out / "sites")
    stocked.lose("20230512")
    restoring = "build", "--out", out, "--catalog", stocked.profile(tmp_path)
    assert "1 damaged frame cannot be fetched" in run(*restoring, status=1)
    assert files_of(out / "sites") == before
    run(*restoring, "--refresh")
    stocked.places[0].assert_optical(sen12builder.open(out).site("a"), [2, 3])


def test_a_site_that_is_removed_during_a_build_stays_removed(stocked, tmp_path, out):
    once = threading.Lock()

    def remove_a(path, span):
        if path.startswith("/blob/") and once.acquire(blocking=False):
            sen12builder.remove(out, "a")
            removed.set()
        if path.startswith("/blob/"):
            removed.wait()

    removed = threading.Event()
    stocked.fault = remove_a
    assert extend(stocked, tmp_path).ok
    assert sen12builder.open(out).site_ids == ["b"]
    assert_whole(out)


def test_a_variable_stays_with_its_dates_though_the_record_is_lost(stocked, tmp_path, out):
    add_labels(out / "sites/a.zarr")
    damage(out / "sites/a.zarr/record/zarr.json")
    sen12builder.verify(out, repair=True, quiet=True)
    extend(stocked, tmp_path)
    np.testing.assert_array_equal(sen12builder.open(out).site("a").height, [np.nan, 1, 2, 3, np.nan, np.nan])


def test_new_frames_get_values_that_pass_for_no_label(stocked, tmp_path, out):
    days = np.array(["2023-01-01", "2023-01-02", "2023-01-03"], "M8[ns]")
    values = {"sown": days, "crop": np.array([0, 1, 2], "uint8"), "checked": [True] * 3}
    labels = xr.Dataset({name: ("time", column) for name, column in values.items()})
    with warnings.catch_warnings(action="ignore"):
        for group in (None, "labels"):
            labels.to_zarr(out / "sites/a.zarr", group=group, mode="a")
    extend(stocked, tmp_path)
    for group in (None, "labels"):
        grown = xr.open_zarr(out / "sites/a.zarr", group=group)
        assert np.isnat(grown.sown.values).tolist() == [True, False, False, False, True, True]
        assert grown.crop.values.tolist() == [255, 0, 1, 2, 255, 255]
        assert grown.checked.values.tolist() == [False, True, True, True, False, False]


def test_a_variable_that_is_added_while_masks_wait_is_kept(out):
    path = out / "sites/b.zarr/s2/c/0/0/0/0"
    intact = path.read_bytes()
    damage(path)
    with pytest.raises(Sen12Error, match="Masking failed for 1 site"):
        sen12builder.remask(out, Bright(), quiet=True)
    add_labels(out / "sites/a.zarr")
    path.write_bytes(intact)
    sen12builder.remask(out, Bright(), quiet=True)
    np.testing.assert_array_equal(sen12builder.open(out).site("a").fields, FIELDS)


def test_a_site_that_is_mended_by_hand_is_served_again(out, young):
    damage(out / "sites/a.zarr/zarr.json")
    sen12builder.verify(out, repair=True, quiet=True)
    shutil.copy(young / "sites/a.zarr/zarr.json", out / "sites/a.zarr")
    assert "whole again" in run("verify", out, "--repair", status=1)
    assert_same_sites(out, young)


def test_a_site_that_is_open_in_xarray_says_that_it_has_changed(stocked, tmp_path, out):
    dataset = sen12builder.open(out)
    a, b = dataset.site("a"), pickle.loads(pickle.dumps(dataset.site("b")))
    sen12builder.remask(out, "ukis", quiet=True)
    stocked.places[0].assert_optical(dataset.site("a"), [1, 2, 3])
    sen12builder.remove(out, "b")
    extend(stocked, tmp_path)
    for read in (a.s2.load, a.sun_zenith.load, b.s2.load, lambda: dataset.site("a")):
        with pytest.raises(ChangedError, match="after the dataset was opened"):
            read()


def test_a_restore_fetches_only_the_damaged_frame(stocked, tmp_path, out, young):
    damage(out / "sites/a.zarr/s2/c/0/0/0/0")
    sen12builder.verify(out, repair=True, quiet=True)
    sen12builder.build(out=out, catalog=stocked.profile(tmp_path), quiet=True)
    assert len(stocked.fetched_items()) == 1
    assert_same_sites(out, young)


@pytest.mark.parametrize("file", ["zarr.json", "s1/zarr.json", "sun_zenith/c/0"])
def test_no_change_gives_damage_a_fresh_checksum(stocked, tmp_path, out, file):
    path = out / "sites/a.zarr" / file
    path.write_bytes(path.read_bytes().replace(b"0.01", b"0.02")) if "json" in file else damage(path)
    with pytest.raises(Sen12Error, match="verify"):
        sen12builder.remask(out, Bright(), quiet=True)
    assert list(extend(stocked, tmp_path).failed) == ["a"]
    assert list(sen12builder.verify(out, quiet=True).damaged) == ["a"]


def test_damaged_pixels_stay_damaged_through_an_extension(stocked, tmp_path, out):
    damage(out / "sites/a.zarr/s1/c/0/0/0/0")
    extend(stocked, tmp_path)
    assert list(sen12builder.verify(out, quiet=True).damaged) == ["a"]


def test_a_copy_that_lacks_a_site_says_so_and_a_build_brings_it_back(stocked, tmp_path, out, young):
    shutil.rmtree(out / "sites/a.zarr")
    for _ in range(2):
        with pytest.warns(DatasetWarning, match="1 site"):
            assert sen12builder.open(out).site_ids == ["b"]
        assert list(sen12builder.verify(out, repair=True, quiet=True).damaged) == ["a"]
    assert sen12builder.build(out=out, catalog=stocked.profile(tmp_path), quiet=True).built == 1
    assert_same_sites(out, young)


@pytest.mark.filterwarnings("ignore::sen12builder.errors.DatasetWarning")
def test_stray_folders_are_left_alone(stocked, tmp_path, out):
    shutil.copytree(out / "sites/a.zarr", out / "sites/a copy.zarr")
    shutil.copytree(out / "sites/a.zarr", out / "sites/a-old.zarr")
    (out / "sites/.ipynb_checkpoints").mkdir()
    with warnings.catch_warnings(action="ignore"):
        xr.Dataset({"mine": ("x", [1])}).to_zarr(out / "sites/mine.zarr")
    assert sen12builder.open(out).site_ids == ["a", "b"]
    assert extend(stocked, tmp_path).updated == 2
    assert {"a-old", "mine"} <= set(sen12builder.verify(out, repair=True, quiet=True).strays)
    assert xr.open_zarr(out / "sites/mine.zarr").mine.values.tolist() == [1]


@pytest.mark.parametrize("warm", [True, False])
def test_training_goes_on_with_the_old_data_through_a_change(stocked, tmp_path, out, young, warm):
    expected = list(Sen12Dataset(young, "all", task="sequence", raw=True))
    samples = Sen12Dataset(out, "all", task="sequence", raw=True)
    if warm:
        list(samples)
    extend(stocked, tmp_path)
    sen12builder.remask(out, Bright(), quiet=True)
    for sample, before in zip(samples, expected, strict=True):
        assert all(torch.equal(sample[key], before[key]) for key in ("s2", "s1", "mask"))


def test_training_on_a_site_that_was_removed_says_just_that(out):
    samples = Sen12Dataset(out, "all", task="sequence", raw=True)
    sen12builder.remove(out, "a")
    with pytest.raises(ChangedError, match="Site a was removed after the dataset was opened"):
        list(samples)


@pytest.mark.parametrize("layout", ["series", "triplets"])
def test_an_export_follows_its_dataset(stocked, tmp_path, out, layout):
    run("export", out, "--out", tmp_path / "tiffs", "--layout", layout)
    (tmp_path / "tiffs/notes.txt").write_text("mine")
    extend(stocked, tmp_path)
    sen12builder.remove(out, "b")
    for folder in ("tiffs", "fresh"):
        run("export", out, "--out", tmp_path / folder, "--layout", layout)
    (tmp_path / "fresh/notes.txt").write_text("mine")
    assert files_of(tmp_path / "tiffs") == files_of(tmp_path / "fresh")


def test_a_change_that_is_cut_off_at_any_step_leaves_the_old_site_or_the_new(stocked, tmp_path, out, monkeypatch):
    sen12builder.remove(out, "b")
    snapshots = (tmp_path / f"cut-{number}" for number in itertools.count())

    def with_snapshot(step):
        def stepped(self, *arguments, **options):
            shutil.copytree(out, next(snapshots), ignore=shutil.ignore_patterns(".scratch"))
            return step(self, *arguments, **options)

        return stepped

    with monkeypatch.context() as patch:
        for name in ("write", "move", "remove", "publish", "remove_folder"):
            patch.setattr(Folder, name, with_snapshot(getattr(Folder, name)))
        extend(stocked, tmp_path)

    dates = set()
    for snapshot in tmp_path.glob("cut-*"):
        site = sen12builder.open(snapshot).site("a")
        dates.add(site.sizes["time"])
        stocked.places[0].assert_optical(site, range(6) if site.sizes["time"] == 6 else [1, 2, 3])
        assert not sen12builder.verify(snapshot, quiet=True).damaged_sites
    assert dates == {3, 6}
