"""Adds a month to a simulated site of ten years, beside building all of it anew.

python benchmarks/growing.py [SIZE] [DAYS_APART]   the site's side in pixels, and the days between its dates
"""

import sys
import tempfile
from datetime import timedelta
from pathlib import Path

from harness import COMMAND, START, Provider, measure, stock
from sen12builder.sites.mgrs import Tile
from sen12builder.sites.sampling import write_sites
from sen12builder.sites.site import Site

DAYS, MONTH = 3683, timedelta(days=31)


def main(folder, size=512, days_apart=12):
    tile = Tile(32631, 4, 50)
    write_sites([Site("long", tile.cell(0, 0, size))], folder / "sites.geojson")
    first = START.replace(year=2016)
    last = (first + timedelta(days=DAYS)).date()
    with Provider(folder / "provider") as server:
        stock(server.archive, tile, DAYS // days_apart + 1, max(size + 6 - size % 6, 768), days_apart, start=first)

        def build(label, out, end):
            server.reset()
            server.page = 1000
            options = "--regions", folder / "sites.geojson", "--catalog", server.profile(), "--out", folder / out
            usage = measure(*COMMAND, "build", *options, "--start", first.date(), "--end", end, "--every", "all")
            fetched = f"{len(server.fetched_items()):4} scenes {server.counts['bytes'] / 1e6:7.1f} MB"
            print(f"{label:14}{usage} {fetched}", flush=True)
            return usage

        build("ten years", "grown", last - MONTH)
        month = build("a month more", "grown", last)
        anew = build("all anew", "fresh", last)
    print(f"The month costs {month.cpu_s / anew.cpu_s:.0%} of the CPU time.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
