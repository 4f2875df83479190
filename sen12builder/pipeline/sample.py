"""`sample`: draws sites on land, and saves them as a regions file."""

import shlex
from pathlib import Path
from typing import Any

from sen12builder.errors import InputError
from sen12builder.sites.regions import RegionsLike, read_regions
from sen12builder.sites.sampling import sample_sites, write_sites
from sen12builder.support.progress import Progress
from sen12builder.support.wording import counted


def sample(
    out: Path,
    sites: int,
    *,
    seed: int = 0,
    size: int = 512,
    balanced: bool = True,
    min_distance_km: float = 10,
    within: RegionsLike | None = None,
    overwrite: bool = False,
) -> str:
    """Draw this many `sites`, save them as GeoJSON, and return a line that says so.

    `within` gives regions whose polygons the sites are drawn in. `sample_sites` explains the other settings.
    """
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Give another `out`, or `overwrite=True`.")
    if out.suffix.lower() not in (".geojson", ".json"):
        raise InputError(f"Sites are saved as GeoJSON, so end `out` in .geojson, not {out.name!r}.")
    polygons = None if within is None else _polygons(within)
    drawn = sample_sites(
        sites, seed=seed, size=size, balanced=balanced, min_distance_km=min_distance_km, within=polygons
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_sites(drawn, out)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Give another `out`.") from None
    return f"Wrote {counted(sites, 'site')}. Next: sen12builder plan --regions {shlex.quote(str(out))}"


def _polygons(regions: RegionsLike) -> list[Any]:
    shapes = [feature.shape for feature in read_regions(regions, note=Progress().note)]
    polygons = [shape for shape in shapes if shape is not None and shape.area]
    if not polygons:
        raise InputError(f"{regions} holds no polygon to sample within. Give one that does.")
    return polygons
