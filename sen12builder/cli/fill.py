"""`sen12builder fill`."""

from typing import Annotated

import typer
from typer import Option

from sen12builder.cli import options
from sen12builder.cli.limits import given
from sen12builder.cli.output import say


def fill(
    context: typer.Context,
    dataset: options.DatasetPath = "dataset",
    out: Annotated[str, Option(help="A folder or an object-store URL.", metavar="PATH")] = "cloud-free",
    date: Annotated[list[str] | None, Option(help="A day. May be repeated.", metavar="YYYY-MM-DD")] = None,
    every: Annotated[str | None, Option(help="Or a day every so many, such as 10d.", metavar="STEP")] = None,
    start: Annotated[str | None, Option(help="The first step.", show_default="the first date", metavar="DAY")] = None,
    end: Annotated[str | None, Option(help="No step after this.", show_default="the last date", metavar="DAY")] = None,
    method: Annotated[
        str, Option(help="auto, interpolation, mosaic, median, closest-fit, sparse or ihs-wavelet.", metavar="NAME")
    ] = "auto",
    period_days: Annotated[
        float | None, Option(help="The period that mosaic and median take.", show_default="90", metavar="DAYS")
    ] = None,
    sites: Annotated[
        list[str] | None, Option("--site", help="Only the area with this site. May be repeated.", metavar="ID")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(help="Leave out a site, a day or SITE/DAY. May be repeated.", metavar="WHAT")
    ] = None,
    bands: Annotated[list[str] | None, Option(help="Such as B04,B03,B02.", show_default="all")] = None,
    crs: Annotated[str | None, Option(help="Such as EPSG:3035.", show_default="the area's own UTM zone")] = None,
    pixel_metres: Annotated[float | None, Option(help="A pixel's side.", show_default="10", metavar="METRES")] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Write a cloud-free image of each connected area, on any days."""
    from sen12builder.fill.command import fill

    say(fill(**given(context.params)))
