import os
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given, reject
from hypothesis import strategies as st
from torch.utils.data import DataLoader, DistributedSampler, Subset, default_collate

import sen12builder
from batches import assert_same
from helpers import loaded, stored
from sen12builder.errors import DamagedError, InputError
from sen12builder.torch import PRESETS, Scale, Sen12Dataset

TASKS = ["sar2optical", "monotemporal", "multitemporal", "unpaired", "sequence"]


IDLE = {
    "sar2optical": ("inputs", "past_only", "max_days", "same_orbit", "input_cloud"),
    "monotemporal": ("inputs",),
    "multitemporal": (),
}
selections = st.fixed_dictionaries(
    {"task": st.sampled_from(["sar2optical", "monotemporal", "multitemporal"])},
    optional={
        "inputs": st.integers(1, 4),
        "patch": st.sampled_from([50, 64, 128, 256]),
        "stride": st.sampled_from([32, 100]),
        "random_crops": st.booleans(),
        "past_only": st.booleans(),
        "max_days": st.integers(10, 100),
        "same_orbit": st.sampled_from(["require", "ignore"]),
        "input_cloud": st.sampled_from([(0.2, 0.8), (0, 0.3)]),
        "bands": st.sampled_from([("B08", "B02"), ("B12",)]),
        "seed": st.integers(0, 9),
    },
).map(lambda drawn: {key: value for key, value in drawn.items() if key not in IDLE[drawn["task"]]})


@given(selections, st.sampled_from(["train", "val", "test"]), st.integers(0, 10**6))
def test_a_sample_equals_what_xarray_reads_and_meets_its_limits(dataset, selection, split, number):
    try:
        data = Sen12Dataset(dataset, split, scaling="physical", **selection)
    except InputError:
        reject()
    sample = data[number % len(data)]
    assert loaded(dataset, sample["site"]).split == split
    np.testing.assert_allclose(
        sample["target"] * 1e4, stored(dataset, sample, "s2", sample["target_time"], data.bands), atol=2e-3
    )
    np.testing.assert_allclose(sample["s1"], stored(dataset, sample, "s1", sample["s1_time"]), atol=1e-4)
    np.testing.assert_allclose(sample["target_s1"], stored(dataset, sample, "s1", sample["target_s1_time"]), atol=1e-4)
    unclean = (sample["target_mask"].numpy() != 0) | (stored(dataset, sample, "clear_sky", sample["target_time"]) < 50)
    assert unclean.mean() < 0.01
    if selection["task"] != "sar2optical":
        np.testing.assert_allclose(
            sample["s2"] * 1e4, stored(dataset, sample, "s2", sample["time"], data.bands), atol=2e-3
        )
        np.testing.assert_array_equal(sample["mask"], stored(dataset, sample, "mask", sample["time"]))
        days = sample["days"]
        assert (days != 0).all() and (days.diff() > 0).all() and days.abs().max() <= selection.get("max_days", 90)
        assert not selection.get("past_only") or (days < 0).all()
        if not (sample["window"] % 64).any() and data.batches.sampler.patch != 50:
            least, most = data.selection.cloud_range
            assert all(least <= cloud <= most for cloud in (sample["mask"] != 0).float().mean((1, 2)))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("scaling", [*PRESETS, "standard"])
