"""What `evaluate` returns."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sen12builder.errors import InputError
from sen12builder.support.settings import expanded
from sen12builder.support.wording import counted, unknown
from sen12builder.torch.evaluation.judge import Scored
from sen12builder.torch.evaluation.summary import Bootstrap, Summary
from sen12builder.torch.evaluation.tables import Rows, table

# A spreadsheet would run a cell that starts with one of these.
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Evaluation:
    """`results[method][group][region][metric]` has the `mean`, its 95% interval from `low` to `high`, and `samples`.

    The groups are `all`, and the samples of each cloud cover, day gap, climate and land cover. `settings` has the
    `task`, `limits`, `bands`, `protocol`, `mask_version` and `samples_hash` that the scores hold for.
    """

    split: str
    samples: int
    sites: int
    results: dict[str, Summary]
    settings: dict[str, Any]
    remark: str
    _scored: Scored = field(repr=False, compare=False)
    _bootstrap: Bootstrap = field(repr=False, compare=False)

    def __str__(self) -> str:
        tables = [self.table()] if len(self.results) > 1 else []
        tables += [table(method, _regions_and_groups(summary)) for method, summary in self.results.items()]
        return "\n\n".join([self.heading, *tables])

    @property
    def heading(self) -> str:
        """What was scored, in words."""
        settings = self.settings
        places = "regions of interest" if settings["benchmark"] else "sites"
        has_intervals = self._bootstrap.place_count > 1
        spread = f"95% intervals from resampling {places}" if has_intervals else f"intervals need two {places}"
        rules = f"protocol {settings['protocol']}" if settings["protocol"] else f"masks {settings['mask_version']!r}"
        lines = [
            f"Split {self.split}: {counted(self.samples, 'sample')} of {counted(self.sites, 'site')}; {spread}.",
            f"Task {settings['task']} at {settings['patch']} px, {counted(len(settings['bands']), 'band')}, {rules}, "
            f"samples {settings['samples_hash']}.",
            self.remark,
        ]
        return "\n".join(filter(None, lines))

    @functools.cached_property
    def frame(self) -> Any:
        """A DataFrame with a row for each sample and method, and a column for each key such as `psnr/thick`."""
        import pandas

        scored = self._scored
        about = {"sample": scored.names, "site": scored.sites, "cloud_cover": scored.covers, "day_gap": scored.day_gaps}
        parts = [pandas.DataFrame({"method": name, **about, **scores}) for name, scores in scored.by_method.items()]
        return pandas.concat(parts, ignore_index=True)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `frame`."""
        names = {name: f"'{name}" if name.startswith(_FORMULA_SIGNS) else name for name in self.results}
        try:
            self.frame.assign(method=self.frame["method"].map(names)).to_csv(expanded(path), index=False)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error}. Give a file in a folder that exists.") from None

    def to_json(self) -> dict[str, Any]:
        """Plain values."""
        return {name: getattr(self, name) for name in ("split", "samples", "sites", "settings", "remark", "results")}

    def difference(self, method: str, other: str) -> Summary:
        """The scores of `method` less those of `other`, like one of `results`. Each draw of sites serves both."""
        for name in (method, other):
            if name not in self.results:
                raise InputError(unknown("method", name, self.results))
        return self._bootstrap.summarise(self._scored.by_method[method], less=self._scored.by_method[other])

    def table(self, style: str = "text", *, region: str = "all", group: str = "all", against: str | None = None) -> str:
        """The methods side by side, as `text`, `markdown` or `latex`; or each one's difference from one of them."""
        summaries: Mapping[str, Summary] = self.results
        if against is not None:
            if len(self.results) < 2:
                raise InputError("A difference needs two methods. Give another `method`.")
            summaries = {name: self.difference(name, against) for name in self.results if name != against}
        by_group = next(iter(summaries.values()))
        if group not in by_group:
            raise InputError(f"No sample is in the group {group!r}. Choose from: {', '.join(by_group)}.")
        if region not in by_group[group]:
            raise InputError(f"No pixel is in the region {region!r}. Choose from: {', '.join(by_group[group])}.")
        corner = [
            "method" if against is None else f"less {against}",
            *(part for part in (region, group) if part != "all"),
        ]
        return table(", ".join(corner), {name: own[group][region] for name, own in summaries.items()}, style)


def _regions_and_groups(summary: Summary) -> Rows:
    """Each region of all samples, and then the whole images of each group."""
    rows = {}
    for region, by_metric in summary.get("all", {}).items():
        rows["  whole image" if region == "all" else f"  {region}"] = by_metric
    for group, by_region in summary.items():
        if group != "all" and "all" in by_region:
            rows[f"  {group}"] = by_region["all"]
    return rows
