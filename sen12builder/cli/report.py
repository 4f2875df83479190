"""`sen12builder report`."""

from typing import Annotated

import typer

from sen12builder.cli import options
from sen12builder.cli.output import say


def report(
    dataset: options.DatasetPath = "dataset",
    out: Annotated[str | None, typer.Option(help="A folder for it.", show_default="DATASET/report")] = None,
    timelines: Annotated[
        int | None, typer.Option(help="Draw so many of the most suspect sites.", show_default="up to 100", metavar="N")
    ] = None,
    site: Annotated[list[str] | None, typer.Option(help="Also draw this site. May be repeated.", metavar="ID")] = None,
) -> None:
    """Write HTML pages that show a dataset, and open from disk."""
    from sen12builder.report import report

    say(f"Open {report(dataset, out, timelines=timelines, sites=site or ())}")
