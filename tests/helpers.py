"""What many tests share: building from a test server, running the command, and comparing datasets."""

import contextlib
import functools
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import sen12builder
from sen12builder.cli import app

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "data").exists(), reason="needs the reference data beside the checkout")
QUICK = {"start": "2023-05-01", "end": "2023-07-31", "size": 64, "every": "all", "masker": "scl"}
COMMAND = [sys.executable, "-m", "sen12builder"]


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


def run(*arguments, status=0, cwd="."):
    """Run a command in this process, and return what it printed."""
    with contextlib.chdir(cwd):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stdout + done.stderr


def run_process(*arguments, status=0, cwd=None):
    """The same in a process of its own, as a shell does."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, cwd=cwd)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def flipped(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


@functools.cache
def loaded(dataset, site):
    return sen12builder.open(dataset).site(site).load()


def stored(dataset, sample, name, seconds, bands=None):
    row, column = sample["window"].tolist()
    side = sample["s1"].shape[-1]
    array = loaded(dataset, sample["site"])[name]
    array = array.sel({array.dims[0]: np.asarray(seconds).astype("M8[s]")})[
        ..., row : row + side, column : column + side
    ]
    return (array.sel(band=list(bands)) if bands else array).values


def assert_same_datasets(one, other):
    one, other = sen12builder.open(one), sen12builder.open(other)
    assert not one.index.is_stale
    assert one.index.sites.equals(other.index.sites)
    pd.testing.assert_frame_equal(one.frames, other.frames)
    for site in one.site_ids:
        xr.testing.assert_identical(one.site(site), other.site(site))


def assert_same_sites(one, other):
    """The same values, however each dataset came by them. Shards that grew hold their chunks in another order."""
    one, other = sen12builder.open(one), sen12builder.open(other)
    assert one.site_ids == other.site_ids and not one.index.is_stale
    pd.testing.assert_frame_equal(one.frames, other.frames)
    for site in one.site_ids:
        xr.testing.assert_identical(one.site(site).load(), other.site(site).load())


def assert_whole(dataset):
    verdict = sen12builder.verify(dataset, quiet=True)
    assert (verdict.damaged, verdict.set_aside) == ({}, [])


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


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
