"""Times whole commands, and serves simulated scenes to them."""

import copy
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from helpers import COMMAND, free_port, wait_until_listening
from provider import Provider
from sen12builder.demo.simulation import simulate
from sen12builder.grid import Grid
from simulated import START

__all__ = ["COMMAND", "START", "Provider", "Usage", "free_port", "later", "measure", "stock", "wait_until_listening"]
SIMULATED_PX, DISTINCT_DATES = 768, 2


@dataclass
class Usage:
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str

    def __str__(self):
        return f"{self.wall_s:6.1f} s wall {self.cpu_s:6.1f} s CPU {self.peak_mb:6.0f} MB"


def measure(*command):
    """The time of a command, and the CPU time and the peak memory of all its processes together."""
    began, peak, done = time.monotonic(), [0], threading.Event()
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def watch():
        while not done.wait(0.2):
            with suppress(psutil.Error):
                peak.append(sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))

    threading.Thread(target=watch).start()
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    done.set()
    if status:
        sys.exit(output)
    return Usage(time.monotonic() - began, usage.ru_utime + usage.ru_stime, max(peak) / 1e6, output)


def stock(archive, tile, dates, size=3072, days_apart=5, start=START, **creation):
    """A simulated series from a tile's corner. Two dates are written, and the others link to their files."""
    area = Grid(tile.epsg, *tile.origin, size, size)

    def grown(image, side=size):
        return np.pad(image, [(0, 0)] * (image.ndim - 2) + [(0, side - SIMULATED_PX)] * 2, "symmetric")

    first = len(archive.items)
    for date in simulate(
        Grid(tile.epsg, *tile.origin, SIMULATED_PX, SIMULATED_PX), start, DISTINCT_DATES, days_apart=days_apart
    ):
        layers = {band: grown(pixels) for band, pixels in date.l2a.items()}
        archive.add_optical(area, date.time, layers, sun=date.sun, **creation)
        # A radar slice starts anywhere, so its tiles are not those of the optical bands.
        archive.add_radar(area.padded(150), date.radar_time, grown(date.power, size + 300))
    written = archive.items[first:]
    for number in range(2 * DISTINCT_DATES, 2 * dates):
        rounds, model = divmod(number, len(written))
        archive.items.append(later(archive, written[model], timedelta(days=rounds * DISTINCT_DATES * days_apart)))


def later(archive, model, delay):
    item, time = copy.deepcopy(model), datetime.fromisoformat(model["properties"]["datetime"]) + delay
    item["id"] = f"{delay.days}-{model['id']}"
    item["properties"] |= {"datetime": f"{time:%Y-%m-%dT%H:%M:%SZ}", "s1:datatake_id": str(time)}
    if "s2:datatake_id" in item["properties"]:
        item["properties"]["s2:datatake_id"] = f"GS2A_{time:%Y%m%dT%H%M%S}"
    (archive.folder / item["id"]).symlink_to(model["id"])
    for asset in item["assets"].values():
        asset["href"] = asset["href"].replace(model["id"], item["id"])
    return item
