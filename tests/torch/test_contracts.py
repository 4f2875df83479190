import time

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import sen12builder
from helpers import stored
from sen12builder.errors import InputError
from sen12builder.torch import Sen12Dataset, contracts, sample_names

TASKS = ("sar2optical", "monotemporal", "multitemporal", "unpaired", "sequence")
# The clear dates of the simulated places lie up to 48 days apart.
LOOSE = {"min_length": 2, "max_gap_days": None}


@pytest.fixture
def truth(dataset):
    """The first validation sample in physical units, with a zero B10."""

    def sample(**selection):
        made = Sen12Dataset(dataset, "val", scaling="physical", **selection)[0]
        return made | {
            key: torch.from_numpy(np.insert(made[key].numpy(), 10, 0, -3)).clip(max=1)
            for key in ("s2", "target")
            if key in made
        }

    return sample


def db_to_unit(db, vh_floor=25):
    return 1 + db.clip(max=0).div(torch.tensor([25, vh_floor])[:, None, None]).clip(min=-1)


def close(got, expected):
    torch.testing.assert_close(torch.as_tensor(np.asarray(got)), expected, atol=1e-5, rtol=0)


def cloud(mask):
    return ((mask == 1) | (mask == 2)).float()


def test_uncrtaints_contracts(dataset, truth):
    ours, sample = truth(), contracts.UnCRtainTS(dataset, "val")[0]
    keys = {"S1", "S2", "masks", "coverage", "S1 TD", "S2 TD", "S1 path", "S2 path", "coord", "idx"}
    assert (
        sample.keys() == {"input", "target", "coverage bin", "sample_name"}
        and sample["input"].keys() == sample["target"].keys() == keys
    )
    assert isinstance(sample["input"]["S2"], list) and isinstance(sample["target"]["idx"], int)
    close(sample["input"]["S2"], ours["s2"])
    close(sample["input"]["S1"], db_to_unit(ours["s1"]))
    close(sample["input"]["masks"], cloud(ours["mask"]))
    close(sample["target"]["S2"], ours["target"][None])
    assert np.datetime64("2014-04-03") + sample["target"]["S2 TD"][0] == np.datetime64(
        int(ours["target_time"]), "s"
    ).astype("M8[D]")
    assert torch.stack(next(iter(DataLoader(contracts.UnCRtainTS(dataset, "val"), 2)))["input"]["S1"], 1).shape == (
        2,
        3,
        2,
        256,
        256,
    )
    single = contracts.Sen12MsCr(dataset, "val")[0]
    assert single["input"]["S2"].shape == (13, 256, 256) and "S1" not in single["target"]


def test_cr_ts_net_gets_the_range_of_its_published_network(dataset, truth):
    ours = truth()
    net = contracts.CrTsNet(dataset, "val")[0]
    assert net.keys() == {"A_S1", "A_S2", "A_mask", "B", "B_S1", "B_mask", "image_path", "coverage_bin", "sample_name"}
    close(torch.stack(net["A_S2"]), 5 * ours["s2"])
    close(torch.stack(net["A_S1"]), 2 * db_to_unit(ours["s1"], 32.5))
    close(net["B"], 5 * ours["target"])
    close(net["B_S1"], 2 * db_to_unit(ours["target_s1"], 32.5))
    assert net["A_mask"][0].shape == (1, 256, 256)

    other = contracts.CrTsNet(dataset, "val", scaling="pix2pix")[0]
    close(torch.stack(other["A_S2"]), 2 * ours["s2"] - 1)
    close(other["B_S1"], 2 * db_to_unit(ours["target_s1"]) - 1)


def test_allclear_contract(dataset, truth):
    ours, sample = truth(), contracts.AllClear(dataset, "val")[0]
    close(sample["input_images"], torch.cat([ours["s2"], db_to_unit(ours["s1"], 32.5)], 1).transpose(0, 1))
    close(sample["target"], ours["target"][:, None])
    close(sample["input_cld_shdw"], torch.stack([cloud(ours["mask"]), (ours["mask"] == 3).float()]))
    close(sample["time_differences"], ours["days"] - ours["days"][0])
    assert (
        sample["target_cld_shdw"].shape == (2, 1, 256, 256) and sample["timestamps"].tolist() == ours["time"].tolist()
    )
    site = sen12builder.open(dataset).sites.loc[sample["roi"]]
    assert sample["latlong"] == pytest.approx((site.lat, site.lon)) and (sample["target_dw"] == -1).all()


