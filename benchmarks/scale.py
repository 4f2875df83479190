"""Large datasets, with made-up sites that have records but no pixels.

python benchmarks/scale.py scheduler [SITES]   sites with trivial reads through a real scheduler and two workers
python benchmarks/scale.py commands [SITES]    resuming, info, report and opening, on sites of 40 dates
python benchmarks/scale.py memory [DATES]      one real site of 2048 px, with the default masker
"""

import asyncio
import functools
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from sen12builder.pipeline import build as building
from sen12builder.pipeline.update import Outcome
from sen12builder.sites.site import centres
from sen12builder.store.keys import site_folder
from sen12builder.store.record import Record
from sen12builder.store.shards import Shard

DATES, CELLS = 40, 16
SETTINGS = {"start": "2023-01-01", "end": "2023-01-01", "masker": "scl"}
OPEN = """
import resource, sys, time
from sen12builder.torch import Sen12Dataset
began = time.monotonic()
data = Sen12Dataset(sys.argv[1], "all")
print(f"{len(data):,} samples in {time.monotonic() - began:.1f} s after imports")
"""


@functools.lru_cache(64)
def frames(seed):
    rng = np.random.default_rng(seed)
    times = (1_672_567_200_000 + 9 * 86_400_000 * np.arange(DATES)).tolist()
    cloud = rng.integers(0, 5000, (DATES, CELLS)) * (rng.random((DATES, 1)) < 0.6)
    counts = {
        "thick": cloud,
        "thin": cloud // 2,
        "shadow": cloud // 3,
        "no_data": 0 * cloud,
        "no_radar": 0 * cloud,
        "unclean": 2 * cloud,
    }
    steady = {
        "s1_orbit": 117,
        "s1_percentiles": [-1900, -500, -2600, -1100],
        "scl_cloud": 0.0,
        "shift": 0.1,
        "s1_shift": 0.1,
    }
    columns = {"time": times, "s1_time": times, "s1_index": list(range(DATES))}
    return (
        columns
        | {f"cells_{name}": cells.tolist() for name, cells in counts.items()}
        | {k: [v] * DATES for k, v in steady.items()}
    )


async def trivial_site(job, task, quota):
    ((lon, lat),) = centres([task.site]).tolist()
    row = task.site.to_json() | {"lon": lon, "lat": lat, "geometry": "010300000000000000", "sensor_shift": None}
    row |= {"mask_version": job.source.masker.version, "s2_moments": [1] * 25, "s1_moments": [1] * 5}
    row |= {"searched": [SETTINGS["start"], SETTINGS["end"]], "frames_lost": 0}
    shard = Shard("s2", (DATES, 12, 512, 512), "uint16", 1000)
    record = Record(
        row, frames(int(abs(lon)) % 64), [], {name: replace(shard, name=name) for name in ("s2", "s1", "mask")}
    )
    await asyncio.to_thread(record.saved, job.location.root / site_folder(task.id), {"zarr.json": b"{}"})
    return Outcome("built")


def client(folder):
    """The real `build` but for its sites, in a process of its own so that its memory shows."""
    import scale

    stamps = []
    count = building._Build._count

    def count_and_stamp(*arguments):
        stamps.append(time.monotonic())
        count(*arguments)

    building.update_site = scale.trivial_site
    building.try_catalogs = building._require_room = lambda *_: []
    building._Build._count = count_and_stamp
    summary = building.build(
        folder / "sites.geojson", folder / "out", scheduler=folder / "scheduler.json", quiet=True, **SETTINGS
    )
    rates = [f"{len(part) / np.ptp(part):.0f}" for part in np.array_split(stamps, 10)]
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1.024e-3
    print(f"{summary.built:,} sites; a second, by tenths: {', '.join(rates)}; client peak {peak_mb:.0f} MB")


def scheduler(folder, sites=100_000):
    from harness import COMMAND, measure

    print("sample   ", measure(*COMMAND, "sample", "--sites", sites, "--out", folder / "sites.geojson"), flush=True)
    dask, shared = (
        [sys.executable, "-m", "dask"],
        ["--scheduler-file", folder / "scheduler.json", "--host", "127.0.0.1", "--no-dashboard"],
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    with ExitStack() as stack:
        for role in (["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "8"]] * 2):
            stack.callback(subprocess.Popen([*dask, *role, *shared], stderr=subprocess.DEVNULL, env=environment).kill)
        while not (folder / "scheduler.json").exists():
            time.sleep(0.1)
        usage = measure(sys.executable, __file__, "client", folder)
    print("build    ", usage, usage.output.strip(), flush=True)


def commands(folder, sites=25_000):
    from harness import COMMAND, measure

    scheduler(folder, sites)
    out = folder / "out"
    print("resume   ", measure(*COMMAND, "build", "--regions", folder / "sites.geojson", "--out", out))
    print("info     ", measure(*COMMAND, "info", out))
    print("report   ", measure(*COMMAND, "report", out, "--timelines", 0))
    print("Dataset  ", usage := measure(sys.executable, "-c", OPEN, out), usage.output.strip())
    print("--help   ", measure(*COMMAND, "--help"))


def memory(folder, dates=150):
    from harness import COMMAND, Provider, measure, stock
    from sen12builder.sites.mgrs import Tile
    from sen12builder.sites.sampling import write_sites
    from sen12builder.sites.site import Site

    tile = Tile(32631, 4, 50)
    write_sites([Site("large", tile.cell(0, 0, 2048))], folder / "sites.geojson")
    with Provider(folder / "provider") as server:
        server.page = 100
        stock(server.archive, tile, dates, 2052, days_apart=1)
        options = "--regions", folder / "sites.geojson", "--catalog", server.profile(), "--out", folder / "out", "--yes"
        usage = measure(*COMMAND, "build", *options, "--start", "2023-05-01", "--end", "2023-12-31", "--every", "all")
    print(usage, usage.output.splitlines()[-2])


if __name__ == "__main__":
    if sys.argv[1] == "client":
        client(Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            {"scheduler": scheduler, "commands": commands, "memory": memory}[sys.argv[1]](
                Path(scratch), *map(int, sys.argv[2:])
            )
