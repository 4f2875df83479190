"""The geoid's height above the ellipsoid. Without it, radar pixels would lie up to 170 m off."""

import os
from pathlib import Path

import numpy as np
from pyproj import Transformer, datadir
from pyproj.exceptions import ProjError

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.support.settings import expanded

EGM2008_FILES = ("us_nga_egm08_25.tif", "egm08_25.gtx")


def find_geoid(given: str | None) -> Path:
    """The grid that the user names, or else EGM2008 from one of PROJ's folders."""
    path = expanded(given).absolute() if given else _installed_geoid()
    if path is None:
        raise InputError(
            "Raw GRD needs the EGM2008 geoid, because the DEM's heights are above it. Get it with: "
            f"pyproj sync --file {EGM2008_FILES[0]}  Or name a copy with `geoid`."
        )
    _shift(path)
    return path


def _installed_geoid() -> Path | None:
    user_folder = datadir.get_user_data_dir()  # type: ignore[attr-defined]
    folders = [user_folder, *datadir.get_data_dir().split(os.pathsep), os.environ.get("PROJ_DATA", "")]
    candidates = (Path(folder, name) for folder in folders if folder for name in EGM2008_FILES)
    return next(filter(Path.is_file, candidates), None)


def geoid_name(path: Path) -> str:
    """What a recipe calls a grid."""
    return "EGM2008" if path.name in EGM2008_FILES else path.name


def geoid_heights(path: Path, lon: Array, lat: Array) -> Array:
    """Metres above the ellipsoid. It names its grid, because pyproj would fall back to adding nothing."""
    heights: Array = _shift(path).transform(lon, lat, np.zeros_like(lon))[2]
    if not np.isfinite(heights).all():
        raise InputError(f"The geoid grid {path} does not cover this site. Give a global one with `geoid`.")
    return heights


def _shift(path: Path) -> Transformer:
    quoted = str(path).replace('"', '""')
    try:
        # To PROJ, a comma would part two grids.
        if path.is_file() and "," not in quoted:
            return Transformer.from_pipeline(f'+proj=vgridshift +grids="{quoted}" +multiplier=1')
    except ProjError:
        pass
    raise InputError(f"{path} is not a geoid grid that PROJ can read here. Give `geoid` one, in a path without commas.")
