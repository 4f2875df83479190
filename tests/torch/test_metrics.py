import importlib.util
import json
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import rasterio
import torch
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch.utils.data import DataLoader
from torchmetrics.functional import image as library

from helpers import SHARED, free_port, run
from sen12builder.errors import InputError
from sen12builder.export import export
from sen12builder.torch import Sen12Dataset, evaluate, losses, sample_names
from sen12builder.torch.baselines import interpolation, least_cloudy, mosaic
from sen12builder.torch.metrics import METRICS, CloudRemovalMetrics, scores

TRIPLETS = sorted((SHARED / "data/pixels/sen12mscr-triplets").glob("*"))


@pytest.fixture(params=["simulated", *TRIPLETS[::2]], ids=lambda source: getattr(source, "name", source))
def pair(request, dataset):
    if request.param == "simulated":
        sample = Sen12Dataset(dataset, "val", task="monotemporal")[0]
        return sample["s2"][0, :, :101, :130], sample["target"][:, :101, :130]
    images = []
    for name in ("s2_cloudy", "s2_clear"):
        with (
            pytest.warns(rasterio.errors.NotGeoreferencedWarning),
            rasterio.open(request.param / f"{name}.tif") as file,
        ):
            images.append(torch.from_numpy(file.read() / np.float32(1e4)).clip(0, 1))
    return images


def test_each_metric_agrees_with_another_implementation(pair):
    one, other = (image.double().numpy() for image in pair)
    mask = np.zeros(one.shape[1:], "uint8")
    mask[20:70, 10:50] = 1
    got = {
        key: float(value)
        for key, value in scores(pair[0][None], pair[1][None], torch.from_numpy(mask)[None], metrics=METRICS).items()
    }
    padded = (np.pad(image, ((0, 0), (5, 5), (5, 5))) for image in (one, other))
    ssim = structural_similarity(
        *padded, channel_axis=0, data_range=1, gaussian_weights=True, use_sample_covariance=False, full=True
    )[1]
    doubles = [image.double()[None] for image in pair]
    angles = library.spectral_angle_mapper(*doubles, reduction="none")[0].rad2deg().numpy()
    for region, where in (("all", mask >= 0), ("thick", mask == 1), ("clear", mask == 0)):
        x, y = one[:, where].ravel(), other[:, where].ravel()
        r = np.corrcoef(x, y)[0, 1]
        expected = {
            "ssim": ssim[:, 5:-5, 5:-5][:, where].mean(),
            "psnr": peak_signal_noise_ratio(y, x, data_range=1),
            "sam": angles[where].mean(),
            "rmse": np.sqrt(np.mean((x - y) ** 2)),
            "mse": np.mean((x - y) ** 2),
            "mae": abs(x - y).mean(),
            "dd": abs(x - y).mean(),
            "cc": r,
            "r2": 1 - ((x - y) ** 2).sum() / ((y - y.mean()) ** 2).sum(),
            "kge": 1 - np.sqrt((r - 1) ** 2 + (x.std() / y.std() - 1) ** 2 + (x.mean() / y.mean() - 1) ** 2),
        }
        assert {name: got[f"{name}/{region}"] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-4)
    # At this scale torchmetrics's guard against zero weighs no more than ours.
    assert got["uiqi/all"] == pytest.approx(library.universal_image_quality_index(*doubles).item(), abs=2e-3)
    assert np.isnan(got["ssim/thin"])


def test_fsim_agrees_with_piq(pair, monkeypatch):
    if not importlib.util.find_spec("piq"):
        pytest.skip("needs piq")
    # piq imports torchvision for other metrics.
    for name in ("torchvision", "torchvision.models"):
        monkeypatch.setitem(sys.modules, name, MagicMock())
    import piq

    expected = piq.fsim(pair[0][:, None], pair[1][:, None], chromatic=False)
    assert scores(pair[0][None], pair[1][None], metrics=["fsim"])["fsim/all"].item() == pytest.approx(
        expected.item(), abs=1e-4
    )


@pytest.fixture
def scene():
    target = torch.from_numpy(
        ndimage.gaussian_filter(np.random.default_rng(0).random((4, 3, 48, 48), "float32"), (0, 0, 1, 1))
    )
    mask = torch.zeros(4, 48, 48, dtype=torch.uint8)
    mask[:3, :12, :12], mask[0, 20:30], mask[1, 40:] = 1, 2, 3
    return target, mask


