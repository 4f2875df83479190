"""`sen12builder verify`."""

from typing import Annotated

import typer

from sen12builder.cli import options
from sen12builder.cli.output import finish, say


def verify(
    dataset: options.DatasetPath = "dataset",
    repair: Annotated[
        bool, typer.Option("--repair", help="Set damaged sites aside, for the next build to restore.")
    ] = False,
) -> None:
    """Check every checksum of a dataset, and its indexes."""
    from sen12builder.pipeline.verify import verify

    verdict = verify(dataset, repair=repair)
    say(verdict)
    finish(ok=not verdict.damaged)
