"""The commands that work on a built dataset."""

import json
from typing import Annotated

import typer

from sen12builder.cli import options

app = typer.Typer()


@app.command()
def mask(
    dataset: options.DatasetPath = "dataset",
    masker: Annotated[
        str | None, typer.Option(help="By default the dataset's own, in today's version.")
    ] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Compute a dataset's masks again from its stored pixels, with no download."""
    from sen12builder.pipeline.remask import remask

    typer.echo(remask(dataset, masker, scheduler=scheduler))


@app.command()
def verify(
    dataset: options.DatasetPath = "dataset",
    repair: Annotated[
        bool, typer.Option("--repair", help="Remove damaged sites, for the next build to make anew.")
    ] = False,
) -> None:
    """Check every checksum of a dataset, and its indexes."""
    from sen12builder.store.verify import verify

    verdict = verify(dataset, repair=repair)
    typer.echo(verdict)
    raise typer.Exit(int(bool(verdict.damaged)))


@app.command()
def info(dataset: options.DatasetPath = "dataset", as_json: options.Json = False) -> None:
    """Show what a dataset holds."""
    from sen12builder.store.dataset import Dataset
    from sen12builder.store.summary import describe, summarise

    figures = summarise(Dataset(dataset))
    typer.echo(json.dumps(figures, indent=2) if as_json else describe(figures))
