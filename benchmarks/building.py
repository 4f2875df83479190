"""Times `sen12builder build --masker scl` beside a tuned odc-stac script, on simulated scenes.

python benchmarks/building.py [WORD ...]

Each case runs on loopback and on a link capped at 400 Mbit/s, both with 50 ms of latency. Words choose cases.
"""

import itertools
import shutil
import sys
import tempfile
from pathlib import Path

from harness import COMMAND, Provider, measure, stock
from sen12builder.catalog.profile import Collection
from sen12builder.sites.mgrs import Tile
from sen12builder.sites.sampling import write_sites
from sen12builder.sites.site import Site

DATES = 16
TILES = [Tile(32631 + zone, 4, 50) for zone in range(4)]
LAYOUTS = {"512 px tiles of 15 bits": (512, {"nbits": 15}), "1024 px tiles": (1024, {"predictor": 2})}
# A layout's number, the places, the sites along a side of each, and their size.
CASES = {
    "4 scattered sites of 256 px": (0, 4, 1, 256),
    "4 scattered sites of 512 px": (0, 4, 1, 512),
    "16 adjacent sites of 256 px": (0, 1, 4, 256),
    "1 site of 2048 px": (0, 1, 1, 2048),
    "4 scattered sites of 512 px, large tiles": (1, 4, 1, 512),
    "4 adjacent sites of 1024 px, large tiles": (1, 1, 2, 1024),
}


def compare(server, folder, places, across, size):
    cells = itertools.product(TILES[:places], range(across), range(across))
    write_sites([Site(tile.cell_id(r, c), tile.cell(r, c, size)) for tile, r, c in cells], folder / "sites.geojson")
    profile, out = server.profile(), folder / "out"
    peer = sys.executable, Path(__file__).with_name("odc_script.py"), profile, folder / "sites.geojson", out
    ours = *COMMAND, "build", "--regions", folder / "sites.geojson", "--catalog", profile, "--out", out, "--yes"
    ours += "--start", "2023-05-01", "--end", "2023-12-31", "--every", "all", "--masker", "scl"
    for link, bits_per_s in (("loopback", None), ("400 Mbit/s", 400e6)):
        commands = {"odc-stac": peer, "sen12builder": ours} | (
            {} if bits_per_s else {"odc-stac, our driver": (*peer, "--fast-driver")}
        )
        usages = []
        for name, command in commands.items():
            server.reset()
            server.latency, server.page, server.bits_per_s = 0.05, 100, bits_per_s
            usages.append(measure(*command))
            shutil.rmtree(out)
            ratios = f"{usages[0].wall_s / usages[-1].wall_s:4.1f}x wall {usages[0].cpu_s / usages[-1].cpu_s:4.1f}x CPU"
            traffic = f"{server.counts['requests']:6} requests {server.counts['bytes'] / 1e6:6.0f} MB"
            print(f"  {link:<11}{name:<21}{usages[-1]} {traffic} {ratios}", flush=True)


def main():
    chosen = {name: case for name, case in CASES.items() if all(word in name for word in sys.argv[1:])}
    for number, (layout, (tile_px, creation)) in enumerate(LAYOUTS.items()):
        if not (cases := {name: case[1:] for name, case in chosen.items() if case[0] == number}):
            continue
        with tempfile.TemporaryDirectory() as folder, Provider(Path(folder, "provider")) as server:
            server.archive.profile.collections["sentinel-2-l2a"] = Collection(offset="baseline", tile_px=tile_px)
            for tile in TILES[: max(case[0] for case in cases.values())]:
                stock(server.archive, tile, DATES, zlevel=6, **creation)
            for name, case in cases.items():
                print(f"{name}, {DATES} dates, in {layout}")
                compare(server, Path(folder), *case)


if __name__ == "__main__":
    main()
