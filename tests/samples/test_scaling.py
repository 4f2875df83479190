import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from sen12builder.torch import PRESETS, Sen12Dataset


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


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_scaling_leaves_its_argument_alone(convert):
    stored = convert(np.full((2, 1, 1), -1000, "float32"))
    for scale in (PRESETS["glfcr"].radar, PRESETS["glfcr"].optical):
        scale(stored)
        assert (stored == -1000).all()
