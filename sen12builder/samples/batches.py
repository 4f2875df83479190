"""Assembles samples into a batch of NumPy arrays."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sen12builder.bands import DAY_S, PIXEL_METRES, PRODUCT_BANDS, Array
from sen12builder.errors import InputError
from sen12builder.recipe import Recipe
from sen12builder.samples.choice import Choice
from sen12builder.samples.extras import require_view_angles, static_layers
from sen12builder.samples.frames import load_frames
from sen12builder.samples.pending import Allocate, PendingReads, Steps, fresh_array
from sen12builder.samples.picks import Pick, Step
from sen12builder.samples.reading import WindowReader, percentiles_db
from sen12builder.samples.scaling import Scaling, resolve_scaling
from sen12builder.samples.sites import Where, choose_sites
from sen12builder.store.cache import ChunkCache
from sen12builder.store.dataset import Dataset
from sen12builder.support.settings import listed, require_choices

_SERIES_KEYS = ("s2", "mask", "s1", "target", "target_mask", "target_s1")
# A bucket's answers take far longer than their decoding.
THREADS_FOR_BUCKETS = 32
DEFAULT_SCALING = "uncrtaints"


class Batches:
    """The samples of one split of a dataset."""

    def __init__(
        self,
        dataset: Dataset,
        split: str,
        choice: Choice,
        *,
        bands: str | Sequence[str] | None = None,
        scaling: str | Scaling | None = None,
        raw: bool = False,
        where: Where | None = None,
        varies: bool = False,
        align: bool = False,
        nbar: bool = False,
        layers: str | Sequence[str] = (),
        cache: ChunkCache | None = None,
    ) -> None:
        selection = choice.selection
        protocol = choice.protocol
        stored_bands = self.stored_bands = dataset.recipe.bands
        self.bands = stored_bands if bands is None else checked_bands(bands, dataset.recipe)

        sites = dataset.index.sites
        chosen = choose_sites(sites, split, where, selection.max_sensor_shift)
        self.layers = static_layers(dataset, layers, chosen)
        self.image_keys = (*_SERIES_KEYS, *(added.name for added in self.layers))
        """Those of a batch whose last two axes are rows and columns."""
        if nbar:
            require_view_angles(dataset, chosen)
        blocks = list(load_frames(dataset, chosen, selection, needs_angles=nbar))
        self.sampler = choice.picker(dataset, blocks, varies=varies)

        band_numbers = [stored_bands.index(band) for band in self.bands]
        self.scaling = resolve_scaling(
            scaling or (protocol.scaling if protocol else DEFAULT_SCALING), sites, band_numbers
        )
        self.is_remote = not dataset.location.is_local
        self._epsg = sites["epsg"].to_numpy().astype(np.int64)
        self._transforms = _transforms(sites)
        self.reader = WindowReader(
            dataset.location,
            sites,
            stored_bands=stored_bands,
            bands=self.bands,
            patch=self.sampler.patch,
            scaling=None if raw else self.scaling,
            align=align,
            nbar=nbar,
            protocol=protocol,
            cache=cache if self.is_remote else None,
        )

    def __len__(self) -> int:
        return len(self.sampler)

    def unscaled(self) -> "Batches":
        """The same samples as stored integers."""
        batches = copy.copy(self)
        batches.reader = self.reader.unscaled()
        return batches

    def batch(
        self, numbers: Sequence[int], epochs: Sequence[int], threads: int = 1, allocate: Allocate = fresh_array
    ) -> dict[str, Any]:
        """The samples with these numbers, each as it is in its epoch, stacked. `docs/training.md` lists the keys."""
        picks = [self.sampler.pick(number, epoch) for number, epoch in zip(numbers, epochs, strict=True)]
        return self.assemble(picks, threads, allocate)

    def layout(self) -> dict[str, Any]:
        """A batch of one sample whose images are not read, for its keys, shapes and types."""
        metadata, reads = self._planned([self.sampler.pick(0)], fresh_array)
        return metadata | reads.arrays

    def assemble(self, picks: Sequence[Pick], threads: int = 1, allocate: Allocate = fresh_array) -> dict[str, Any]:
        """Read what was picked."""
        metadata, reads = self._planned(picks, allocate)
        reads.run(THREADS_FOR_BUCKETS if self.is_remote else threads)
        return metadata | reads.arrays

    def _planned(self, picks: Sequence[Pick], allocate: Allocate) -> tuple[dict[str, Any], PendingReads]:
        selection = self.sampler.selection
        inputs = [_padded(pick.inputs, self.sampler.steps) for pick in picks]
        reads = PendingReads(self.reader, allocate)

        if selection.task not in ("sar2optical", "unpaired"):
            reads.optical("s2", "mask", inputs)
        reads.radar("s1", inputs)

        if selection.task != "sequence":
            targets = [[pick.target] for pick in picks]
            reads.optical("target", "target_mask", targets, has_dates=False)
            reads.radar("target_s1", targets, has_dates=False)
        elif selection.overlay_clouds:
            targets = [[_without_overlay(step) for step in dates] for dates in inputs]
            reads.optical("target", "target_mask", targets)

        for added in self.layers:
            reads.static(added, [pick.target or pick.inputs[0] for pick in picks])
        return self._metadata(picks, inputs), reads

    def _metadata(self, picks: Sequence[Pick], inputs: Steps) -> dict[str, Any]:
        """All of a batch but its images."""
        anchors = [pick.target or pick.inputs[0] for pick in picks]
        anchor_time = np.array([step.time for step in anchors], np.int64)
        time = _of_each(inputs, lambda step: step.time)
        days = (time - anchor_time[:, None]) / DAY_S

        metadata = self._places(anchors)
        metadata["time"] = time
        metadata["s1_time"] = _of_each(inputs, lambda step: step.s1_time)
        metadata["days"] = (days * (time > 0)).astype(np.float32)
        metadata["s1_percentiles"] = np.array([[percentiles_db(step) for step in dates] for dates in inputs])
        if self.sampler.selection.overlay_clouds:
            metadata["clouds_time"] = _of_each(inputs, lambda step: step.clouds_time)
        if picks[0].target is None:
            metadata["present"] = time != 0
            metadata["has_radar"] = _of_each(inputs, lambda step: step.has_radar).astype(bool)
            return metadata
        if self.sampler.selection.task == "unpaired":
            metadata["s1_site"] = [self.reader.site_id(pick.inputs[0].site) for pick in picks]
        metadata["target_time"] = anchor_time
        metadata["target_s1_time"] = np.array([step.s1_time for step in anchors], np.int64)
        metadata["target_s1_percentiles"] = np.array([percentiles_db(step) for step in anchors])
        return metadata

    def _places(self, anchors: Sequence[Step]) -> dict[str, Any]:
        """Where each window lies, in its site and on the ground."""
        corners = np.array([(step.row, step.column) for step in anchors], np.int64)
        rows, columns = corners.T
        sites = [step.site for step in anchors]
        site_left, site_top, step_x, step_y = self._transforms[sites].T
        left = site_left + step_x * columns
        top = site_top - step_y * rows
        side = self.sampler.patch
        return {
            "site": [self.reader.site_id(step.site) for step in anchors],
            "window": corners,
            "epsg": self._epsg[sites],
            "bounds": np.stack([left, top - step_y * side, left + step_x * side, top], 1),
        }


def _transforms(sites: pa.Table) -> Array:
    """Each site's left, top and steps along x and y. They are whole metres unless a grid was imported."""
    steps = np.full(len(sites), PIXEL_METRES)
    ours = np.stack([sites["x"].to_numpy(), sites["y"].to_numpy(), steps, steps], 1).astype(np.int64)
    if sites["transform"].null_count == len(sites):
        return ours
    return np.array([given or own for given, own in zip(sites["transform"].to_pylist(), ours.tolist(), strict=True)])


def checked_bands(bands: str | Sequence[str], recipe: Recipe) -> tuple[str, ...]:
    """The bands that a user names, if a dataset has them."""
    names = tuple(name.upper() for name in listed(bands))
    for name in names:
        if name in PRODUCT_BANDS[recipe.product] and name not in recipe.bands:
            raise InputError(f"The dataset was built without {name}. Choose from: {', '.join(recipe.bands)}.")
    require_choices(f"{recipe.product.upper()} band", names, recipe.bands)
    return names


def _padded(dates: Sequence[Step], length: int) -> list[Step | None]:
    padding = [None] * (length - len(dates))
    return [*dates, *padding]


def _without_overlay(step: Step | None) -> Step | None:
    return replace(step, clouds_from=None) if step else None


def _of_each(steps: Steps, value: Callable[[Step], int]) -> Array:
    """(sample, date) values, with 0 for padding."""
    return np.array([[value(step) if step else 0 for step in dates] for dates in steps], np.int64)
