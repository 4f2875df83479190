"""The mean scores of each group of samples, with intervals from a bootstrap over sites."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sen12builder.bands import Array
from sen12builder.store.dataset import Dataset
from sen12builder.store.tables import STRATA
from sen12builder.torch.averaging import from_mean, terms
from sen12builder.torch.evaluation.judge import Scored
from sen12builder.torch.regions import REGIONS

RESAMPLES = 1000
INTERVAL = (0.025, 0.975)
COVER_EDGES_PERCENT = (0, 20, 40, 60, 80, 100)
GAP_EDGES_DAYS = (0, 3, 8, 15, 30, 60, np.inf)

Estimate: TypeAlias = dict[str, Any]
"""The `mean`, its interval from `low` to `high`, and the number of `samples`."""

Summary: TypeAlias = dict[str, dict[str, dict[str, Estimate]]]
"""Estimates by group, region and metric."""


def sample_groups(dataset: Dataset, scored: Scored) -> dict[str, Array]:
    """Which samples are in each group."""
    groups = {"all": np.ones(len(scored.sites), bool)}
    percent = np.minimum(100 * np.array(scored.covers), np.nextafter(100, 0))
    for least, most in itertools.pairwise(COVER_EDGES_PERCENT):
        groups[f"cloud cover {least}-{most}%"] = (least <= percent) & (percent < most)
    days = np.round(scored.day_gaps)
    for least_days, most_days in itertools.pairwise(GAP_EDGES_DAYS):
        span = f"{least_days}-{most_days - 1}" if np.isfinite(most_days) else f"from {least_days}"
        groups[f"day gap {span}"] = (least_days <= days) & (days < most_days)
    for stratum in STRATA:
        of_site = dict(zip(dataset.site_ids, dataset.index.sites[stratum].to_pylist(), strict=True))
        of_sample = np.array([of_site[site] or "" for site in scored.sites])
        for name in filter(None, np.unique(of_sample)):
            groups[f"{stratum.replace('_', ' ')} {name}"] = of_sample == name
    return {name: members for name, members in groups.items() if members.any()}


def independent_places(dataset: Dataset, sites: Sequence[str]) -> list[str]:
    """What the bootstrap draws for each sample: its site, or in a benchmark the region whose patches overlap."""
    if not dataset.recipe.benchmark:
        return list(sites)
    properties = dict(zip(dataset.site_ids, dataset.index.sites["properties"].to_pylist(), strict=True))
    return [json.loads(properties[site])["roi"] for site in sites]


class Bootstrap:
    """Samples of one place are alike, so it is whole places that are drawn. `plain` means are published ones."""

    def __init__(self, places: Sequence[str], groups: Mapping[str, Array], *, plain: bool) -> None:
        ids, self._place_of_sample = np.unique(places, return_inverse=True)
        self.place_count = len(ids)
        self._groups = groups
        self._plain = plain
        chances = np.full(len(ids), 1 / len(ids))
        drawn = np.random.default_rng(0).multinomial(len(ids), chances, RESAMPLES)
        # (resample, place): how often each is drawn. The first row takes each once, and so gives the mean itself.
        self._draws = np.vstack([np.ones(len(ids)), drawn])

    def summarise(self, scores: Mapping[str, Array], less: Mapping[str, Array] | None = None) -> Summary:
        """Sum up one value a sample, under keys such as `ssim/thick`, or the difference from those of another method.

        A difference takes the samples that both have, and the same draws for both.
        """
        summary: Summary = {}
        for (group, members), key in itertools.product(self._groups.items(), sorted(scores, key=_rank_of_region)):
            both = [scores[key]] if less is None else [scores[key], less[key]]
            scored = members & ~np.isnan(both).any(0)
            if not scored.any():
                continue
            with np.errstate(invalid="ignore", divide="ignore"):
                means, *others = (self._means(key, values, scored) for values in both)
                estimate = self._estimate(means - sum(others), scored)
            metric, _, region = key.partition("/")
            summary.setdefault(group, {}).setdefault(region, {})[metric] = estimate
        return summary

    def _means(self, key: str, values: Array, scored: Array) -> Array:
        """Under each draw. One that has no scored sample gives NaN."""
        if np.isinf(values[scored]).any():
            return np.full(len(self._draws), np.inf)
        rule = "" if self._plain else key
        averaged, weights = terms(rule, values[scored].astype(float))
        places = self._place_of_sample[scored]
        totals = np.bincount(places, averaged * weights, self.place_count)
        counts = np.bincount(places, weights, self.place_count)
        return np.asarray(from_mean(rule, (self._draws @ totals) / (self._draws @ counts)))

    def _estimate(self, means: Array, scored: Array) -> Estimate:
        """One place alone gives no interval."""
        mean, resampled = float(means[0]), means[1:]
        low = high = None
        if np.isfinite(mean) and len(np.unique(self._place_of_sample[scored])) > 1:
            low, high = np.quantile(resampled[~np.isnan(resampled)], INTERVAL).tolist()
        return {"mean": mean, "low": low, "high": high, "samples": int(scored.sum())}


def _rank_of_region(key: str) -> tuple[int, str]:
    """The classes of a layer come last."""
    _, _, region = key.partition("/")
    return (REGIONS.index(region), "") if region in REGIONS else (len(REGIONS), region)