def test_every_task_batches_and_the_16_bit_route_agrees(dataset, task, scaling):
    plain, raw = (
        Sen12Dataset(dataset, "train", task=task, scaling=scaling, patch=64, raw=raw) for raw in (False, True)
    )
    for data in (plain, raw):
        data.set_epoch(0)
    batch, integers = (next(iter(DataLoader(data, 3))) for data in (plain, raw))
    assert_same(batch, default_collate([plain[number] for number in range(3)]))
    assert integers["s1"].dtype == torch.int16 and batch["s1"].dtype == torch.float32
    for key, value in Scale(raw.scaling)(integers).items():
        if torch.is_tensor(value):
            torch.testing.assert_close(value, batch[key], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_training_varies_by_epoch_but_not_by_workers(dataset, start):
    data = Sen12Dataset(dataset, "train", patch=192, random_crops=True)
    sampler = DistributedSampler(data, num_replicas=2, rank=1)
    alone = DataLoader(data, 2, sampler=sampler)
    helped = DataLoader(data, 2, sampler=sampler, num_workers=2, multiprocessing_context=start, persistent_workers=True)
    seen = []
    for epoch in range(2):
        data.set_epoch(epoch)
        batches = list(alone)
        for one, other in zip(batches, helped, strict=True):
            assert_same(one, other)
        seen.append([torch.cat([batch[key] for batch in batches]) for key in ("window", "time")])
    assert not any(map(torch.equal, *seen))


def test_evaluation_is_fixed_and_a_kept_batch_is_never_overwritten(dataset):
    data = Sen12Dataset(dataset, "test", random_crops=True)
    first = next(iter(DataLoader(data, 2)))
    view, copy = first["s2"][1, 2], first["s2"][1, 2].clone()
    data.set_epoch(5)
    assert_same(first, next(iter(DataLoader(data, 2))))
    del first
    for _ in DataLoader(Sen12Dataset(dataset, "train"), 2):
        assert torch.equal(view, copy)


def test_transforms_subsets_and_own_collate_functions(dataset):
    def negated(sample):
        sample["target"] = -sample["target"]
        return sample

    data = Sen12Dataset(dataset, "val", patch=64)
    expected = -torch.stack([data[3]["target"], data[1]["target"]])
    transformed = DataLoader(Subset(Sen12Dataset(dataset, "val", patch=64, transforms=negated), [3, 1]), 2)
    collated = DataLoader(Subset(data, [3, 1]), 2, collate_fn=lambda rows: default_collate(list(map(negated, rows))))
    assert all(torch.equal(next(iter(loader))["target"], expected) for loader in (transformed, collated))
    assert len(list(data)) == len(data) and len(data.plot(data[-1]).axes) == 12


def test_reference_unpaired_overlay_and_sequence(dataset):
    assert Sen12Dataset(dataset, "all", reference=True)[0]["mask"].ne(0).float().mean((1, 2)).lt(0.01).tolist() == [
        True
    ]
    unpaired = next(iter(DataLoader(Sen12Dataset(dataset, "all", task="unpaired", patch=64), 16)))
    assert unpaired["site"] != unpaired["s1_site"] and "s2" not in unpaired
    laid = Sen12Dataset(dataset, "all", task="monotemporal", overlay_clouds=True, input_cloud=(0.3, 0.7), varies=False)[
        0
    ]
    mask, gain = laid["mask"][0], (laid["s2"][0] - laid["target"])[1]
    assert (
        not gain[mask == 0].any()
        and gain[mask == 1].mean() > 0.2
        and gain[mask == 2].mean() > 0.02
        and gain[mask == 3].mean() < 0
    )
    assert torch.equal(laid["s1"][0], laid["target_s1"])
    whole = Sen12Dataset(dataset, "val", task="sequence", raw=True)[0]
    np.testing.assert_array_equal(whole["s2"], loaded(dataset, whole["site"]).s2)
    last = Sen12Dataset(dataset, "val", task="sequence", length=6)[2]
    assert last["present"].tolist() == [True] * 2 + [False] * 4 and (last["mask"][2:] == 255).all()


def test_takes_what_users_have_at_hand(dataset):
    expected = Sen12Dataset(dataset, "val", bands=["B08", "B02"])[0]
    for bands in ("b08, B02", np.array(["B08", "B02"])):
        assert_same(Sen12Dataset(sen12builder.open(dataset), "val", bands=bands)[0], expected)
    with pytest.raises(InputError, match="not a Sen12Dataset"):
        sen12builder.open(Sen12Dataset(dataset, "val"))
    with pytest.raises(InputError, match="no dataset at"):
        sen12builder.open("~nobody-here/dataset")


def test_a_damaged_chunk_names_its_site_and_no_file_stays_open(dataset, tmp_path):
    shutil.copytree(dataset, tmp_path / "copy")
    data = Sen12Dataset(tmp_path / "copy", "all", task="sequence", patch=32, stride=999)
    before = psutil.Process().num_fds()
    assert len(list(data)) == 4 and psutil.Process().num_fds() <= before
    with (tmp_path / "copy/sites/loire.zarr/s2/c/0/0/0/0").open("r+b") as file:
        file.seek(5000, os.SEEK_SET)
        file.write(b"\xff\0\xff")
    with pytest.raises(DamagedError, match="Site loire: s2 fails the checksum"):
        list(DataLoader(data, 2))


def test_loading_imports_neither_stac_nor_dask(dataset):
    code = (
        f"import sys; from sen12builder.torch import *; Sen12Dataset({str(dataset)!r}, 'train')[0]; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "torch" in modules and not {
        "dask",
        "distributed",
        "pystac",
        "pystac_client",
        "odc",
        "aiohttp",
        "xarray",
    } & set(modules)


@pytest.mark.parametrize("workers", [0, 2])
def test_without_an_epoch_training_varies_and_follows_torchs_seed(dataset, workers):
    data = Subset(Sen12Dataset(dataset, "train", patch=32, random_crops=True), range(8))

    def two_epochs(seed):
        torch.manual_seed(seed)
        loader = DataLoader(data, 8, num_workers=workers, persistent_workers=bool(workers))
        return [batch["window"].tolist() for _ in range(2) for batch in loader]

    first, second = two_epochs(1)
    assert first != second and two_epochs(1) == [first, second] != two_epochs(2)


def test_a_workers_memory_is_used_again_only_when_nothing_holds_it(dataset):
    data = Sen12Dataset(dataset, "all", patch=128, varies=False)
    kept = [
        batch["s2"][1] for n, batch in enumerate(DataLoader(data, 2, sampler=range(40), num_workers=1)) if n % 3 == 0
    ]
    assert all(torch.equal(image, data[6 * number + 1]["s2"]) for number, image in enumerate(kept))


def test_a_dataset_says_what_it_holds(dataset):
    data = Sen12Dataset(dataset, "val", bands="B04", patch=64)
    assert repr(data).endswith(f": {len(data)} multitemporal samples of 1 site in 'val'; 3 dates, 1 band, 64 px>")
