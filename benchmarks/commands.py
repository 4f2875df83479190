"""Times each command on a tiny and on a large simulated dataset.

python benchmarks/commands.py [FOLDER]

The datasets are left in FOLDER if one is given.
"""

import itertools
import sys
import tempfile
from pathlib import Path

from harness import COMMAND, Provider, measure, stock
from sen12builder.sites.mgrs import Tile
from sen12builder.sites.sampling import write_sites
from sen12builder.sites.site import Site

DATES, TILE = 16, Tile(32631, 4, 50)
# The sites along a side, and their size.
CASES = {"tiny": (1, 256), "large": (5, 512)}


def time_commands(server, folder, across, size):
    folder.mkdir()
    cells = itertools.product(range(across), repeat=2)
    write_sites([Site(TILE.cell_id(*cell), TILE.cell(*cell, size)) for cell in cells], folder / "sites.geojson")
    out = folder / "dataset"
    recipe = "--regions", folder / "sites.geojson", "--catalog", server.profile(), "--out", out, "--every", "all"
    recipe += "--start", "2023-05-01", "--end", "2023-12-31", "--masker", "scl"
    for name, arguments in {
        "plan": ("plan", *recipe),
        "build": ("build", *recipe, "--yes"),
        "mask": ("mask", out, "--masker", "ukis"),
        "info": ("info", out),
        "verify": ("verify", out),
        "report": ("report", out),
        "export series": ("export", out, "--out", folder / "series"),
        "export triplets": ("export", out, "--out", folder / "triplets", "--layout", "triplets"),
        "evaluate": ("evaluate", out, "--split", "all"),
    }.items():
        print(f"  {name:<16}{measure(*COMMAND, *arguments)}", flush=True)


with tempfile.TemporaryDirectory() as scratch, Provider(Path(scratch, "provider")) as server:
    stock(server.archive, TILE, DATES)
    server.latency, server.page = 0.05, 100
    for case, (across, size) in CASES.items():
        print(f"{case}: {across**2} sites of {size} px, {DATES} dates")
        time_commands(server, Path(*sys.argv[1:2] or [scratch], case), across, size)
