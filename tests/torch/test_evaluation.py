import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import typer
from torch.utils.data import DataLoader

from helpers import run
from sen12builder import remask, remove
from sen12builder.cli import app
from sen12builder.errors import InputError
from sen12builder.export import export
from sen12builder.samples.selection import Selection
from sen12builder.torch import Sen12Dataset, evaluate, losses, plot_methods, sample_names
from sen12builder.torch.baselines import interpolation, least_cloudy, mosaic
from sen12builder.torch.metrics import CloudRemovalMetrics, scores
from sen12builder.torch.regions import best_view


def test_baselines():
    mask = torch.tensor([[0, 0, 0, 1], [0, 1, 0, 1], [0, 3, 2, 1]]).view(1, 3, 1, 4)
    batch = {
        "s2": torch.tensor([1.0, 2, 6]).view(1, 3, 1, 1, 1).expand(1, 3, 1, 1, 4),
        "mask": mask,
        "days": torch.tensor([[-20.0, -10, 30]]),
    }
    assert least_cloudy(batch).ravel().tolist() == [1] * 4
    assert mosaic(batch).ravel().tolist() == [3, 1, 1.5, 1]
    assert interpolation(batch).ravel().tolist() == pytest.approx([3, 1, 2, 1])


def test_evaluate_scores_baselines_callables_and_folders_alike(dataset, tmp_path):
    for batch in DataLoader(Sen12Dataset(dataset, "all", patch=128), 4):
        for name, image in zip(sample_names(batch), mosaic(batch), strict=True):
            np.save(tmp_path / name, image.numpy())
    found = evaluate(
        dataset, {"named": "mosaic", "called": mosaic, "saved": tmp_path}, split="all", patch=128, scaling="pix2pix"
    )
    whole = [found.results[name]["all"]["cloudy"]["psnr"] for name in ("named", "called", "saved")]
    assert whole[0] == whole[1] == pytest.approx(whole[2]) and whole[0]["low"] < whole[0]["mean"] < whole[0]["high"]
    groups = found.results["named"]
    assert sum(group["all"]["sam"]["samples"] for name, group in groups.items() if "cover" in name) == found.samples
    printed = json.loads(run("evaluate", dataset, "--split", "all", "--patch", 128, "--method", tmp_path, "--json"))
    assert printed["results"][str(tmp_path)]["all"]["cloudy"]["psnr"] == pytest.approx(whole[2])
    assert "interpolation" in str(evaluate(dataset))
    next(tmp_path.iterdir()).unlink()
    with pytest.raises(InputError, match=r"lacks \w+\.npy"):
        evaluate(dataset, tmp_path, split="all", patch=128)


def test_evaluate_leaves_a_model_and_the_next_ones_batch_as_they_were(dataset):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.frozen, self.norm, self.drop = torch.nn.Dropout().eval(), torch.nn.BatchNorm2d(12), torch.nn.Dropout()

        def forward(self, batch):
            batch["s2"].zero_()
            return self.drop(self.norm(batch["target"]))

    model = Model()
    methods = {"module": model, "method": model.forward, "after": "least-cloudy"}
    found = evaluate(dataset, methods, metrics="rmse", task="monotemporal").results
    assert all(found[name]["all"]["all"]["rmse"]["mean"] < 1e-4 for name in ("module", "method"))
    assert (
        found["after"] == evaluate(dataset, "least-cloudy", metrics="RMSE", task="monotemporal").results["least-cloudy"]
    )
    assert (model.norm.num_batches_tracked, model.drop.training, model.frozen.training) == (0, True, False)


@pytest.mark.parametrize("bands", [None, "B11,B02"])
def test_evaluate_reads_exported_triplets_of_13_bands(dataset, tmp_path, bands):
    export(dataset, tmp_path, layout="triplets", split="test")
    methods = {"files": tmp_path / "s2_cloudy", "input": "least-cloudy", "array": lambda b: b["s2"][:, 0].numpy()}
    found = evaluate(dataset, methods, task="monotemporal", bands=bands).results
    files, *others = (own["all"]["all"]["rmse"]["mean"] for own in found.values())
    assert others == pytest.approx([files] * 2)


