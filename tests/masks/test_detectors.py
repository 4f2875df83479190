import numpy as np
import pytest
import rasterio

from helpers import SHARED
from sen12builder.bands import L1C_BANDS
from sen12builder.errors import InputError
from sen12builder.masks import compute_masks
from sen12builder.masks.ukis import Ukis


def test_windows_of_a_large_image_leave_no_seam(series):
    image = np.pad(
        series[0][2].sel(band=list(Ukis().bands)).values[:, :256, ::2], ((0, 0), (0, 0), (0, 750)), "symmetric"
    )
    steps = abs(np.diff(Ukis()(image / np.float32(1e4))[1], axis=1)).mean(0)
    assert steps[400:500].max() < 1.5 * np.delete(steps, range(400, 500)).max()


def test_the_forest_equals_s2cloudless():
    stock = pytest.importorskip("s2cloudless").S2PixelCloudDetector()
    from sen12builder.masks.s2cloudless import S2Cloudless, cloud_probability

    images = [np.random.default_rng(0).exponential(0.2, (10, 61, 70)).astype("float32")]
    for path in sorted((SHARED / "data/pixels/sen12mscr-l1c-pairs").glob("*cloudy.tif")):
        with rasterio.open(path) as file:
            images.append(
                file.read([L1C_BANDS.index(band) + 1 for band in S2Cloudless.bands])[:, ::4, ::4] / np.float32(1e4)
            )
    for image in images:
        np.testing.assert_allclose(
            cloud_probability(image),
            stock.get_cloud_probability_maps(np.moveaxis(image, 0, -1)[None])[0],
            atol=1e-6,
            rtol=0,
        )


def test_omnicloudmask_is_wired_through_its_own_package(series, tmp_path, monkeypatch):
    """With untrained weights, so it shows nothing of the masks' quality."""
    package = pytest.importorskip("omnicloudmask")
    import csv
    from pathlib import Path

    from safetensors.torch import save_file
    from segmentation_models_pytorch import Unet

    monkeypatch.setenv("SEN12BUILDER_OMNICLOUDMASK_WEIGHTS", str(tmp_path))
    with pytest.raises(InputError, match="weights could not be had"):
        compute_masks(series[0], "omnicloudmask")
    for model in csv.DictReader(Path(package.__file__).with_name("model_download_links.csv").read_text().splitlines()):
        if model["version"] == "4":
            save_file(
                Unet(model["timm_model_name"], encoder_weights=None, classes=4).state_dict(),
                tmp_path / model["file_name"],
            )
    found = compute_masks(series[0][:2], "omnicloudmask")
    assert found.shape == (2, 300, 300) and set(np.unique(found)) <= {0, 1, 2, 3}
