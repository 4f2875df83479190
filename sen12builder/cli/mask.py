"""`sen12builder mask`."""

from typing import Annotated

import typer

from sen12builder.cli import options
from sen12builder.cli.output import say


def mask(
    dataset: options.DatasetPath = "dataset",
    masker: Annotated[str | None, typer.Option(help="By default the dataset's own, in today's version.")] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Compute a dataset's masks again from its stored pixels, with no download."""
    from sen12builder.pipeline.mask import remask

    say(remask(dataset, masker, scheduler=scheduler))
