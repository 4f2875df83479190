import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import sen12builder
from helpers import stored
from sen12builder.torch import Sen12Dataset, contracts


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