def test_one_prediction_wins_on_the_whole_image_and_loses_under_the_clouds(scene):
    target, mask = (part[2:3] for part in scene)
    noise = torch.randn(target.shape, generator=torch.manual_seed(0))
    keeps_the_clear, repaints_all = (
        scores(target + noise * error, target, mask) for error in (0.06 * mask[:, None], 0.02)
    )
    for metric, sign in (("ssim", 1), ("psnr", 1), ("sam", -1), ("rmse", -1)):
        assert sign * (keeps_the_clear[f"{metric}/all"] - repaints_all[f"{metric}/all"]) > 0
        assert sign * (keeps_the_clear[f"{metric}/cloudy"] - repaints_all[f"{metric}/cloudy"]) < 0


def test_no_data_and_cloud_in_the_target_never_count(scene):
    target, mask = scene
    target_mask, spoilt = torch.zeros_like(mask), target.clone()
    target_mask[:, 5:9], mask[:, -3:], spoilt[..., 5:9, :], spoilt[..., -3:, :] = 1, 255, 1, 0
    clean, dirty = (scores(target * 0.9, own, mask, target_mask, METRICS) for own in (target, spoilt))
    torch.testing.assert_close(clean, dirty, equal_nan=True)
    plain = scores(target.flip(1), target)["ssim/all"]
    assert (scores(target.flip(1), target, None, target_mask)["ssim/all"] - plain).abs().max() < 0.04
    assert clean["rmse/shadow"].isnan().tolist() == [True, False, True, True]
    assert scores(target, target)["psnr/all"].tolist() == [100] * 4


def accumulate(rank, port, target, mask, results):
    torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    metric = CloudRemovalMetrics()
    for number in [[0], [1, 2, 3]][rank]:
        metric.update(target[[number]] ** 2, target[[number]], mask[[number]])
    results[rank] = torch.stack(list(metric.compute().values()))
    torch.distributed.destroy_process_group()


def test_means_over_batches_and_ranks_leave_out_empty_regions(scene, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    target, mask = scene
    expected = torch.stack([values.nanmean() for values in scores(target**2, target, mask).values()])
    results = torch.zeros(2, len(expected)).share_memory_()
    torch.multiprocessing.spawn(accumulate, (free_port(), target, mask, results), nprocs=2)
    torch.testing.assert_close(results, expected.expand(2, -1))
    assert CloudRemovalMetrics()(target * torch.nan, target, mask)["rmse/all"].isnan()


def test_losses_follow_their_equations(scene):
    target, mask = scene
    made, cloudy = target * 0.7, target.flip(-1)
    thick, thin, shadow, any_of = (flags[:, None].float() for flags in (mask == 1, mask == 2, mask == 3, mask > 0))

    def norm(values):
        return values.abs().sum() / target.numel()

    error = made - target
    adaptive = norm(any_of * error + (1 - any_of) * (made - cloudy))
    torch.testing.assert_close(losses.carl_loss(made, target, cloudy, mask, weight=2), adaptive + 2 * norm(error))
    torch.testing.assert_close(losses.local_loss(made, target, mask), norm(any_of * error))
    torch.testing.assert_close(
        losses.class_weighted_loss(made, target, cloudy, mask, thin=2, shadow=3, adaptive=4, whole=5),
        norm(thick * error) + 2 * norm(thin * error) + 3 * norm(shadow * error) + 4 * adaptive + 5 * norm(error),
    )
    torch.testing.assert_close(losses.perceptual_loss(made, target, lambda image: 3 * image), 3 * norm(error))
    torch.testing.assert_close(
        losses.sam_loss(cloudy, target), library.spectral_angle_mapper(cloudy, target), atol=1e-5, rtol=0
    )
    torch.testing.assert_close(losses.ssim_loss(made, target), 1 - scores(made, target)["ssim/all"].mean())


@pytest.mark.parametrize("case", ["black prediction", "all black", "perfect", "opposite", "nothing counts"])
@pytest.mark.parametrize("half", [None, torch.bfloat16, torch.float16])
def test_gradients_stay_finite(scene, case, half):
    target, mask = scene[0] * (case != "all black"), scene[1] * 0
    gain = torch.full((3, 1, 1), {"perfect": 1.0, "opposite": -1.0}.get(case, 0.0), requires_grad=True)
    kept = {"target_mask": mask + (case == "nothing counts")}
    with torch.autocast("cpu", half, enabled=bool(half)):
        made = (target * gain).to(half or torch.float32)
        values = [
            losses.carl_loss(made, target, target, mask, **kept),
            losses.class_weighted_loss(made, target, target, mask, **kept),
            losses.local_loss(made, target, mask, **kept),
            losses.sam_loss(made, target, **kept),
            losses.ssim_loss(made, target, **kept),
            losses.perceptual_loss(made, target, torch.nn.Conv2d(3, 2, 3)),
        ]
    for value in values:
        assert value.isfinite() and torch.autograd.grad(value, made, retain_graph=True)[0].isfinite().all()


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
