"""Times a plain DataLoader on `Sen12Dataset` beside the usual loader of one GeoTIFF a date and patch.

python benchmarks/loading.py DATASET

The dataset's sites should have 512 px. Each loader is given at its best number of workers, from a warm cache.
"""

import itertools
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import rasterio
import torch
from torch.utils.data import DataLoader, RandomSampler

import sen12builder
from sen12builder.support.runtime import cores
from sen12builder.torch import Sen12Dataset

BATCH_SIZE, SECONDS = 8, 4
CASES = {
    "multitemporal, T = 3": {},
    "  random crops": {"random_crops": True},
    "  512 px": {"patch": 512},
    "sar2optical": {"task": "sar2optical"},
    "monotemporal": {"task": "monotemporal"},
    "unpaired": {"task": "unpaired"},
    "sequence of 10": {"task": "sequence", "length": 10},
}


class GeoTiffSeries(torch.utils.data.Dataset):
    """The same samples from uncompressed files, as the published datasets have them, with ready-made masks."""

    def __init__(self, root, data, folder):
        dataset, self.folder = sen12builder.open(root), folder
        self.samples = [(*pick.inputs, pick.target) for pick in map(data.batches.sampler.pick, range(len(data)))]
        for number, steps in itertools.groupby(sorted(set(itertools.chain(*self.samples)), key=repr), lambda s: s.site):
            site = dataset.site(dataset.site_ids[number]).load()
            for step in steps:
                window = np.s_[..., step.row : step.row + 256, step.column : step.column + 256]
                layers = site.s2[step.frame], site.s1[step.s1_index].astype("float32"), site["mask"][[step.frame]]
                for name, layer in zip(("s2", "s1", "mask"), layers, strict=True):
                    with rasterio.open(
                        self.path(step, name),
                        "w",
                        "GTiff",
                        256,
                        256,
                        len(layer),
                        site.rio.crs,
                        site.rio.transform(),
                        layer.dtype,
                    ) as file:
                        file.write(layer.values[window])

    def path(self, step, name):
        return self.folder / f"{step.site}_{step.frame}_{step.row}_{step.column}_{name}.tif"

    def read(self, steps, name, dtype):
        stack = []
        for step in steps:
            with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"), rasterio.open(self.path(step, name)) as file:
                stack.append(file.read())
        return np.array(stack, dtype)

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, number):
        s2, s1, mask = (
            self.read(self.samples[number], *layer) for layer in (("s2", "f4"), ("s1", "f4"), ("mask", "u1"))
        )
        s2.clip(0, 1e4, out=s2)
        s2 /= 1e4
        return {"s2": s2, "s1": np.nan_to_num(s1.clip(-25, 0) / 25 + 1), "mask": mask}


def rates(data):
    """Samples a second for each number of workers."""
    found = {}
    for workers in sorted({0, 1, cores(), cores() + 1}):
        batches = iter(DataLoader(data, BATCH_SIZE, sampler=RandomSampler(data, True, 10**6), num_workers=workers))
        for _ in range(2 * workers + 2):
            next(batches)
        began, count = time.monotonic(), 0
        while time.monotonic() - began < SECONDS / (1 + bool(workers)):
            count += len(next(batches)["s1"])
        found[workers] = count / (time.monotonic() - began)
    return found


def show(name, found, peer=None):
    best = max(found.values())
    by_workers = ", ".join(f"{workers}: {rate:.0f}" for workers, rate in found.items())
    print(
        f"{name:<34}{best:6.0f} samples/s  {f'{best / peer:4.1f}x' if peer else '':<6} by workers {by_workers}",
        flush=True,
    )
    return best


def main(root):
    warnings.filterwarnings("ignore", "This DataLoader will create")
    with tempfile.TemporaryDirectory() as folder:
        peer = show("GeoTIFF loader, T = 3", rates(GeoTiffSeries(root, Sen12Dataset(root, "all"), Path(folder))))
    for name, options in CASES.items():
        for raw in (False, True):
            data = Sen12Dataset(root, "all", varies=True, raw=raw, **options)
            show(f"{name}, {'16-bit' if raw else 'float32'}", rates(data), None if options else peer)


if __name__ == "__main__":
    main(sys.argv[1])
