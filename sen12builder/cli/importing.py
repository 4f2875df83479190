"""`sen12builder import`."""

from typing import Annotated

from typer import Argument, Option

from sen12builder.cli import options
from sen12builder.cli.output import finish, say


def import_dataset(
    benchmark: Annotated[str, Argument(help="sen12ms-cr-ts, sen12ms-cr or allclear.", show_default=False)],
    copy: Annotated[str, Argument(help="The folder that its archives were unpacked into.", show_default=False)],
    out: Annotated[str, Option(help="A folder or an object-store URL.", metavar="PATH")] = "dataset",
    masker: Annotated[str | None, Option(help="ukis, s2cloudless or omnicloudmask.", show_default="ukis")] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Turn a local copy of a published benchmark into a dataset, or take in more of it."""
    from sen12builder.pipeline.importing import import_dataset

    summary = import_dataset(benchmark, copy, out, masker=masker, scheduler=scheduler)
    say(summary)
    finish(ok=summary.ok)
