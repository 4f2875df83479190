"""`sen12builder add`."""

from typing import Annotated

import typer
from typer import Option

from sen12builder.cli import options
from sen12builder.cli.limits import given
from sen12builder.cli.output import finish, say


def add(
    context: typer.Context,
    layer: Annotated[str, Option(help="dem, land-cover, view-angles, or a name for your own.", metavar="NAME")],
    dataset: options.DatasetPath = "dataset",
    source: Annotated[
        str | None, Option("--from", help="A raster, local or at a URL, or a file of shapes.", metavar="FILE")
    ] = None,
    column: Annotated[
        str | None, Option(help="The shapes' classes or numbers.", show_default="1 for all", metavar="NAME")
    ] = None,
    source_layer: Annotated[
        str | None, Option("--from-layer", help="Take one layer of that file.", show_default="all", metavar="NAME")
    ] = None,
    background: Annotated[
        str | None, Option(help="The class of ground under no shape.", show_default="no data", metavar="VALUE")
    ] = None,
    resampling: Annotated[
        str | None, Option(help="nearest or bilinear.", show_default="nearest for whole numbers", metavar="WORD")
    ] = None,
    credit: Annotated[str | None, Option(help="Whose file it is, for the dataset's card.", metavar="TEXT")] = None,
    replace: Annotated[bool, Option("--replace", help="Make a layer of this name anew from another source.")] = False,
    catalog: options.Catalog = None,
    requester_pays: options.RequesterPays = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Store heights, land cover, view angles or your own labels beside the series."""
    from sen12builder.pipeline.add import add

    added = add(**given(context.params))
    say(added)
    finish(ok=added.ok)
