import functools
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
from helpers import Place, build
from sen12builder.errors import DamagedError, InputError
from sen12builder.torch import PRESETS, Scale, Sen12Dataset, contracts

TASKS = ["sar2optical", "monotemporal", "multitemporal", "unpaired", "sequence"]


@functools.cache
def loaded(dataset, site):
    return sen12builder.open(dataset).site(site).load()


def stored(dataset, sample, name, seconds, bands=None):
    row, column = sample["window"].tolist()
    side = sample["s1"].shape[-1]
    array = loaded(dataset, sample["site"])[name]
    array = array.sel({array.dims[0]: np.asarray(seconds).astype("M8[s]")})[
        ..., row : row + side, column : column + side
    ]
    return (array.sel(band=list(bands)) if bands else array).values


def assert_same(one, other):
    assert one.keys() == other.keys()
    for key, value in one.items():
        assert torch.equal(value, other[key]) if torch.is_tensor(value) else value == other[key], key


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
    batch, integers = (next(iter(DataLoader(data, 3))) for data in (plain, raw))
    assert_same(batch, default_collate([plain[number] for number in range(3)]))
    assert integers["s1"].dtype == torch.int16 and batch["s1"].dtype == torch.float32
    for key, value in Scale(raw.scaling)(integers).items():
        if torch.is_tensor(value):
            torch.testing.assert_close(value, batch[key], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("scaling", [*PRESETS, "standard"])
def test_scalings_have_inverses(dataset, scaling):
    data, truth = (Sen12Dataset(dataset, "val", scaling=scaling), Sen12Dataset(dataset, "val", scaling="physical")[0])
    sample = data[0]
    torch.testing.assert_close(data.scaling.reflectance(sample["s2"]), truth["s2"].clip(max=1), atol=1e-5, rtol=0)
    restored = data.scaling.decibels(sample["s1"], sample["s1_percentiles"])
    assert ((restored - truth["s1"]).abs() < 1e-3).float().mean() > 0.9


def test_published_scalings(dataset):
    stored = np.array([[[-4000, -2500, -1250, 0, 500, -32768]]] * 2, "int16")
    np.testing.assert_allclose(PRESETS["uncrtaints"].radar(stored)[1, 0], [0, 0, 0.5, 1, 1, 0], atol=1e-6)
    np.testing.assert_allclose(PRESETS["dsen2cr"].radar(stored)[1, 0], [0, 15 / 32.5, 40 / 32.5, 2, 2, 0], atol=1e-6)
    assert PRESETS["allclear"].radar(stored)[0, 0, -1] == -1
    filled = PRESETS["glfcr"].radar(stored)
    assert filled[0, 0, -1] == pytest.approx(filled[..., :-1].mean())
    assert PRESETS["dsen2cr"].optical(np.array([[[12_000]]], "uint16")) == pytest.approx(5)
    whole = Sen12Dataset(dataset, "val", task="sar2optical", scaling="cyclegan")[0]["s1"]
    for end in (-1, 1):
        np.testing.assert_allclose(((whole - end).abs() < 1e-5).float().mean((0, 2, 3)), 0.02, atol=0.002)
    assert torch.equal(
        Sen12Dataset(dataset, "val", task="sar2optical", scaling="cyclegan", patch=64)[0]["s1"], whole[..., :64, :64]
    )
    series = next(iter(DataLoader(Sen12Dataset(dataset, "train", task="sequence", scaling="standard"), 9)))
    for key in ("s2", "s1"):
        deviation, mean = torch.std_mean(series[key], (0, 1, 3, 4))
        assert mean.abs().max() < 0.02 and (deviation - 1).abs().max() < 0.02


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


def test_one_orbit_is_preferred_and_gaps_in_radar_give_no_nan(provider, tmp_path):
    place = Place("a", 2, 45, dates=9, days_apart=8)
    for number, date in enumerate(place.series):
        provider.archive.add_optical(place.area, date.time, date.l2a)
        date.power[:, :12] = np.nan
        provider.archive.add_radar(place.area, date.radar_time, date.power, orbit=10 + number % 2)
    build(provider, tmp_path, [place])

    def days(**limits):
        return Sen12Dataset(tmp_path / "out", "all", inputs=2, **limits)[1]["days"].tolist()

    assert (days(), days(same_orbit="ignore")) == ([-16, 16], [-8, 8])
    with pytest.raises(InputError, match=r"3 because too few share the target's orbit"):
        Sen12Dataset(tmp_path / "out", "all", inputs=5, same_orbit="require")
    assert all(Sen12Dataset(tmp_path / "out", "all", scaling=name)[0]["s1"].isfinite().all() for name in PRESETS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"max_days": 5},
            r"Of 56 dates.*\n  \d+ because the target is not clear.*\n  \d+ because fewer than 3 other dates lie",
        ),
        ({"input_cloud": (0.001, 0.002)}, r"\d+ because too few other dates have a cloud cover"),
        ({"max_radar_days": 1}, "because the target has no radar"),
        ({"where": {"name": "mars"}}, "removed all 4 sites"),
        ({"where": {"nmae": "x"}}, "Did you mean 'name'"),
        ({"bands": ["B10"]}, "no L2A band 'B10'"),
        ({"patch": 512}, "wider than the sites"),
        ({"input": 2}, "Did you mean 'inputs'"),
        ({"task": "monotemporal", "inputs": 5}, "inputs=5 is for task='multitemporal'"),
        ({"task": "sar2optical", "past_only": True}, "past_only has no effect"),
        ({"bands": []}, "Choose from: B01"),
        ({"where": "lat > 0"}, "a function such as"),
        ({"transforms": [abs]}, "one function"),
    ],
)
def test_no_sample_says_why(dataset, options, message):
    with pytest.raises(InputError, match=message):
        Sen12Dataset(dataset, "all", **options)


