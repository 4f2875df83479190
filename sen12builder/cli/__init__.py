"""The command line. It holds no logic, and imports the rest only when a command runs."""

import atexit
import gc
import io
import os
import signal
import sys

import typer

from sen12builder.cli import building, catalogs, using
from sen12builder.errors import InputError, Sen12Error
from sen12builder.support.version import __version__

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="Build paired Sentinel-1 / Sentinel-2 time series for cloud removal, and train from them.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks would show local variables, and so tokens.
    pretty_exceptions_enable=False,
)
for commands in (building.app, using.app):
    app.add_typer(commands)
app.add_typer(catalogs.app, name="catalogs")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"sen12builder {__version__}")
        raise typer.Exit


@app.callback()
def _top(version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version.")) -> None:
    pass


def main() -> None:
    """Run a command, and turn an expected error into one message and an exit status."""
    # Frames already run side by side; idle BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries make a million objects that never die, and Python would go through them again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="sen12builder")
    except Sen12Error as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except SystemExit as ending:
        if ending.code != INTERRUPTED:
            raise
        typer.echo("Stopped. What was finished is kept: run the same command to resume.", err=True)
        # Threads that are in the middle of a frame would hold up a normal exit.
        os._exit(INTERRUPTED)
