"""The commands that look at providers."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from sen12builder.cli import options

app = typer.Typer(help="List what each provider offers and needs, or check one.")


@app.callback(invoke_without_command=True)
def catalogs(context: typer.Context) -> None:
    """List the bundled profiles."""
    if context.invoked_subcommand is None:
        from sen12builder.catalog.products import describe_catalogs

        typer.echo(describe_catalogs())


@app.command()
def check(
    name: Annotated[str, typer.Argument(help="A profile's name or TOML file.")],
    at: Annotated[tuple[float, float], typer.Option(help="Where to search.", metavar="LON LAT")] = (1.8, 48.3),
    start: Annotated[datetime, typer.Option(formats=["%Y-%m-%d"], help="The first of 14 days.")] = datetime(2023, 6, 1),
    requester_pays: options.RequesterPays = None,
) -> None:
    """Do one small search and read for each product, and say what is wrong."""
    from sen12builder.pipeline.catalogs import check_catalog

    failed = False
    for works, text in check_catalog(name, at, start.replace(tzinfo=UTC), requester_pays=bool(requester_pays)):
        typer.echo(f"{'ok  ' if works else 'FAIL'} {text}")
        failed |= not works
    raise typer.Exit(int(failed))
