import json

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from helpers import run
from sen12builder.errors import InputError
from sen12builder.export import export
from sen12builder.torch import Sen12Dataset, evaluate, losses, sample_names
from sen12builder.torch.baselines import interpolation, least_cloudy, mosaic
from sen12builder.torch.metrics import scores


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
        (lambda: evaluate(dataset, lambda batch: batch["target"] * 1e4), "own scaling"),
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
