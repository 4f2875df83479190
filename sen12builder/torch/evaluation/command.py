"""`evaluate`: scores methods on a split's fixed samples, with intervals from resampling sites."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import default_collate

import torch
from sen12builder.bands import Array, Mask
from sen12builder.errors import InputError
from sen12builder.store.dataset import Dataset
from sen12builder.store.index import STRATA
from sen12builder.support.progress import Progress
from sen12builder.support.wording import counted
from sen12builder.torch.baselines import BASELINES
from sen12builder.torch.dataset import Sen12Dataset
from sen12builder.torch.evaluation.methods import Method, evaluating, named_methods, predictor
from sen12builder.torch.regions import REGIONS
from sen12builder.torch.scoring import MAIN_METRICS, metric_names, scores
from sen12builder.torch.stacking import Sample
from torch import Tensor

RESAMPLES, INTERVAL = 1000, (0.025, 0.975)
COVER_STEPS, GPU_BATCH_SIZE = 5, 8


@dataclass(frozen=True)
class Evaluation:
    """`results[method][group][region][metric]` has the `mean`, its 95% interval from `low` to `high`, and `samples`.

    The groups are `all`, and the samples of each cloud cover, climate and land cover.
    """

    split: str
    samples: int
    sites: int
    results: dict[str, dict[str, dict[str, dict[str, dict[str, Any]]]]]

    def __str__(self) -> str:
        spread = "95% intervals from resampling sites" if self.sites > 1 else "intervals need two sites"
        lines = [f"Split {self.split}: {counted(self.samples, 'sample')} of {counted(self.sites, 'site')}; {spread}."]
        for method, groups in self.results.items():
            rows = {region.replace("all", "whole image"): values for region, values in groups["all"].items()}
            rows |= {
                group: by_region["all"] for group, by_region in groups.items() if group != "all" and "all" in by_region
            }
            metrics = list(dict.fromkeys(metric for values in rows.values() for metric in values))
            table = [[method, "samples", *(metric.upper() for metric in metrics)]]
            for label, values in rows.items():
                table.append(
                    [
                        f"  {label}",
                        f"{max(v['samples'] for v in values.values()):,}",
                        *(_cell(m, values.get(m)) for m in metrics),
                    ]
                )
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)]
        return "\n".join(lines)


def evaluate(
    root: str | os.PathLike[str],
    methods: Method | Sequence[Method] | Mapping[str, Method] = tuple(BASELINES),
    *,
    split: str = "test",
    metrics: str | Sequence[str] = MAIN_METRICS,
    batch_size: int | None = None,
    device: str | torch.device = "cpu",
    quiet: bool = False,
    **options: Any,
) -> Evaluation:
    """Score baselines by name, folders of predictions, or callables.

    A callable takes a batch of `Sen12Dataset(root, split, **options)` on `device`, and gives (B, C, H, W)
    in the batch's own scaling. A module, or a method of one, runs in evaluation mode and is left as it was.
    Prediction and target are turned into reflectance and clipped to 0 to 1.
    """
    metrics = metric_names(metrics)
    # One image at a time stays in a processor's cache.
    on_cpu = _is_cpu(device)
    batch_size = batch_size or (1 if on_cpu else GPU_BATCH_SIZE)
    options.update(varies=False, raw=False)
    data = Sen12Dataset(root, split, **options)
    if data.selection.task in ("sequence", "unpaired"):
        raise InputError(f"The task {data.selection.task} has no paired target to score. Choose another task.")
    named = named_methods(methods)
    predictors = {name: predictor(method, name, data) for name, method in named.items()}
    # Whole from the start: small arrays kept among the images would stop their memory from being used again.
    found: dict[str, dict[str, Array]] = {name: defaultdict(lambda: np.empty(len(data), np.float32)) for name in named}
    sites, covers, progress = list[str](), list[float](), Progress(quiet=quiet)
    batches = [range(len(data))[first : first + batch_size] for first in range(0, len(data), batch_size)]
    # A user's own callable may not be safe on threads, and wants all the cores to itself.
    side_by_side = on_cpu and not any(map(callable, named.values()))
    with (
        progress.counting("Scoring", len(batches), "batches"),
        evaluating(named.values()),
        _mapping(side_by_side) as mapped,
    ):
        for scored in mapped(functools.partial(_score, data, predictors, metrics, device), batches):
            for name, values in scored.values.items():
                for key, own in values.items():
                    found[name][key][len(sites) : len(sites) + len(own)] = own
            sites += scored.sites
            covers += scored.covers
            progress.advance("scored", rarely=True)
    groups = _groups(Dataset(root), sites, covers)
    results = {name: _summary(own, sites, groups) for name, own in found.items()}
    return Evaluation(split, len(sites), len(set(sites)), results)


def _is_cpu(device: str | torch.device) -> bool:
    try:
        return torch.empty(0, device=device).is_cpu
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"torch cannot use the device {device!r}: {error}. Give another, such as 'cpu'.") from None


class _Scored(NamedTuple):
    sites: list[str]
    covers: list[float]
    values: dict[str, dict[str, Array]]


@torch.no_grad()
def _score(
    data: Sen12Dataset,
    predictors: Mapping[str, Callable[[Sample], Tensor]],
    metrics: Sequence[str],
    device: str | torch.device,
    numbers: Sequence[int],
) -> _Scored:
    batch = default_collate(data.__getitems__(numbers))
    batch = {key: value.to(device) if torch.is_tensor(value) else value for key, value in batch.items()}
    target, mask, values = data.scaling.reflectance(batch["target"]).clamp_(0, 1), batch.get("mask"), {}
    for name, predict in predictors.items():
        prediction = predict(batch).to(device).clamp_(0, 1)
        if prediction.sum().isnan():
            raise InputError(f"{name} predicts NaN for a sample of {batch['site'][0]}. Mend the model or the file.")
        found = scores(prediction, target, mask, batch["target_mask"], metrics)
        values[name] = {key: own.cpu().numpy() for key, own in found.items()}
    if mask is None:
        return _Scored(batch["site"], [], values)
    hidden = (mask != Mask.CLEAR) & (mask != Mask.NO_DATA)
    return _Scored(batch["site"], hidden.flatten(1).float().mean(1).tolist(), values)


@contextmanager
def _mapping(side_by_side: bool) -> Iterator[Callable[..., Iterator[_Scored]]]:
    """`map`, or one with a core for each batch, which is faster than all cores on each."""
    if not side_by_side:
        yield map
        return
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _groups(dataset: Dataset, sites: Sequence[str], covers: Sequence[float]) -> dict[str, Array]:
    groups = {"all": np.ones(len(sites), bool)}
    steps = np.minimum(np.array(covers) * COVER_STEPS, COVER_STEPS - 1).astype(int)
    for step in np.unique(steps):
        groups[f"cloud cover {100 * step // COVER_STEPS}-{100 * (step + 1) // COVER_STEPS}%"] = steps == step
    for stratum in STRATA:
        of_site = dict(zip(dataset.site_ids, dataset.index.sites[stratum].to_pylist(), strict=True))
        own = np.array([of_site[site] or "" for site in sites])
        groups |= {f"{stratum.replace('_', ' ')} {name}": own == name for name in np.unique(own) if name}
    return groups


def _summary(values: Mapping[str, Array], sites: Sequence[str], groups: Mapping[str, Array]) -> dict[str, Any]:
    """Samples of one site are alike, so it is whole sites that are drawn."""
    names, site = np.unique(sites, return_inverse=True)
    draws = (
        np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES).astype(float)
    )
    summary: dict[str, Any] = {}
    for group, members in groups.items():
        for key in sorted(values, key=lambda key: REGIONS.index(key.partition("/")[2])):
            if not (scored := members & ~np.isnan(values[key])).any():
                continue
            totals, counts = (np.bincount(site[scored], weights, len(names)) for weights in (values[key][scored], None))
            drawn_totals, drawn_counts = draws @ totals, draws @ counts
            means = drawn_totals[drawn_counts > 0] / drawn_counts[drawn_counts > 0]
            low, high = np.quantile(means, INTERVAL).tolist() if np.count_nonzero(counts) > 1 else (None, None)
            metric, _, region = key.partition("/")
            entry = {"mean": float(totals.sum() / counts.sum()), "low": low, "high": high, "samples": int(counts.sum())}
            summary.setdefault(group, {}).setdefault(region, {})[metric] = entry
    return summary


def _cell(metric: str, entry: Mapping[str, Any] | None) -> str:
    if entry is None:
        return "-"
    digits = 2 if metric in ("psnr", "sam") else 4
    return f"{entry['mean']:.{digits}f}" + (
        "" if entry["low"] is None else f" ({entry['low']:.{digits}f}-{entry['high']:.{digits}f})"
    )