def test_wrong_scales_and_shapes_give_no_number(dataset, scene):
    target, mask = scene
    for wrong, message in (
        (lambda: evaluate(dataset, lambda batch: batch["target"] * 1e4), "x 10000.*own scaling"),
        (lambda: evaluate(dataset, lambda batch: batch["s2"]), "like the target"),
        (lambda: scores(target * 1e4, target * 1e4), "reflectance from 0 to 1"),
        (lambda: scores(2 * target - 1, 2 * target - 1), "reflectance from 0 to 1"),
        (lambda: scores(target.numpy(), target.numpy()), "as tensors"),
        (lambda: losses.carl_loss(target[:, :1], target, target, mask), "of one shape"),
        (lambda: losses.carl_loss(target, target, target[:, None], mask), "of one shape"),
        (lambda: losses.local_loss(target, target, mask[0]), "one for each image"),
    ):
        with pytest.raises(InputError, match=message):
            wrong()


def save(data, model, folder):
    folder.mkdir()
    for batch in DataLoader(data, 4):
        for name, image in zip(sample_names(batch), model(batch), strict=True):
            np.save(folder / name, image.numpy())
    return folder


def test_a_pixel_takes_the_best_view_of_any_input():
    mask = torch.tensor([[1, 1, 1, 2, 255, 255], [0, 1, 2, 3, 1, 255]]).view(1, 2, 1, 6)
    assert best_view(mask).ravel().tolist() == [0, 1, 2, 3, 1, 255]


def test_perfect_images_do_not_swamp_psnr(scene):
    target, mask = scene
    errors = torch.tensor([0, 0.1, 0.2, 0.01]).view(4, 1, 1, 1)
    metric = CloudRemovalMetrics(["psnr", "rmse"])
    found = metric(target + errors, target, mask)
    assert found["rmse/thick"] == pytest.approx(0.1) and found["psnr/thick"] == pytest.approx(20, abs=1e-3)
    assert found["psnr/all"] == pytest.approx(-20 * float(errors[1:].log10().mean()), abs=1e-3)
    assert metric(target, target, mask)["psnr/all"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("scaling", "cause"), [("pix2pix", "from -1 to 1"), ("dsen2cr", "from 0 to 5"), ("standard", "on another scale")]
)
def test_a_wrong_scale_is_refused_by_its_cause(dataset, tmp_path, scaling, cause):
    data = Sen12Dataset(dataset, "test", scaling=scaling)
    right = save(data, lambda batch: data.scaling.reflectance(mosaic(batch)), tmp_path / "right")
    methods = {"right": right, "ours": "mosaic", "cloudy": lambda batch: batch["s2"].amax(1)}
    found = evaluate(dataset, methods | {"flat": lambda batch: 0 * batch["target"]}, scaling=scaling).frame
    np.testing.assert_allclose(*(found["rmse/all"][found.method == name] for name in ("right", "ours")), atol=1e-6)
    wrong = save(data, mosaic, tmp_path / "wrong")
    with pytest.raises(InputError, match=f"seem to be {cause}"):
        evaluate(dataset, wrong)
    with pytest.raises(InputError, match="seem to be reflectance from 0 to 1"):
        evaluate(dataset, lambda batch: data.scaling.reflectance(batch["target"]), scaling=scaling)
    assert evaluate(dataset, wrong, any_scale=True).samples == len(data)


@pytest.mark.parametrize(("value", "word"), [(torch.nan, "NaN"), (torch.inf, "infinity"), (-torch.inf, "infinity")])
def test_one_value_that_is_no_number_is_named(dataset, value, word):
    def model(batch):
        batch["target"][..., 0, 1, 1] = value
        return batch["target"]

    with pytest.raises(InputError, match=f"predicts {word} for the sample"):
        evaluate(dataset, model)


def test_a_folder_made_for_other_inputs_is_refused(dataset, tmp_path):
    folder = save(Sen12Dataset(dataset, "test", inputs=5), mosaic, tmp_path / "five")
    five, three = evaluate(dataset, folder, inputs=5).settings, evaluate(dataset, "mosaic").settings
    assert five["samples_hash"] != three["samples_hash"] and (five["inputs"], three["inputs"]) == (5, 3)
    assert three["limits"]["max_days"] == 90 and three["mask_version"].startswith("ukis") and len(three["bands"]) == 12
    with pytest.raises(InputError, match="made for other samples"):
        evaluate(dataset, folder)


