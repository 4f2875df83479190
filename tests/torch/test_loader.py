import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading

import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, Subset

from batches import assert_same
from helpers import wait_until
from sen12builder.errors import DamagedError, InputError, Sen12Error
from sen12builder.samples import decoders
from sen12builder.samples.feed import Feed
from sen12builder.torch import Loader, Scale, Sen12Dataset, contracts, sample_names
from sen12builder.torch.devices import on_device

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(scope="module")
def data(dataset):
    return Sen12Dataset(dataset, "val", patch=64)


def names(batches):
    return [
        (*batch["window"][row].tolist(), int(time))
        for batch in batches
        for row, time in enumerate(batch["target_time"])
    ]


def children():
    return set(psutil.Process().children())


@settings(max_examples=15)
@given(
    st.sampled_from(["sar2optical", "monotemporal", "multitemporal", "unpaired", "sequence"]),
    st.booleans(),
    st.integers(1, 7),
    st.integers(1, 3),
    st.booleans(),
)
def test_it_gives_what_a_dataloader_gives(dataset, monkeypatch, task, raw, batch_size, workers, forks):
    monkeypatch.setattr(decoders, "can_fork", lambda: forks)
    data = Sen12Dataset(dataset, "train", task=task, raw=raw, patch=48, random_crops=True)
    data.set_epoch(batch_size)
    some = Subset(Subset(data, range(len(data))[::-1]), range(0, 40, 2))
    with Loader(some, batch_size, workers=workers) as ours:
        # All are kept, which is far more than its ring holds.
        batches = list(ours)
    assert len(batches) == len(ours)
    for one, other in zip(batches, DataLoader(some, batch_size), strict=True):
        assert_same(one, other)


def test_the_way_to_another_device_gives_the_same_batches(data):
    """The CPU stands in for the device, so CUDA's pinning and streams are not run."""
    feed = Feed(data.batches.unscaled(), 4, 2)

    def copied(arrays):
        return {key: value if isinstance(value, list) else torch.tensor(value) for key, value in arrays.items()}

    raw = map(copied, feed.stream([range(4), range(4, 8), range(8, 9)], 0))
    moved = on_device(raw, torch.device("cpu"), Scale(data.scaling))
    for one, other in zip(moved, DataLoader(data, 4, sampler=range(9)), strict=True):
        assert one.pop("site") == other.pop("site")
        torch.testing.assert_close(one, other)


def test_a_view_that_is_kept_outlives_passes_and_the_loader(data):
    with Loader(data, 2) as batches:
        kept = next(iter(batches))["target"][1, 3]
        assert len(names(batches)) == len(data)
    assert torch.equal(kept, data[1]["target"][3])


def test_ranks_share_each_shuffled_pass_evenly(data):
    everything = names(DataLoader(data, 32))
    ranks = [Loader(data, 5, shuffle=True, rank=rank, world_size=3, workers=1) for rank in range(3)]
    first, second = ([names(own) for own in ranks] for _ in range(2))
    for shares in (first, second):
        assert len(set(map(len, shares))) == 1 and sum(map(len, shares)) < len(data) + 3
        assert {name for share in shares for name in share} == set(everything)
    assert first != second
    assert len(Loader(data, 5, drop_last=True)) == len(list(Loader(data, 5, drop_last=True))) == len(data) // 5


def test_passes_vary_by_torchs_seed_until_an_epoch_is_set(dataset):
    batches = Loader(Subset(Sen12Dataset(dataset, "train", patch=32, random_crops=True), range(9)), 4, shuffle=True)
    passes = []
    for seed in (1, None, 1):
        if seed:
            torch.manual_seed(seed)
        passes.append(names(batches))
    assert passes[0] == passes[2] != passes[1]
    batches.set_epoch(3)
    assert names(batches) == names(batches) and names(zip_first(batches)) == names(batches)


def zip_first(batches):
    return [one for one, _ in zip(batches, batches, strict=True)]


@pytest.mark.parametrize("raw", [False, True])
def test_flips_and_turns_move_all_of_a_samples_images_alike(dataset, raw):
    data = Sen12Dataset(dataset, "val", patch=64, raw=raw)
    data.set_epoch(0)
    batch, plain = next(iter(Loader(data, 48, flips=True, turns=True))), next(iter(DataLoader(data, 48)))
    assert set(batch["orientation"].tolist()) == set(range(8))
    for row, orientation in enumerate(batch["orientation"].tolist()):
        for key in ("s2", "s1", "mask", "target", "target_s1", "target_mask"):
            image = plain[key][row].float()
            expected = (image.flip(-1) if orientation > 3 else image).rot90(orientation, (-2, -1))
            assert torch.equal(batch[key][row].float(), expected)


