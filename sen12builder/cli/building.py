"""The commands that make datasets."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sen12builder.cli import options
from sen12builder.errors import InputError

app = typer.Typer()


@app.command()
def demo(out: Annotated[Path, typer.Option(help="A new folder for it.")] = Path("demo")) -> None:
    """Build a small dataset from a simulated catalog, with no network."""
    from sen12builder.demo import run_demo

    typer.echo(run_demo(out))


@app.command()
def build(
    context: typer.Context,
    regions: options.Regions = None,
    out: options.Out = None,
    catalog: options.Catalog = None,
    radar_catalog: options.RadarCatalog = None,
    sites: options.Sites = None,
    limit: options.Limit = None,
    config: options.Config = None,
    frozen: options.Frozen = None,
    start: options.Start = None,
    end: options.End = None,
    size: options.Size = None,
    every: options.Every = None,
    masker: options.Masker = None,
    product: options.Product = None,
    radar: options.Radar = None,
    backscatter: options.Backscatter = None,
    max_gap_days: options.MaxGap = None,
    min_coverage: options.MinCoverage = None,
    seed: options.Seed = None,
    scheduler: options.Scheduler = None,
    shard: options.Shard = None,
    format: options.Format = None,
    requester_pays: options.RequesterPays = None,
    yes: options.Yes = None,
) -> None:
    """Build a dataset, or finish or extend one."""
    from sen12builder.pipeline.build import build

    summary = build(**context.params, confirm=_confirm)
    typer.echo(summary)
    raise typer.Exit(int(not summary.ok))


def _confirm(_: Any) -> None:
    advice = "Give --yes to go ahead, or --limit N for a trial."
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError(f"That is a large download, and there is no terminal to ask on. {advice}")
    if not typer.confirm("That is a large download; --limit N would make a trial. Go ahead?", err=True):
        raise InputError(f"Nothing was built. {advice}")
