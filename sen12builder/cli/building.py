"""The commands that make datasets."""

import json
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
def sample(
    sites: Annotated[int, typer.Option(help="How many.", metavar="N")] = 1000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same sites.")] = 0,
    out: Annotated[Path, typer.Option(help="The GeoJSON file to write.")] = Path("sites.geojson"),
    size: Annotated[int, typer.Option(help="A site's side in 10 m pixels.", metavar="PX")] = 512,
    balanced: Annotated[bool, typer.Option("--balanced/--equal-area", help="Over climate and land cover.")] = True,
    min_distance: Annotated[float, typer.Option(help="Between sites' centres.", metavar="KM")] = 10,
    within: Annotated[str | None, typer.Option(help="Only inside these polygons.", metavar="FILE")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out if it exists.")] = False,
) -> None:
    """Draw sites on land, offline."""
    from sen12builder.pipeline.sample import sample

    done = sample(
        out,
        sites,
        seed=seed,
        size=size,
        balanced=balanced,
        min_distance_km=min_distance,
        within=within,
        overwrite=overwrite,
    )
    typer.echo(done)


@app.command()
def plan(
    context: typer.Context,
    regions: options.Regions = None,
    out: options.Out = None,
    catalog: options.Catalog = None,
    radar_catalog: options.RadarCatalog = None,
    sites: options.Sites = None,
    limit: options.Limit = None,
    config: options.Config = None,
    start: options.Start = None,
    end: options.End = None,
    size: options.Size = None,
    every: options.Every = None,
    masker: options.Masker = None,
    product: options.Product = None,
    radar: options.Radar = None,
    backscatter: options.Backscatter = None,
    geoid: options.Geoid = None,
    max_gap_days: options.MaxGap = None,
    min_coverage: options.MinCoverage = None,
    seed: options.Seed = None,
    scheduler: options.Scheduler = None,
    requester_pays: options.RequesterPays = None,
    as_json: options.Json = False,
) -> None:
    """Search as build would, and report dates, gaps and sizes without reading a pixel."""
    from sen12builder.pipeline.plan import survey

    found = survey(**{key: value for key, value in context.params.items() if key != "as_json"})
    typer.echo(json.dumps(vars(found), indent=2) if as_json else found)
    raise typer.Exit(int(bool(found.failed)))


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