def test_a_papers_table(dataset, tmp_path):
    def off_by(error):
        return lambda batch: batch["target"] + error

    name = "=net_1 & 50% | x"
    found = evaluate(dataset, {name: off_by(0.01), "other": off_by(0.02), "mosaic": "mosaic"}, split="all")
    gain = found.difference(name, "other")["all"]["all"]["psnr"]
    assert [gain[key] for key in ("low", "mean", "high")] == pytest.approx([20 * np.log10(2)] * 3, abs=1e-3)
    assert r"| \=net\_1 &amp; 50% \| x |" in found.table("markdown", region="cloudy")
    assert r"=net\_1 \& 50\% \textbar{} x & " in found.table("latex") and "$-$6.02" in found.table(
        "latex", against=name
    )
    gaps = [group for label, group in found.results["mosaic"].items() if label.startswith("day gap")]
    assert sum(group["all"]["rmse"]["samples"] for group in gaps) == found.samples
    found.to_csv(tmp_path / "scores.csv")
    rows = pd.read_csv(tmp_path / "scores.csv")
    assert rows.method.value_counts().to_dict() == dict.fromkeys([f"'{name}", "other", "mosaic"], found.samples)
    mean = found.results["mosaic"]["all"]["all"]["sam"]["mean"]
    assert rows[rows.method == "mosaic"]["sam/all"].mean() == pytest.approx(mean)
    outputs = ["--table=markdown", "--against=mosaic", "--figure", tmp_path / "methods.png"]
    assert "| less mosaic |" in run(
        "evaluate", dataset, "--split=all", "--where=name=loire", "--where=size=256", *outputs
    )
    assert (tmp_path / "methods.png").stat().st_size > 100_000


def test_the_command_takes_every_limit():
    flags = {flag for option in typer.main.get_command(app).commands["evaluate"].params for flag in option.opts}
    # Scored samples never vary, so they have no random crops.
    assert {f"--{name.replace('_', '-')}" for name in Selection.model_fields} - flags == {"--random-crops"}


def test_sequences_are_scored_on_their_clouded_dates(dataset, tmp_path):
    options = {"split": "all", "task": "sequence", "length": 4, "patch": 128}
    data = Sen12Dataset(dataset, overlay_clouds=True, **options)
    folder = save(data, lambda batch: batch["target"] + 0.01, tmp_path / "saved")
    found = evaluate(dataset, {"saved": folder, "input": lambda batch: batch["s2"], "line": "interpolation"}, **options)
    saved, cloudy, line = (own["all"]["cloudy"]["rmse"]["mean"] for own in found.results.values())
    assert saved == pytest.approx(0.01, abs=1e-4) and saved < line < cloudy / 3
    with pytest.raises(InputError, match="made for other samples"):
        evaluate(dataset, folder, seed=1, **options)
    assert len(plot_methods(dataset, "mosaic", numbers=[0], **options).axes) == 5


@pytest.mark.parametrize(
    "options", [{"inputs": 2}, {"task": "sar2optical"}, {"task": "sequence", "overlay_clouds": True}]
)
def test_saved_samples_stay_when_the_masks_change(dataset, tmp_path, options):
    data = Sen12Dataset(dataset, "all", patch=128, **options)
    data.save_samples(tmp_path / "samples.json")
    copy = shutil.copytree(dataset, tmp_path / "copy")
    remask(copy, "scl", quiet=True)
    kept = Sen12Dataset(copy, "all", samples=tmp_path / "samples.json")
    ours, theirs = (next(iter(DataLoader(samples, len(data) + 1))) for samples in (data, kept))
    assert sample_names(ours) == sample_names(theirs) and torch.equal(ours["target"], theirs["target"])
    assert torch.equal(ours["s1"], theirs["s1"])
    with pytest.raises(InputError, match="Leave out `max_snow`"):
        Sen12Dataset(copy, "all", samples=tmp_path / "samples.json", max_snow=0.5)
    remove(copy, ours["site"][0])
    with pytest.raises(InputError, match=f"has no site {ours['site'][0]}"):
        Sen12Dataset(copy, "all", samples=tmp_path / "samples.json")
