"""`sen12builder demo`."""

from pathlib import Path
from typing import Annotated

import typer

from sen12builder.cli.output import say


def demo(out: Annotated[Path, typer.Option(help="A new folder for it.")] = Path("demo")) -> None:
    """Build a small dataset from a simulated catalog, with no network."""
    from sen12builder.demo import run_demo

    say(run_demo(out))
