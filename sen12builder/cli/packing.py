"""`sen12builder pack` and `unpack`."""

from typing import Annotated

from typer import Argument, Option

from sen12builder.cli import options
from sen12builder.cli.output import say

_Out = Annotated[str, Option(help="A folder or an object-store URL.", metavar="PATH")]


def pack(dataset: options.DatasetPath = "dataset", out: _Out = "packed") -> None:
    """Put a dataset's sites into a few archives, for a hub that limits the number of files."""
    from sen12builder.publishing.packing import pack

    say(pack(dataset, out))


def unpack(
    packed: Annotated[str, Argument(help="A packed dataset, or part of one.", show_default=False)],
    out: _Out = "dataset",
) -> None:
    """Make a dataset of the archives that pack wrote."""
    from sen12builder.publishing.packing import unpack

    say(unpack(packed, out))
