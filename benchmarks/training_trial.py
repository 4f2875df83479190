"""Trains the residual reference model on a small dataset's earlier dates, and scores it on the later ones.

python benchmarks/training_trial.py DATASET FIRST_TEST_DAY [STEPS]
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import default_collate

sys.path.append(str(Path(__file__).parents[1] / "docs/examples"))

from models import ResidualCarl
from sen12builder.torch import Sen12Dataset
from sen12builder.torch.metrics import CloudRemovalMetrics
from train import train

PATCH, DRAWS, BATCH_SIZE = 64, 12, 4


def pairs(root):
    """Each clear date with several cloudy ones."""
    data, found = Sen12Dataset(root, "all", varies=True, **ResidualCarl.data | {"patch": PATCH, "max_days": 45}), {}
    for epoch in range(DRAWS):
        data.set_epoch(epoch)
        found |= {(s["site"], *s["window"].tolist(), int(s["target_time"]), int(s["time"])): s for s in data}
    return list(found.values()), data.scaling


def main(root, first_test_day, steps=3000):
    samples, scaling = pairs(root)
    cut = np.datetime64(first_test_day, "s").astype(int)
    training = [s for s in samples if max(s["time"], s["target_time"]) < cut]
    testing = default_collate([s for s in samples if min(s["time"], s["target_time"]) >= cut])
    torch.manual_seed(0)
    model = ResidualCarl(samples[0]["target"].shape[0], width=32, blocks=4)
    for share, rate in ((0.75, 2e-3), (0.25, 2e-4)):
        draws = torch.randint(len(training), (int(share * int(steps)), BATCH_SIZE))
        train(model, (default_collate([training[n] for n in draw]) for draw in draws), len(draws), rate)
    targets = {int(sample["target_time"]): sample["target"] for sample in training}
    print(
        f"{len(training)} training pairs on {len(targets)} clear dates; "
        f"{len(testing['site'])} test pairs on {len(testing['target_time'].unique())}"
    )
    with torch.no_grad():
        mean = torch.stack(list(targets.values())).mean(0).expand_as(testing["target"])
        for name, made in {
            "cloudy input": testing["s2"][:, 0],
            "training mean": mean,
            "network": model(testing),
        }.items():
            images = (scaling.reflectance(image).clamp(0, 1) for image in (made, testing["target"]))
            found = CloudRemovalMetrics()(*images, testing["mask"], testing["target_mask"])
            print(f"{name:<14}", ", ".join(f"{key} {value:.4f}" for key, value in found.items() if "cloudy" in key))


if __name__ == "__main__":
    main(*sys.argv[1:])
