"""The mean scores of each group of samples, with intervals from a bootstrap over sites."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sen12builder.bands import Array
from sen12builder.store.dataset import Dataset
from sen12builder.store.tables import STRATA
from sen12builder.torch.regions import REGIONS

RESAMPLES = 1000
INTERVAL = (0.025, 0.975)
COVER_STEPS = 5

Estimate: TypeAlias = dict[str, Any]
"""The `mean`, its interval from `low` to `high`, and the number of `samples`."""

Summary: TypeAlias = dict[str, dict[str, dict[str, Estimate]]]
"""One method's estimates by group, region and metric."""


def sample_groups(dataset: Dataset, sites: Sequence[str], covers: Sequence[float]) -> dict[str, Array]:
    """Which samples are in each group, given the site and the cloud cover of each."""
    groups = {"all": np.ones(len(sites), bool)}
    steps = np.minimum(np.array(covers) * COVER_STEPS, COVER_STEPS - 1).astype(int)
    for step in np.unique(steps):
        least_percent = 100 * step // COVER_STEPS
        most_percent = 100 * (step + 1) // COVER_STEPS
        groups[f"cloud cover {least_percent}-{most_percent}%"] = steps == step
    for stratum in STRATA:
        label = stratum.replace("_", " ")
        of_site = dict(zip(dataset.site_ids, dataset.index.sites[stratum].to_pylist(), strict=True))
        of_sample = np.array([of_site[site] or "" for site in sites])
        for name in np.unique(of_sample):
            if name:
                groups[f"{label} {name}"] = of_sample == name
    return groups


def summarise(scores: Mapping[str, Array], sites: Sequence[str], groups: Mapping[str, Array]) -> Summary:
    """Sum up one value a sample, under keys such as `ssim/thick`. What no sample has is left out."""
    bootstrap = _Bootstrap(sites)
    keys = sorted(scores, key=_rank_of_region)
    summary: Summary = {}
    for group, members in groups.items():
        for key in keys:
            scored = members & ~np.isnan(scores[key])
            if not scored.any():
                continue
            metric, _, region = key.partition("/")
            by_metric = summary.setdefault(group, {}).setdefault(region, {})
            by_metric[metric] = bootstrap.estimate(scores[key], scored)
    return summary


def _rank_of_region(key: str) -> tuple[int, str]:
    """The classes of a layer come last."""
    _, _, region = key.partition("/")
    return (REGIONS.index(region), "") if region in REGIONS else (len(REGIONS), region)


class _Bootstrap:
    """Samples of one site are alike, so it is whole sites that are drawn."""

    def __init__(self, sites: Sequence[str]) -> None:
        ids, self._site_of_sample = np.unique(sites, return_inverse=True)
        self._site_count = len(ids)
        chances = np.full(len(ids), 1 / len(ids))
        # (resample, site): how often each is drawn.
        self._draws = np.random.default_rng(0).multinomial(len(ids), chances, RESAMPLES).astype(float)

    def estimate(self, values: Array, scored: Array) -> Estimate:
        """Of the samples that are `scored`. One site alone gives no interval."""
        sites = self._site_of_sample[scored]
        totals = np.bincount(sites, weights=values[scored], minlength=self._site_count)
        counts = np.bincount(sites, minlength=self._site_count)
        low = high = None
        if np.count_nonzero(counts) > 1:
            low, high = self._interval(totals, counts)
        return {"mean": float(totals.sum() / counts.sum()), "low": low, "high": high, "samples": int(counts.sum())}

    def _interval(self, totals: Array, counts: Array) -> tuple[float, float]:
        drawn_totals = self._draws @ totals
        drawn_counts = self._draws @ counts
        has_samples = drawn_counts > 0
        means = drawn_totals[has_samples] / drawn_counts[has_samples]
        low, high = np.quantile(means, INTERVAL).tolist()
        return low, high
