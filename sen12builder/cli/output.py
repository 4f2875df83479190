"""What a command prints, and how it ends."""

import json
from typing import Any, NoReturn

import typer

from sen12builder.support.wording import as_shown

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130


def say(result: object, *, err: bool = False) -> None:
    """Print a result or a message, with the settings that it names as flags."""
    typer.echo(as_shown(str(result)), err=err)


def say_json(values: Any) -> None:
    """Print a result for scripts."""
    typer.echo(json.dumps(values, indent=2))


def finish(*, ok: bool) -> NoReturn:
    """End a command that ran through, whether or not all was well."""
    raise typer.Exit(0 if ok else FAILED)
