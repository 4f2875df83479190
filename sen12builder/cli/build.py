"""`sen12builder build`."""

import sys
from typing import Any

import typer

from sen12builder.cli import options
from sen12builder.cli.output import finish, say
from sen12builder.errors import InputError


def build(
    context: typer.Context,
    regions: options.Regions = None,
    regions_layer: options.RegionsLayer = None,
    out: options.Out = None,
    catalog: options.Catalog = None,
    radar_catalog: options.RadarCatalog = None,
    l1c_catalog: options.L1cCatalog = None,
    layers: options.Layers = None,
    sites: options.Sites = None,
    limit: options.Limit = None,
    exclude: options.Exclude = None,
    config: options.Config = None,
    frozen: options.Frozen = None,
    refresh: options.Refresh = None,
    splits_like: options.SplitsLike = None,
    start: options.Start = None,
    end: options.End = None,
    size: options.Size = None,
    every: options.Every = None,
    masker: options.Masker = None,
    product: options.Product = None,
    bands: options.Bands = None,
    radar: options.Radar = None,
    backscatter: options.Backscatter = None,
    geoid: options.Geoid = None,
    max_gap_days: options.MaxGap = None,
    min_coverage: options.MinCoverage = None,
    seed: options.Seed = None,
    scheduler: options.Scheduler = None,
    shard: options.Shard = None,
    format: options.Format = None,
    requester_pays: options.RequesterPays = None,
    yes: options.Yes = None,
) -> None:
    """Build a dataset, or finish, heal or extend one."""
    from sen12builder.pipeline.build import build

    summary = build(**context.params, confirm=_confirm)
    say(summary)
    finish(ok=summary.ok)


def _confirm(_: Any) -> None:
    advice = "Give --yes to go ahead, or --limit N for a trial."
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError(f"That is a large download, and there is no terminal to ask on. {advice}")
    if not typer.confirm("That is a large download; --limit N would make a trial. Go ahead?", err=True):
        raise InputError(f"Nothing was built. {advice}")
