"""Lists the commands, and turns an expected error into one message and an exit status."""

import atexit
import functools
import gc
import io
import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sen12builder.cli import (
    add,
    build,
    catalogs,
    demo,
    evaluate,
    export,
    fill,
    importing,
    info,
    mask,
    packing,
    plan,
    remove,
    report,
    sample,
    verify,
)
from sen12builder.cli.output import BAD_INPUT, FAILED, INTERRUPTED, say
from sen12builder.cli.rewording import as_typed
from sen12builder.errors import DatasetWarning, InputError, Sen12Error
from sen12builder.support.version import __version__
from sen12builder.support.wording import reworded_by

COMMANDS = (
    demo.demo,
    sample.sample,
    plan.plan,
    build.build,
    add.add,
    mask.mask,
    remove.remove,
    verify.verify,
    info.info,
    report.report,
    export.export,
    packing.pack,
    packing.unpack,
    fill.fill,
    evaluate.evaluate,
)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        with reworded_by(functools.partial(as_typed, flags=_flags(self))), warnings.catch_warnings():
            _show_dataset_warnings_plainly()
            try:
                return super().invoke(ctx)
            except Sen12Error as error:
                say(f"Error: {error}", err=True)
                raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None


def _show_dataset_warnings_plainly() -> None:
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, DatasetWarning):
            say(f"Warning: {message}", err=True)
        else:
            show_other(message, category, *where, **more)

    warnings.simplefilter("default", DatasetWarning)
    warnings.showwarning = show


def _flags(command: Any) -> set[str]:
    """Those of a command, and of all below it."""
    own = {flag for parameter in command.params for flag in parameter.opts}
    return own.union(*map(_flags, getattr(command, "commands", {}).values()))


app = typer.Typer(
    cls=_Commands,
    help="Build paired Sentinel-1 / Sentinel-2 time series for cloud removal, and train from them.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks would show local variables, and so tokens.
    pretty_exceptions_enable=False,
)
for command in COMMANDS:
    app.command()(command)
app.command("import")(importing.import_dataset)
app.add_typer(catalogs.app, name="catalogs")


def _show_version(asked: bool) -> None:
    if asked:
        say(f"sen12builder {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run a command in a process of its own."""
    # Frames already run side by side; idle BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries make a million objects that never die, and Python would go through them again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # rasterio hides this warning about its own arrays, in a way that fails now and then among threads.
    warnings.filterwarnings("ignore", "Dataset has no geotransform")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="sen12builder")
    except SystemExit as ending:
        if ending.code != INTERRUPTED:
            raise
        say("Stopped. What was finished is kept: run the same command to resume.", err=True)
        # Threads that are in the middle of a frame would hold up a normal exit.
        os._exit(INTERRUPTED)
