"""The commands that work on a built dataset."""

import json

import typer

from sen12builder.cli import options

app = typer.Typer()


@app.command()
def info(dataset: options.DatasetPath = "dataset", as_json: options.Json = False) -> None:
    """Show what a dataset holds."""
    from sen12builder.store.dataset import Dataset
    from sen12builder.store.summary import describe, summarise

    figures = summarise(Dataset(dataset))
    typer.echo(json.dumps(figures, indent=2) if as_json else describe(figures))