def test_takes_what_users_have_at_hand(dataset):
    expected = Sen12Dataset(dataset, "val", bands=["B08", "B02"])[0]
    for bands in ("b08, B02", np.array(["B08", "B02"])):
        assert_same(Sen12Dataset(sen12builder.open(dataset), "val", bands=bands)[0], expected)
    with pytest.raises(InputError, match="not a Sen12Dataset"):
        sen12builder.open(Sen12Dataset(dataset, "val"))
    with pytest.raises(InputError, match="no dataset at"):
        sen12builder.open("~nobody-here/dataset")


def test_sites_are_filtered_by_their_properties(dataset):
    for where in ({"name": ["iowa", "parana"]}, lambda site: site["lon"] < 0):
        assert {
            sample["site"]
            for sample in Sen12Dataset(dataset, "all", task="sequence", patch=32, stride=999, where=where)
        } == {"iowa", "parana"}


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
        sample.keys() == {"input", "target", "coverage bin"}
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
    net = contracts.CrTsNet(dataset, "val")[0]
    assert net.keys() == {"A_S1", "A_S2", "A_mask", "B", "B_S1", "B_mask", "image_path", "coverage_bin"}
    close(torch.stack(net["A_S2"]), 2 * ours["s2"] - 1)
    close(net["B_S1"], 2 * db_to_unit(ours["target_s1"]) - 1)
    assert net["A_mask"][0].shape == (1, 256, 256)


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
    assert sample["latlong"] == pytest.approx((site.lat, site.lon)) and "target_dw" not in sample


def test_single_date_contracts(dataset, truth):
    ours, sample = truth(task="monotemporal", patch=128), contracts.GlfCr(dataset, "val")[0]
    assert sample.keys() == {"cloudy_data", "cloudfree_data", "SAR_data", "cloud_mask", "file_name"}
    close(sample["cloudy_data"], ours["s2"][0])
    close(sample["SAR_data"], db_to_unit(ours["s1"][0], 32.5))
    (cloudy, radar), target = contracts.DSen2Cr(dataset, "val")[0]
    close(cloudy, 5 * ours["s2"][0])
    close(radar, 2 * sample["SAR_data"])
    close(target, torch.cat([5 * ours["target"], (ours["mask"] != 0).float()]))


def test_utilise_pix2pix_and_torchgeo_contracts(dataset, truth):
    series = contracts.UTilise(dataset, "val")[0]
    steps, hidden = len(series["y"]), series["masks"].bool().expand_as(series["y"])
    assert (series["x"].shape, series["masks"].shape, series["position_days"].shape) == (
        (steps, 15, 256, 256),
        (steps, 1, 256, 256),
        (steps,),
    )
    assert hidden.any() and torch.equal(series["x"][:, :13], torch.where(hidden, 1, series["y"]))
    ours, pair = truth(task="sar2optical"), contracts.Pix2Pix(dataset, "val")[0]
    assert pair.keys() == contracts.CycleGan(dataset, "val")[0].keys() == {"A", "B", "A_paths", "B_paths"}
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