def test_single_date_contracts(dataset, truth):
    ours, sample = truth(task="monotemporal", patch=128), contracts.GlfCr(dataset, "val")[0]
    assert sample.keys() == {"cloudy_data", "cloudfree_data", "SAR_data", "cloud_mask", "file_name", "sample_name"}
    close(sample["cloudy_data"], ours["s2"][0])
    close(sample["SAR_data"], db_to_unit(ours["s1"][0], 32.5))
    (cloudy, radar), target = contracts.DSen2Cr(dataset, "val")[0]
    close(cloudy, 5 * ours["s2"][0])
    close(radar, 2 * sample["SAR_data"])
    close(target, torch.cat([5 * ours["target"], (ours["mask"] != 0).float()]))


def test_utilise_has_what_its_training_script_reads(dataset):
    data = contracts.UTilise(dataset, "val", patch=64, **LOOSE)
    assert (data.variable_seq_length, data.num_channels, data.seq_length, data.image_size) == (True, 13, 10, (64, 64))
    series = data[-1]
    ours = data.data[-1]
    times = ours["time"][ours["present"]]
    steps = len(times)
    assert series["x"].shape == series["y"].shape == (steps, 13, 64, 64)
    assert series["masks"].shape == series["cloud_mask"].shape == (steps, 1, 64, 64)
    assert torch.equal(series["y"][:, :10], ours["target"][:steps, :10])
    assert torch.equal(series["cloud_mask"][:, 0].bool(), ours["target_mask"][:steps] != 0)
    assert series["masks_valid_obs"].tolist() == [1] * steps
    assert series["days"].tolist() == (times // 86400 - times[0] // 86400).tolist()
    assert series["position_days"].tolist() == [time.gmtime(seconds).tm_yday - 1 for seconds in times.tolist()]
    assert (series["c_index_rgb"].tolist(), series["c_index_nir"].tolist()) == ([3, 2, 1], [7])
    assert series["sample_index"] == len(data) - 1
    assert series["filepath"].startswith(ours["site"])


def test_utilise_follows_the_bands_and_appends_radar_on_request(dataset):
    data = contracts.UTilise(dataset, "val", patch=64, bands=["B02", "B03", "B04"], with_radar=True, **LOOSE)
    series = data[0]
    assert (data.num_channels, series["x"].shape[1], series["y"].shape[1]) == (5, 5, 3)
    assert torch.equal(series["x"][:, 3:], data.data[0]["s1"][: len(series["x"])])
    assert series["c_index_rgb"].tolist() == [2, 1, 0]
    assert series["c_index_nir"].isnan().all()


@pytest.mark.parametrize(("min_length", "max_gap_days"), [(2, 28), (3, 36), (5, 48)])
def test_utilise_keeps_the_longest_stretch_that_meets_its_rules(dataset, min_length, max_gap_days):
    data = contracts.UTilise(dataset, "all", patch=64, bands="B04", min_length=min_length, max_gap_days=max_gap_days)
    expected = []
    for run in data.data:
        days = (run["time"][run["present"]] // 86400).tolist()
        stretches = [days[first:stop] for first in range(len(days)) for stop in range(first + 1, len(days) + 1)]
        longest = max((some for some in stretches if (np.diff(some) <= max_gap_days).all()), key=len)
        if len(longest) >= min_length:
            expected.append([day - longest[0] for day in longest])
    assert 0 < len(expected) < len(data.data)
    assert [series["days"].tolist() for series in data] == expected


def test_utilise_masks_up_to_half_the_dates_but_never_the_first(dataset):
    data = contracts.UTilise(dataset, "train", patch=128, bands="B04", min_length=2, max_gap_days=36)
    drawn = set()
    for epoch in range(3):
        data.set_epoch(epoch)
        for series in data:
            masked = series["masks"].flatten(1).any(1)
            assert not masked[0]
            assert 1 <= masked.sum() <= len(masked) // 2
            assert torch.equal(series["x"], torch.where(series["masks"] > 0, 1, series["y"]))
        assert torch.equal(data[0]["masks"], data[0]["masks"])
        drawn.add(data[0]["masks"].numpy().tobytes())
    assert len(drawn) > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "`min_length=5` clear dates with `max_gap_days=28`.*the longest has"),
        ({"min_length": 1}, "no date to mask"),
        ({"max_gap_days": 0}, "admits no series"),
        ({"overlay_clouds": False}, "Leave it on"),
        ({"random_crops": True}, "smaller `stride`"),
    ],
)
def test_utilise_refuses_what_gives_no_series(dataset, options, message):
    with pytest.raises(InputError, match=message):
        contracts.UTilise(dataset, "val", **options)


