"""The options that several commands share. None stands for "not given", so that a config file can speak."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_WHAT = "What to build"
_DATA = "The recipe"
_HOW = "How to run"


def _option(panel: str, text: str, default: str | None = None, metavar: str | None = None) -> Any:
    return Option(help=text, show_default=default or False, metavar=metavar, rich_help_panel=panel)


DatasetPath = Annotated[str, Argument(help="A dataset's folder or URL.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]

Regions = Annotated[
    str | None, _option(_WHAT, "A vector file or a table, or 'world'.", "the dataset's own sites", "FILE")
]
RegionsLayer = Annotated[str | None, _option(_WHAT, "Take one layer or sheet of that file.", "all", "NAME")]
Exclude = Annotated[
    list[str] | None, _option(_WHAT, "Keep away from a dataset or a regions file. May be repeated.", metavar="PATH")
]
Out = Annotated[str | None, _option(_WHAT, "A folder or an object-store URL.", "dataset", "PATH")]
Sites = Annotated[int | None, _option(_WHAT, "Draw this many sites from the regions.", metavar="N")]
Limit = Annotated[int | None, _option(_WHAT, "Take only the first sites, for a trial.", metavar="N")]
Config = Annotated[Path | None, _option(_WHAT, "A TOML file with any of these settings.", metavar="FILE")]
Frozen = Annotated[str | None, _option(_WHAT, "Make this dataset again, without searching.", metavar="DATASET")]
Refresh = Annotated[
    bool | None, Option("--refresh", help="Search the whole period again, and add what is new.", rich_help_panel=_WHAT)
]
SplitsLike = Annotated[str | None, _option(_WHAT, "Give every place the split that it has there.", metavar="DATASET")]
Catalog = Annotated[str | None, _option(_WHAT, "A profile's name or TOML file.", "planetary-computer", "NAME")]
RadarCatalog = Annotated[str | None, _option(_WHAT, "Take radar from another profile.", metavar="NAME")]
L1cCatalog = Annotated[str | None, _option(_WHAT, "Take L1C from another profile.", metavar="NAME")]
Layers = Annotated[list[str] | None, _option(_WHAT, "Also store dem, land-cover or view-angles.", metavar="NAMES")]

Start = Annotated[str | None, _option(_DATA, "The first day, month or year.", "start of last year", "YYYY-MM-DD")]
End = Annotated[str | None, _option(_DATA, "The last day, month or year.", "end of last year", "YYYY-MM-DD")]
Size = Annotated[int | None, _option(_DATA, "A site's side in 10 m pixels.", "512", "PX")]
Every = Annotated[str | None, _option(_DATA, "One time step a window, or 'all'.", "12d", "DAYS")]
Masker = Annotated[str | None, _option(_DATA, "ukis, scl, s2cloudless or omnicloudmask.", "ukis", "NAME")]
Product = Annotated[str | None, _option(_DATA, "The optical level: l2a or l1c.", "l2a", "LEVEL")]
Bands = Annotated[list[str] | None, _option(_DATA, "Store these, and what the masker needs.", "all", "B02,B03")]
Radar = Annotated[str | None, _option(_DATA, "Ready-made rtc, or raw grd.", "rtc where offered", "KIND")]
Backscatter = Annotated[str | None, _option(_DATA, "gamma0, or sigma0 from raw GRD.", "gamma0", "KIND")]
Geoid = Annotated[str | None, _option(_DATA, "The geoid grid, for raw GRD.", "EGM2008 from PROJ", "FILE")]
MaxGap = Annotated[float | None, _option(_DATA, "From an optical date to its radar.", "3", "DAYS")]
MinCoverage = Annotated[float | None, _option(_DATA, "The share of a site that a frame covers.", "0.9", "SHARE")]
Seed = Annotated[int | None, _option(_DATA, "For splits and for --sites.", "0", "N")]

Scheduler = Annotated[str | None, _option(_HOW, "A Dask scheduler's address or file.", "this machine", "ADDRESS")]
Shard = Annotated[str | None, _option(_HOW, "Build part I of N, in a job array.", metavar="I/N")]
Format = Annotated[str | None, _option(_HOW, "geotiff also exports each finished site.", "zarr", "FORMAT")]
RequesterPays = Annotated[
    bool | None, Option("--requester-pays", help="Accept AWS charges for such buckets.", rich_help_panel=_HOW)
]
Yes = Annotated[bool | None, Option("--yes", "-y", help="Do not ask before a large download.", rich_help_panel=_HOW)]
