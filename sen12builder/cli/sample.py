"""`sen12builder sample`."""

from pathlib import Path
from typing import Annotated

import typer

from sen12builder.cli.output import say


def sample(
    sites: Annotated[int, typer.Option(help="How many.", metavar="N")] = 1000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same sites.")] = 0,
    out: Annotated[Path, typer.Option(help="The GeoJSON file to write.")] = Path("sites.geojson"),
    size: Annotated[int, typer.Option(help="A site's side in 10 m pixels.", metavar="PX")] = 512,
    balanced: Annotated[bool, typer.Option("--balanced/--equal-area", help="Over climate and land cover.")] = True,
    min_distance: Annotated[float, typer.Option(help="Between sites' centres.", metavar="KM")] = 10,
    within: Annotated[str | None, typer.Option(help="Only inside these polygons.", metavar="FILE")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out if it exists.")] = False,
) -> None:
    """Draw sites on land, offline."""
    from sen12builder.pipeline.sample import sample

    say(
        sample(
            out,
            sites,
            seed=seed,
            size=size,
            balanced=balanced,
            min_distance_km=min_distance,
            within=within,
            overwrite=overwrite,
        )
    )
