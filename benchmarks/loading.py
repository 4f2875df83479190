"""Times `Loader` and a plain DataLoader beside the usual loader of one GeoTIFF a date and patch.

python benchmarks/loading.py DATASET [DEVICE [WORD ...]]

The dataset's sites should have 512 px. Each DataLoader is given at its best number of workers, from a warm cache.
The clock stops when a scaled batch is on the device. Words choose cases.
"""

import itertools
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
import rasterio
import torch
from torch.utils.data import DataLoader, RandomSampler, Subset

import sen12builder
from sen12builder.support.runtime import cores
from sen12builder.torch import Loader, Sen12Dataset

BATCH_SIZE, SECONDS = 16, 3
CASES = {
    "T = 3, on the grid": {},
    "T = 3, random crops": {"random_crops": True},
    "T = 3, 512 px": {"patch": 512},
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


def rate(batches, device="cpu", warm_up=4):
    """Samples a second, and the CPU milliseconds that this process spends on a batch."""

    def next_size():
        tensors = [value.to(device, non_blocking=True) for value in next(batches).values() if torch.is_tensor(value)]
        if device.startswith("cuda"):
            torch.cuda.synchronize()
        return len(tensors[0])

    for _ in range(warm_up):
        next_size()
    began, cpu_began, sizes = time.monotonic(), time.process_time(), []
    while time.monotonic() - began < SECONDS:
        sizes.append(next_size())
    return sum(sizes) / (time.monotonic() - began), 1000 * (time.process_time() - cpu_began) / len(sizes)


def rates(data, device="cpu"):
    """A DataLoader's samples a second for each number of workers."""
    found = {}
    for workers in sorted({0, cores() // 2, cores()}):
        sampler = RandomSampler(data, True, 10**6)
        loader = DataLoader(data, BATCH_SIZE, sampler=sampler, num_workers=workers, pin_memory=device != "cpu")
        found[workers], _ = rate(iter(loader), device, warm_up=4 * workers + 2)
    return found


def endless(data, device, **options):
    return iter(
        Loader(Subset(data, np.resize(np.arange(len(data)), 10**6)), BATCH_SIZE, shuffle=True, device=device, **options)
    )


def by_workers(found):
    return ", ".join(f"{workers} workers: {rate:.0f}" for workers, rate in found.items())


def memory_over_an_epoch(data, device):
    """The megabytes of this process and its workers, at each fifth of 1,000 batches."""
    process, readings = psutil.Process(), []
    for number, _ in enumerate(itertools.islice(endless(data, device), 1000), 1):
        if number % 200 == 0:
            readings.append(sum(one.memory_full_info().pss for one in (process, *process.children())) // 10**6)
    return readings


def main(root, device="cpu", *words):
    warnings.filterwarnings("ignore", "This DataLoader will create")
    megabytes = sen12builder.open(root).sites.bytes.sum() / 1e6
    print(f"{megabytes:.0f} MB, {cores()} cores, batches of {BATCH_SIZE} on {device}")
    with tempfile.TemporaryDirectory() as folder:
        found = rates(GeoTiffSeries(root, Sen12Dataset(root, "all"), Path(folder)), device)
    peer = max(found.values())
    print(f"GeoTIFF loader, T = 3: {by_workers(found)}")
    for name, options in CASES.items():
        if not all(word in name for word in words):
            continue
        print(name)
        for raw in (False, True):
            data = Sen12Dataset(root, "all", varies=True, raw=raw, **options)
            ours, own_ms = rate(endless(data, device), device, warm_up=8)
            times = f"{ours / peer:4.1f}x" if name.startswith("T = 3") and "patch" not in options else ""
            plain = by_workers(rates(data, device))
            loader = f"Loader {ours:5.0f} samples/s {times:<5} {own_ms:5.2f} ms a batch here"
            print(f"  {'16-bit' if raw else 'float32':<8}{loader}; DataLoader, {plain}", flush=True)
    if not words:
        data = Sen12Dataset(root, "all", varies=True)
        print(f"With flips and turns: {rate(endless(data, device, flips=True, turns=True), device)[0]:.0f} samples/s")
        print("MB over an epoch:", *memory_over_an_epoch(data, device))


if __name__ == "__main__":
    main(*sys.argv[1:])
