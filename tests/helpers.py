"""What many tests share: simulated places, running the command, and comparing datasets."""

import functools
import json
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sen12builder
from sen12builder.demo.archive import on_coarse_grid
from sen12builder.demo.simulation import simulate
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import Feature

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "data").exists(), reason="needs the reference data beside the checkout")
START = datetime(2023, 5, 2, 10, 30, 21, tzinfo=UTC)
QUICK = {"start": "2023-05-01", "end": "2023-07-31", "size": 64, "every": "all", "masker": "scl"}
COMMAND = [sys.executable, "-m", "sen12builder"]


@dataclass
class Place:
    """A simulated series around a point, with the pixels that a site there should hold."""

    name: str
    lon: float
    lat: float
    size: int = 64
    dates: int = 6
    margin: int = 6
    seed: int = 0
    days_apart: int = 10

    @functools.cached_property
    def grid(self):
        return place_sites([Feature(self.name, "", {}, [(self.lon, self.lat)])], self.size)[0].grid

    @functools.cached_property
    def area(self):
        return on_coarse_grid(self.grid, self.margin)

    @functools.cached_property
    def series(self):
        return list(simulate(self.area, START, self.dates, seed=self.seed, days_apart=self.days_apart))

    def cut(self, pixels):
        row, column = (round((self.area.top - self.grid.top) / 10), round((self.grid.left - self.area.left) / 10))
        return np.asarray(pixels)[..., row : row + self.size, column : column + self.size]

    def add_to(self, archive, **options):
        for number, date in enumerate(self.series):
            archive.add_optical(
                self.area, date.time, date.l2a, baseline=("05.10", "03.01")[number % 2], sun=date.sun, **options
            )
            if archive.profile.rtc:
                archive.add_radar(self.area, date.radar_time, date.power)
        return self

    def assert_optical(self, site, dates=None):
        series = self.series if dates is None else [self.series[number] for number in dates]
        assert site.time.values.astype("M8[s]").astype(int).tolist() == [date.time.timestamp() for date in series]
        np.testing.assert_array_equal(site.s2, self.cut([[date.bands[b] for b in site.band.values] for date in series]))

    def assert_stored_in(self, dataset):
        site = sen12builder.open(dataset).site(self.name)
        self.assert_optical(site)
        np.testing.assert_allclose(site.s1, 10 * np.log10(self.cut([date.power for date in self.series])), atol=0.0051)


def write_regions(path, places):
    features = [
        {
            "type": "Feature",
            "properties": {"name": p.name},
            "geometry": {"type": "Point", "coordinates": [p.lon, p.lat]},
        }
        for p in places
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def build(server, tmp_path, places=None, out=None, profile=None, **settings):
    """Build from a test server into `tmp_path / "out"`."""
    regions = write_regions(tmp_path / "regions.geojson", places or server.places)
    catalog = server.profile(tmp_path, **profile or {})
    return sen12builder.build(regions, out or tmp_path / "out", catalog=catalog, quiet=True, **QUICK | settings)


def build_arguments(server, tmp_path, out, places=None, **settings):
    regions = write_regions(tmp_path / "regions.geojson", places or server.places)
    options = QUICK | {"regions": regions, "catalog": server.profile(tmp_path), "out": out} | settings
    return ["build", *(f"--{key.replace('_', '-')}={value}" for key, value in options.items())]


def run(*arguments, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def assert_same_datasets(one, other):
    one, other = sen12builder.open(one), sen12builder.open(other)
    assert not one.index.is_stale
    assert one.index.sites.equals(other.index.sites)
    pd.testing.assert_frame_equal(one.frames, other.frames)
    for site in one.site_ids:
        xr.testing.assert_identical(one.site(site), other.site(site))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def wait_until_listening(port):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listening)
