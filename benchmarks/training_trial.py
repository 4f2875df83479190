"""Trains the residual reference model on a small dataset's earlier dates, and scores it on the later ones.

python benchmarks/training_trial.py DATASET FIRST_TEST_DAY [STEPS]
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import default_collate

sys.path.append(str(Path(__file__).parents[1] / "docs/examples"))

from models import ResidualCarl
from sen12builder.torch import Sen12Dataset
from sen12builder.torch.metrics import CloudRemovalMetrics
from train import Training

PATCH, LEARNING_RATE, RADAR_NOISE = 64, 2e-3, 0.2


def pairs(root, draws, **limits):
    """Each clear date with several cloudy ones."""
    data, found = Sen12Dataset(root, "all", varies=True, **ResidualCarl.data | {"patch": PATCH}, **limits), {}
    for epoch in range(draws):
        data.set_epoch(epoch)
        found |= {(s["site"], *s["window"].tolist(), int(s["target_time"]), int(s["time"])): s for s in data}
    return list(found.values()), data.scaling


def noisy(samples):
    """One sample at a time, with fresh noise so that a date's speckle is not learnt by heart."""
    while True:
        batch = default_collate([samples[torch.randint(len(samples), ())]])
        yield batch | {"s1": batch["s1"] + RADAR_NOISE * torch.randn_like(batch["s1"])}


def main(root, first_test_day, steps=24_000):
    cut = np.datetime64(first_test_day, "s").astype(int)
    near, scaling = pairs(root, 12, max_days=45)
    testing = default_collate([s for s in near if min(s["time"], s["target_time"]) >= cut])
    training = [s for s in pairs(root, 30, max_days=90, seed=1)[0] if max(s["time"], s["target_time"]) < cut]
    torch.manual_seed(0)
    model = ResidualCarl(len(training[0]["target"]), width=32, blocks=4)
    learner = Training(model, int(steps), LEARNING_RATE, anneal=True)
    for batch in itertools.islice(noisy(training), int(steps)):
        learner.learn_from(batch)
    targets = {int(sample["target_time"]): sample["target"] for sample in training}
    print(
        f"{len(training)} training pairs on {len(targets)} clear dates; "
        f"{len(testing['site'])} test pairs on {len(testing['target_time'].unique())}"
    )
    mean = torch.stack(list(targets.values())).mean(0)
    with torch.no_grad():
        for name, made in {
            "cloudy input": testing["s2"][:, 0],
            "training mean": mean,
            "network": model(testing),
        }.items():
            images = (scaling.reflectance(i).clamp(0, 1) for i in torch.broadcast_tensors(made, testing["target"]))
            found = CloudRemovalMetrics("ssim psnr sam rmse mae")(*images, testing["mask"], testing["target_mask"])
            print(f"{name:<15}", ", ".join(f"{key} {value:.4f}" for key, value in found.items() if "cloudy" in key))


if __name__ == "__main__":
    main(*sys.argv[1:])
