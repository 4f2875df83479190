"""Runs the methods on every sample, batch by batch, and keeps each sample's scores."""

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sen12builder.bands import Array, Mask
from sen12builder.errors import InputError
from sen12builder.store.added import AddedLayer
from sen12builder.support.progress import Progress
from sen12builder.torch.dataset import Sen12Dataset
from sen12builder.torch.evaluation.methods import Method, Predictor, evaluating, predictor
from sen12builder.torch.loader import Loader
from sen12builder.torch.sample import Sample
from sen12builder.torch.scoring import scores

MAX_CLASSES_AT_ONCE = 100


@dataclass
class Scored:
    """Each sample's site, the cloud cover of its optical inputs if it has any, and its scores by method and key."""

    sites: list[str]
    covers: list[float]
    by_method: dict[str, dict[str, Array]]

    @classmethod
    def with_room_for(cls, samples: int, methods: Sequence[str]) -> "Scored":
        """An empty one, to `extend`."""

        # Whole from the start: small arrays kept among the images would stop their memory from being used again.
        def room() -> Array:
            return np.full(samples, np.nan, np.float32)

        return cls([], [], {name: defaultdict(room) for name in methods})

    def extend(self, batch: "Scored") -> None:
        """Add the next samples."""
        first = len(self.sites)
        stop = first + len(batch.sites)
        for name, by_key in batch.by_method.items():
            for key, values in by_key.items():
                self.by_method[name][key][first:stop] = values
        self.sites += batch.sites
        self.covers += batch.covers


def score_samples(
    data: Sen12Dataset,
    methods: Mapping[str, Method],
    metrics: Sequence[str],
    *,
    by: str | None,
    batch_size: int,
    device: str | torch.device,
    side_by_side: bool,
    quiet: bool,
) -> Scored:
    """Score every method on every sample. With `side_by_side`, several batches are scored at once, on threads."""
    predictors = {name: predictor(method, name, data) for name, method in methods.items()}
    score_batch = functools.partial(_score_batch, data, predictors, metrics, by, device)
    # All of them, also where this is one of several ranks.
    batches = Loader(data, batch_size, device=device, rank=0, world_size=1)
    scored = Scored.with_room_for(len(data), list(methods))
    progress = Progress(quiet=quiet)
    with (
        batches,
        progress.counting("Scoring", len(batches), "batches"),
        evaluating(methods.values()),
        _mapping(side_by_side) as mapped,
    ):
        for batch in mapped(score_batch, batches):
            scored.extend(batch)
            progress.advance("scored", rarely=True)
    return scored


@torch.no_grad()
def _score_batch(
    data: Sen12Dataset,
    predictors: Mapping[str, Predictor],
    metrics: Sequence[str],
    by: str | None,
    device: str | torch.device,
    batch: Sample,
) -> Scored:
    target = data.scaling.reflectance(batch["target"]).clamp_(0, 1)
    mask = batch.get("mask")
    classes = _classes(batch[by], data.layers[by]) if by else {}
    by_method = {}
    for name, predict in predictors.items():
        prediction = predict(batch).to(device).clamp_(0, 1)
        if prediction.sum().isnan():
            raise InputError(f"{name} predicts NaN for a sample of {batch['site'][0]}. Mend the model or the file.")
        found = scores(prediction, target, mask, batch["target_mask"], metrics, classes)
        by_method[name] = {key: values.cpu().numpy() for key, values in found.items()}
    covers = [] if mask is None else _cloud_covers(mask)
    return Scored(batch["site"], covers, by_method)


def _classes(images: Tensor, added: AddedLayer) -> dict[str, Tensor]:
    """Where each class of a layer lies, by its name in the scores."""
    names = {kind.value: kind.name for kind in added.classes}
    values = [value for value in images.unique().tolist() if value != added.no_data]
    if len(values) > MAX_CLASSES_AT_ONCE:
        raise InputError(
            f"The layer {added.name} has over {MAX_CLASSES_AT_ONCE} values in one batch. Give one of classes."
        )
    return {f"{added.name} {names.get(value, value)}": images == value for value in values}


def _cloud_covers(mask: Tensor) -> list[float]:
    """The share of each sample's inputs that is cloud or shadow."""
    hidden = (mask != Mask.CLEAR) & (mask != Mask.NO_DATA)
    return hidden.flatten(1).float().mean(1).tolist()


@contextmanager
def _mapping(side_by_side: bool) -> Iterator[Callable[..., Iterator[Scored]]]:
    """`map`, or one with a core for each batch, which is faster than all cores on each."""
    if not side_by_side:
        yield map
        return
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))

    def mapped(score: Callable[[Sample], Scored], batches: Iterable[Sample]) -> Iterator[Scored]:
        # `pool.map` would load every batch before it gave the first result.
        running: deque[Future[Scored]] = deque()
        for batch in batches:
            running.append(pool.submit(score, batch))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)

    try:
        yield mapped
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
