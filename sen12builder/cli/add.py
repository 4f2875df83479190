"""`sen12builder add`."""

from typing import Annotated

import typer
from typer import Option

from sen12builder.cli import options
from sen12builder.cli.limits import given
from sen12builder.cli.output import finish, say
from sen12builder.errors import InputError


def add(
    context: typer.Context,
    layer: Annotated[list[str], Option(help="dem, land-cover, view-angles, or a name for your own.", metavar="NAME")],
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
    from sen12builder.support.settings import listed

    names = listed(layer) if source is None else layer
    if source is not None and len(names) > 1:
        raise InputError("A file makes one layer. Give `layer` once, or leave out `source`.")
    settings = given(context.params)
    all_ok = True
    for name in names or layer:
        settings["layer"] = name
        added = add(**settings)
        say(added)
        all_ok &= added.ok
    finish(ok=all_ok)
