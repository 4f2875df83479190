"""Times `evaluate` with its four main metrics beside a loop over images with scikit-image.

python benchmarks/scoring.py DATASET

Both load the same samples through `Sen12Dataset` and score the least cloudy input. The loop scores the whole
image only, and `evaluate` six regions.
"""

import sys
import time

import numpy as np
from skimage.metrics import mean_squared_error, peak_signal_noise_ratio, structural_similarity

from sen12builder.torch import Sen12Dataset, evaluate


def loop(root):
    found = []
    for sample in Sen12Dataset(root, "all"):
        made, target = sample["s2"][(sample["mask"] != 0).sum((1, 2)).argmin()].numpy(), sample["target"].numpy()
        cosine = (made * target).sum(0) / (np.linalg.norm(made, axis=0) * np.linalg.norm(target, axis=0))
        gaussian = {"gaussian_weights": True, "use_sample_covariance": False}
        found.append([
            structural_similarity(made, target, channel_axis=0, data_range=1, **gaussian),
            peak_signal_noise_ratio(target, made, data_range=1),
            np.degrees(np.arccos(cosine.clip(-1, 1))).mean(),
            np.sqrt(mean_squared_error(made, target)),
        ])  # fmt: skip
    return np.mean(found, 0)


def batched(root):
    whole = evaluate(root, "least-cloudy", split="all", quiet=True).results["least-cloudy"]["all"]["all"]
    return np.array([entry["mean"] for entry in whole.values()])


seconds = []
for method in (loop, batched):
    began = time.monotonic()
    means = method(sys.argv[1])
    seconds.append(time.monotonic() - began)
    print(f"{method.__name__:<8}{seconds[-1]:6.1f} s  SSIM, PSNR, SAM, RMSE: {means.round(3)}")
print(f"{seconds[0] / seconds[1]:.1f} times")
