"""`sen12builder export`."""

from typing import Annotated, Any

import typer

from sen12builder.cli import options
from sen12builder.cli.limits import given, taking_limits
from sen12builder.cli.output import say


@taking_limits
def export(
    dataset: options.DatasetPath = "dataset",
    out: Annotated[str, typer.Option(help="A folder or an object-store URL.", metavar="PATH")] = "geotiff",
    layout: Annotated[str, typer.Option(help="series, with a STAC catalog, or triplets.")] = "series",
    site: Annotated[list[str] | None, typer.Option(help="Only this site. May be repeated.", metavar="ID")] = None,
    split: Annotated[str, typer.Option(help="train, val, test or all.")] = "all",
    patch: Annotated[int | None, typer.Option(help="A triplet's side.", show_default="256", metavar="PX")] = None,
    scheduler: options.Scheduler = None,
    **limits: Any,
) -> None:
    """Write Cloud-Optimized GeoTIFFs at full depth, with every band."""
    from sen12builder.export import export

    done = export(
        dataset, out, layout=layout, sites=site or (), split=split, patch=patch, scheduler=scheduler, **given(limits)
    )
    say(done)
