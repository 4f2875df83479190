"""What `evaluate` returns, and the tables that it prints as."""

from collections.abc import Sequence
from dataclasses import dataclass

from sen12builder.support.wording import counted
from sen12builder.torch.evaluation.summary import Estimate, Summary

_IN_DB_OR_DEGREES = ("psnr", "sam")


@dataclass(frozen=True)
class Evaluation:
    """`results[method][group][region][metric]` has the `mean`, its 95% interval from `low` to `high`, and `samples`.

    The groups are `all`, and the samples of each cloud cover, climate and land cover.
    """

    split: str
    samples: int
    sites: int
    results: dict[str, Summary]

    def __str__(self) -> str:
        spread = "95% intervals from resampling sites" if self.sites > 1 else "intervals need two sites"
        heading = f"Split {self.split}: {counted(self.samples, 'sample')} of {counted(self.sites, 'site')}; {spread}."
        tables = [_table(method, summary) for method, summary in self.results.items()]
        return "\n\n".join([heading, *tables])


def _table(method: str, summary: Summary) -> str:
    rows = _rows(summary)
    metrics = list(dict.fromkeys(metric for by_metric in rows.values() for metric in by_metric))
    table = [[method, "samples", *(metric.upper() for metric in metrics)]]
    for label, by_metric in rows.items():
        samples = max(estimate["samples"] for estimate in by_metric.values())
        cells = [_cell(metric, by_metric.get(metric)) for metric in metrics]
        table.append([f"  {label}", f"{samples:,}", *cells])
    return _aligned(table)


def _rows(summary: Summary) -> dict[str, dict[str, Estimate]]:
    """Each region of all samples, and then the whole images of each group."""
    rows = {}
    for region, by_metric in summary["all"].items():
        label = "whole image" if region == "all" else region
        rows[label] = by_metric
    for group, by_region in summary.items():
        if group != "all" and "all" in by_region:
            rows[group] = by_region["all"]
    return rows


def _cell(metric: str, estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    digits = 2 if metric in _IN_DB_OR_DEGREES else 4
    mean = f"{estimate['mean']:.{digits}f}"
    if estimate["low"] is None:
        return mean
    return f"{mean} ({estimate['low']:.{digits}f}-{estimate['high']:.{digits}f})"


def _aligned(table: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)
