"""`sen12builder catalogs` and `sen12builder catalogs check`."""

from typing import Annotated

import typer

from sen12builder.cli import options
from sen12builder.cli.output import finish, say

app = typer.Typer(help="List what each provider offers and needs, or check one.")


@app.callback(invoke_without_command=True)
def catalogs(context: typer.Context) -> None:
    """List the bundled profiles."""
    if context.invoked_subcommand is None:
        from sen12builder.pipeline.catalogs import describe_catalogs

        say(describe_catalogs())


@app.command()
def check(
    name: Annotated[str, typer.Argument(help="A profile's name or TOML file.")],
    at: Annotated[tuple[float, float], typer.Option(help="Where to search.", metavar="LON LAT")] = (1.8, 48.3),
    start: Annotated[str, typer.Option(help="The first of 14 days.", metavar="DAY")] = "2023-06-01",
    requester_pays: options.RequesterPays = None,
) -> None:
    """Do one small search and read for each product, and say what is wrong."""
    from sen12builder.pipeline.catalogs import check_catalog

    all_work = True
    for result in check_catalog(name, at, start, requester_pays=bool(requester_pays)):
        say(result)
        all_work &= result.works
    finish(ok=all_work)
