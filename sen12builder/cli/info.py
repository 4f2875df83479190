"""`sen12builder info`."""

from sen12builder.cli import options
from sen12builder.cli.output import say, say_json


def info(dataset: options.DatasetPath = "dataset", as_json: options.Json = False) -> None:
    """Show what a dataset holds."""
    from sen12builder.store.dataset import Dataset
    from sen12builder.store.summary import describe, summarise

    figures = summarise(Dataset(dataset))
    if as_json:
        say_json(figures)
    else:
        say(describe(figures))
