"""Assembles samples into a batch of NumPy arrays, decoding on threads."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.recipe import Recipe
from sen12builder.samples.frames import DAY_S, load_frames
from sen12builder.samples.reading import WindowReader, percentiles_db
from sen12builder.samples.sampler import Pick, Sampler, Step
from sen12builder.samples.scaling import Scaling, resolve_scaling
from sen12builder.samples.selection import Selection
from sen12builder.samples.sites import Where, choose_sites
from sen12builder.storage.location import Folder
from sen12builder.store.cache import ChunkCache
from sen12builder.store.dataset import Dataset
from sen12builder.support.settings import listed
from sen12builder.support.wording import unknown

Allocate = Callable[[tuple[int, ...], Any], Array]
# A bucket's answers take far longer than their decoding.
THREADS_FOR_BUCKETS = 16


class Batches:
    """The samples of one split of a dataset."""

    def __init__(
        self,
        dataset: Dataset,
        split: str,
        selection: Selection,
        *,
        bands: str | Sequence[str] | None = None,
        scaling: str | Scaling = "uncrtaints",
        raw: bool = False,
        where: Where | None = None,
        varies: bool = False,
        cache: ChunkCache | None = None,
    ) -> None:
        stored, sites = dataset.recipe.bands, dataset.index.sites
        self.bands = stored if bands is None else _checked_bands(bands, dataset.recipe)
        numbers = [stored.index(band) for band in self.bands]
        chosen = choose_sites(sites, split, where, selection.max_sensor_shift)
        frames = load_frames(dataset.index, chosen, with_cloud=selection.cloud_range != (0, 1))
        self.sampler = Sampler(list(frames), selection, varies=varies)
        self.scaling, self._raw = resolve_scaling(scaling, sites, numbers), raw
        self._remote = not isinstance(dataset.location, Folder)
        self._places = np.stack([sites[name].to_numpy() for name in ("epsg", "x", "y")], 1).astype(np.int64)
        self.reader = WindowReader(
            dataset.location, sites, len(stored), numbers, self.sampler.patch, None if raw else self.scaling,
            cache if self._remote else None,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.sampler)

    def batch(
        self, numbers: Sequence[int], epoch: int = 0, threads: int = 1, allocate: Allocate = np.empty
    ) -> dict[str, Any]:
        """The samples with these numbers, stacked. `docs/training.md` lists the keys."""
        return self.assemble([self.sampler.pick(number, epoch) for number in numbers], threads, allocate)

    def assemble(self, picks: Sequence[Pick], threads: int = 1, allocate: Allocate = np.empty) -> dict[str, Any]:
        """Read what was picked."""
        selection, steps = self.sampler.selection, self.sampler.steps
        inputs = [[*pick.inputs, *[None] * (steps - len(pick.inputs))] for pick in picks]
        batch = self._identity(picks, inputs)
        reads: list[Callable[[], None]] = []

        def add(dates: Sequence[Sequence[Step | None]], s2: str = "", mask: str = "", s1: str = "") -> None:
            lead, square = (len(dates), len(dates[0])), (self.sampler.patch,) * 2
            layouts = {
                s2: ((len(self.bands),), np.uint16 if self._raw else np.float32),
                mask: ((), np.uint8),
                s1: ((2,), np.int16 if self._raw else np.float32),
            }
            out = {key: allocate((*lead, *own, *square), dtype) for key, (own, dtype) in layouts.items() if key}
            for at in np.ndindex(lead):
                step = dates[at[0]][at[1]]
                reads.extend([functools.partial(self.reader.optical, step, out[s2][at], out[mask][at])] if s2 else [])
                reads.extend([functools.partial(self.reader.radar, step, out[s1][at])] if s1 else [])
            single = selection.task != "sequence"
            batch.update({key: array[:, 0] if single and "target" in key else array for key, array in out.items()})

        if selection.task in ("sar2optical", "unpaired"):
            add(inputs, s1="s1")
        else:
            add(inputs, "s2", "mask", "s1")
        if selection.task != "sequence":
            add([[pick.target] for pick in picks], "target", "target_mask", "target_s1")
        elif selection.overlay_clouds:
            add([[step and replace(step, clouds_from=None) for step in own] for own in inputs], "target", "target_mask")
        _run(reads, THREADS_FOR_BUCKETS if self._remote else threads)
        return batch

    def _identity(self, picks: Sequence[Pick], inputs: Sequence[Sequence[Step | None]]) -> dict[str, Any]:
        def of_inputs(value: Callable[[Step], Any]) -> Array:
            return np.array([[value(step) if step else 0 for step in own] for own in inputs], np.int64)

        anchors = [pick.target or pick.inputs[0] for pick in picks]
        corners = np.array([(step.row, step.column) for step in anchors], np.int64)
        epsg, x, y = self._places[[step.site for step in anchors]].T
        left, top, side = x + 10 * corners[:, 1], y - 10 * corners[:, 0], 10 * self.sampler.patch
        time, anchor_time = (of_inputs(lambda step: step.time), np.array([step.time for step in anchors], np.int64))
        identity = {
            "site": [self.reader.ids[step.site].decode() for step in anchors],
            "window": corners,
            "epsg": epsg,
            "bounds": np.stack([left, top - side, left + side, top], 1),
            "time": time,
            "s1_time": of_inputs(lambda step: step.s1_time),
            "days": ((time - anchor_time[:, None]) / DAY_S * (time > 0)).astype(np.float32),
            "s1_percentiles": np.array([[percentiles_db(step) for step in own] for own in inputs]),
        }
        if picks[0].target is None:
            return identity | {"present": time > 0, "has_radar": of_inputs(lambda step: step.s1_index >= 0) > 0}
        if self.sampler.selection.task == "unpaired":
            identity["s1_site"] = [self.reader.ids[pick.inputs[0].site].decode() for pick in picks]
        return identity | {
            "target_time": anchor_time,
            "target_s1_time": np.array([step.s1_time for step in anchors], np.int64),
            "target_s1_percentiles": np.array([percentiles_db(step) for step in anchors]),
        }


def _checked_bands(bands: str | Sequence[str], recipe: Recipe) -> tuple[str, ...]:
    names = tuple(name.upper() for name in listed(bands))
    if strays := [name for name in names or [""] if name not in recipe.bands]:
        raise InputError(unknown(f"{recipe.product.upper()} band", strays[0], recipe.bands))
    return names


def _run(reads: Sequence[Callable[[], None]], threads: int) -> None:
    waiting = iter(reads)

    def drain() -> None:
        for read in waiting:
            read()

    helpers = [_pool(os.getpid(), threads - 1).submit(drain) for _ in range(threads - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            helper.result()


@functools.cache
def _pool(_pid: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(threads, "sen12-load")
