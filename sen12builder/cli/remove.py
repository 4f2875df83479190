"""`sen12builder remove`."""

from typing import Annotated

import typer

from sen12builder.cli import options
from sen12builder.cli.output import say


def remove(
    dataset: options.DatasetPath,
    sites: Annotated[list[str], typer.Argument(help="Ids or names.", metavar="SITE...", show_default=False)],
) -> None:
    """Delete sites from a dataset, with all that has been added to them."""
    from sen12builder.pipeline.remove import remove

    say(remove(dataset, sites))
