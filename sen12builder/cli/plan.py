"""`sen12builder plan`."""

import typer

from sen12builder.cli import options
from sen12builder.cli.output import finish, say, say_json


def plan(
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
    requester_pays: options.RequesterPays = None,
    as_json: options.Json = False,
) -> None:
    """Search as build would, and report dates, gaps and sizes without reading a pixel."""
    from sen12builder.pipeline.plan import survey

    settings = {key: value for key, value in context.params.items() if key != "as_json"}
    found = survey(**settings)
    if as_json:
        say_json(vars(found))
    else:
        say(found)
    finish(ok=not found.failed)