def test_pix2pix_and_torchgeo_contracts(dataset, truth):
    ours, pair = truth(task="sar2optical"), contracts.Pix2Pix(dataset, "val")[0]
    assert (
        pair.keys() == contracts.CycleGan(dataset, "val")[0].keys() == {"A", "B", "A_paths", "B_paths", "sample_name"}
    )
    close(pair["A"], 2 * db_to_unit(ours["s1"][0]) - 1)
    close(pair["B"], 2 * ours["target"][[*range(10), 11, 12]] - 1)
    geo, ours = contracts.TorchGeo(dataset, "val")[0], truth()
    assert all(map(torch.is_tensor, geo.values())) and geo["mask"].dtype == torch.int64
    np.testing.assert_array_equal(geo["image"][:, :12], stored(dataset, ours, "s2", ours["time"]))
    assert geo["bounds"][[0, 3, 1, 4]].tolist() == ours["bounds"].tolist()


def test_a_subclass_and_a_contracts_transforms_see_each_sample(dataset):
    class Blind(Sen12Dataset):
        def __getitem__(self, index):
            return super().__getitem__(index) | {"s2": 0}

    assert next(iter(DataLoader(Blind(dataset, "val"), 2)))["s2"].tolist() == [0, 0]
    assert contracts.TorchGeo(dataset, "val", transforms=lambda sample: sample["image"].shape)[0] == (3, 14, 256, 256)


def opened(name, dataset, **options):
    rules = LOOSE if name == "UTilise" else {}
    return getattr(contracts, name)(dataset, "val", patch=64, **rules, **options)


@pytest.mark.parametrize("name", contracts.__all__)
def test_a_task_works_or_is_refused_with_those_that_fit(dataset, name):
    fitting = getattr(contracts, name).tasks
    for task in TASKS:
        if task in fitting:
            assert opened(name, dataset, task=task)[0]
            continue
        with pytest.raises(InputError, match=f"{name} does not fit the task '{task}'") as refusal:
            opened(name, dataset, task=task)
        assert all(f"`task='{other}'`" in str(refusal.value) for other in fitting)


@pytest.mark.parametrize("name", contracts.__all__)
def test_repr_names_the_contract_and_its_data(dataset, name):
    data = opened(name, dataset)
    assert repr(data).startswith(name)
    assert repr(data.data) in repr(data)


@pytest.mark.parametrize("name", sorted({*contracts.__all__} - {"DSen2Cr", "TorchGeo", "UTilise"}))
def test_a_batch_has_the_names_that_evaluate_looks_for(dataset, name):
    data = opened(name, dataset)
    names = sample_names(next(iter(DataLoader(data, 3))))
    assert names == sample_names(next(iter(DataLoader(data.data, 3))))
    assert len(set(names)) == 3


def test_a_series_is_named_after_its_first_date(dataset):
    data = opened("UTilise", dataset)
    ours = data.data[0]
    first = time.strftime("%Y%m%dT%H%M%S", time.gmtime(int(ours["time"][0])))
    row, column = ours["window"].tolist()
    assert sample_names(next(iter(DataLoader(data)))) == [f"{ours['site']}_{row}_{column}_{first}"]


@pytest.mark.parametrize("name", ["DSen2Cr", "TorchGeo"])
def test_a_batch_without_names_is_refused(dataset, name):
    with pytest.raises(InputError, match="batch the drop-in's `data`"):
        sample_names(next(iter(DataLoader(opened(name, dataset), 2))))


def test_one_sample_is_not_taken_for_a_batch(dataset):
    data = opened("GlfCr", dataset)
    for sample in (data[0], data.data[0]):
        with pytest.raises(InputError, match="one sample"):
            sample_names(sample)
