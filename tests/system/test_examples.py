import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

import sen12builder
from sen12builder import demo
from sen12builder.sites.site import Site
from sen12builder.torch import evaluate
from simulated import Place


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs/examples")
    return importlib.import_module


@pytest.mark.parametrize("name", ["residual", "radar-gan", "series-gan", "hybrid", "cyclegan"])
def test_each_model_learns_and_paints_a_whole_site(example, dataset, tmp_path, name):
    saved, small = (
        tmp_path / "runs/model.pt",
        "--patch 64 --width 8 --blocks 1 --steps 24 --batch-size 2 --learning-rate 0.005",
    )
    losses = example("train").main(
        [str(dataset), name, f"--out={saved}", *small.split(), "--ssim-weight=5" if "-" in name else "--anneal"]
    )
    assert np.mean(losses[-6:]) < np.mean(losses[:6])
    example("predict").main([str(saved), str(dataset), "loire", "2023-06-14", str(tmp_path / "clear.tif")])
    site = sen12builder.open(dataset).site("loire")
    with rasterio.open(tmp_path / "clear.tif") as file:
        assert (file.crs, file.transform, file.descriptions) == (
            site.rio.crs,
            site.rio.transform(),
            tuple(site.band.values),
        )
        assert file.read().dtype == np.uint16 and file.read().std() > 0
    model, options = example("models").load(saved)
    if name != "cyclegan":
        assert (
            evaluate(dataset, {name: model}, metrics=["rmse"], **options).results[name]["all"]["all"]["rmse"]["mean"]
            < 1
        )


def test_training_resumes_as_if_it_had_never_stopped(example, dataset, tmp_path, capsys):
    def train(out, steps, *more):
        small = "radar-gan --patch 128 --width 4 --blocks 1 --batch-size 8 --check-every 4"
        return example("train").main(
            [str(dataset), *small.split(), f"--out={tmp_path / out}", f"--steps={steps}", *more]
        )

    assert train("whole.pt", 7) == train("parts.pt", 5) + train("parts.pt", 7)
    assert "step 4: validation MAE" in capsys.readouterr().out
    assert example("models").load(tmp_path / "parts.best.pt")[1]["patch"] == 128
    with pytest.raises(SystemExit):
        train("parts.pt", 9, "--width=8")


def test_the_cyclegan_has_its_papers_defaults(example):
    model = example("models").CycleGan(12, width=4)
    blocks = [layer for layer in model.generators["optical"] if isinstance(layer, example("networks").Residual)]
    assert (len(blocks), model.learning_rate, model.data["patch"], model.data["scaling"]) == (
        12,
        0.0005,
        512,
        "cyclegan",
    )


def test_a_segmenter_does_better_on_reconstructed_images_than_on_cloudy_ones(example, dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "dataset")
    sites = [Site(name, Place(name, *lonlat, size=demo.SIZE).grid) for name, lonlat in demo.PLACES.items()]
    demo.write_cover(sites, tmp_path / "cover.geojson", margin=6)
    sen12builder.add(copy, "cover", tmp_path / "cover.geojson", column="cover", quiet=True)
    ious = example("segment").main([str(copy), "cover", "--steps=60"])
    assert ious["real"] > ious["reconstructed"] > ious["cloudy"] and ious["real"] > 0.6