def test_transforms_run_and_other_datasets_are_refused(dataset, data):
    halved = Sen12Dataset(dataset, "val", patch=64, transforms=lambda sample: {"x": sample["s2"] / 2})
    assert torch.equal(next(iter(Loader(halved, 2)))["x"][1], data[1]["s2"] / 2)
    for wrong, message in (
        ({"data": contracts.GlfCr(dataset, "val")}, "DataLoader"),
        ({"rank": 1}, "both"),
        ({"batch_size": 0}, "1 or more"),
        ({"device": "nowhere"}, "cannot use the device"),
    ):
        with pytest.raises(InputError, match=message):
            iter(Loader(**{"data": data} | wrong))


def test_a_workers_error_reaches_the_caller_and_the_loader_goes_on(dataset, tmp_path):
    shutil.copytree(dataset, tmp_path / "copy")
    batches = Loader(Sen12Dataset(tmp_path / "copy", "all", task="sar2optical", patch=32, stride=999), 4)
    shard = tmp_path / "copy/sites/loire.zarr/s1/c/0/0/0/0"
    shard.rename(tmp_path / "away")
    with pytest.raises(DamagedError, match="Site loire: s1 is missing"):
        list(batches)
    (tmp_path / "away").rename(shard)
    assert len(list(batches)) == len(batches)


def test_workers_are_reused_and_end_with_the_loader_and_a_death_is_told(data):
    gc.collect()
    before, batches = children(), Loader(data, 2, workers=2)
    next(iter(batches))
    workers = children() - before
    assert len(names(batches)) == len(data) and children() - before == workers and len(workers) == 2
    workers.pop().kill()
    with pytest.raises(Sen12Error, match="ended with status -9"):
        list(batches)
    assert len(names(batches)) == len(data) and len(pickle.loads(pickle.dumps(batches))) == len(batches)
    del batches
    gc.collect()
    assert children() == before


def test_workers_end_when_their_process_is_killed(dataset):
    code = f"""
from sen12builder.torch import *
batches = iter(Loader(Sen12Dataset({str(dataset)!r}, 'all', patch=32), workers=2))
print(len(next(batches)), flush=True)
input()"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        workers = psutil.Process(process.pid).children()
        os.kill(process.pid, signal.SIGKILL)
    assert len(workers) >= 2
    wait_until(lambda: all(not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in workers), 10)


def test_a_loader_that_was_used_before_a_fork_gives_each_process_its_own_workers(small_dataset):
    loader = Loader(Sen12Dataset(small_dataset, "all"), 2)
    expected = [int(batch["target"].numpy().sum()) for batch in loader]

    def check():
        assert [int(batch["target"].numpy().sum()) for batch in loader] == expected

    ranks = [multiprocessing.get_context("fork").Process(target=check) for _ in range(2)]
    for rank in ranks:
        rank.start()
    check()
    for rank in ranks:
        rank.join(30)
    assert [rank.exitcode for rank in ranks] == [0, 0]


def test_ranks_keep_their_shares_when_one_takes_a_look_and_follow_the_frameworks_epoch(small_dataset):
    data = Sen12Dataset(small_dataset, "all")
    first, second, resumed = (Loader(data, 2, shuffle=True, rank=rank, world_size=2) for rank in (0, 1, 0))

    def names(loader):
        return [name for batch in loader for name in sample_names(batch)]

    next(iter(first))
    assert len({*names(first), *names(second)}) == len(data)
    resumed.sampler.set_epoch(1)
    assert names(resumed) == names(first)


def test_transforms_may_add_numbers_and_closing_ends_a_pass(small_dataset):
    data = Sen12Dataset(small_dataset, "all", raw=True, transforms=lambda sample: (sample["s2"], {"weight": 1.0}))
    with Loader(data, 2, device="meta") as loader:
        batches = iter(loader)
        images, more = next(batches)
    assert images.is_meta and more["weight"].is_meta
    with pytest.raises(Sen12Error):
        list(batches)


def test_a_pass_that_fails_lets_go_of_its_workers_before_the_next_begins(small_dataset):
    def failing_once(sample):
        if not failures:
            raise ZeroDivisionError
        return sample

    failures = []
    with Loader(Sen12Dataset(small_dataset, "all", transforms=failing_once, raw=True), 2, device="meta") as loader:
        with pytest.raises(ZeroDivisionError) as failure:
            list(loader)
        failures.append(failure)
        assert not any(thread.name.startswith("sen12-move") for thread in threading.enumerate())
        assert len(list(loader)) == len(loader)
