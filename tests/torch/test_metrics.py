import importlib.util
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import rasterio
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torchmetrics.functional import image as library

from helpers import SHARED, free_port
from sen12builder.torch import Sen12Dataset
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
    torch.set_num_threads(1)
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
    start = "fork" if sys.platform == "linux" else "spawn"
    torch.multiprocessing.start_processes(accumulate, (free_port(), target, mask, results), 2, start_method=start)
    torch.testing.assert_close(results, expected.expand(2, -1))
    assert CloudRemovalMetrics()(target * torch.nan, target, mask)["rmse/all"].isnan()
