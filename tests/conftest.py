import gc
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import boto3
import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from helpers import free_port, wait_until_listening
from provider import Provider
from sen12builder import demo
from sen12builder.catalog import credentials
from simulated import Place, five_places, store

OFFLINE = Path(__file__).with_name("offline")
runpy.run_path(str(OFFLINE / "sitecustomize.py"))
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CDSE_", "PC_SDK"))]:
    del os.environ[name]
os.environ |= {
    "PYTHONPATH": os.pathsep.join(map(str, (OFFLINE, OFFLINE.parent))),
    # Libraries written in C or Rust pass by Python's sockets, so they get a proxy that is not there.
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:9"),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1,localhost"),
    **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
    "AWS_EC2_METADATA_DISABLED": "true",
    "PROJ_NETWORK": "OFF",
    "HF_HUB_OFFLINE": "1",
    "MPLBACKEND": "Agg",
    # Test processes share the cores, so a library's idle threads must not spin.
    "OMP_WAIT_POLICY": "PASSIVE",
}
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The libraries' objects never die, and going through them again and again took a twentieth of the time."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def provider(tmp_path):
    with Provider(tmp_path / "provider") as server:
        yield server


@pytest.fixture(scope="session")
def stocked_provider(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("stocked")) as server:
        server.places = five_places()
        for place in server.places:
            place.add_to(server.archive)
        yield server


@pytest.fixture
def stocked(stocked_provider):
    """Five small places with six dates each. A test may change how they are served, but not the files."""
    stocked_provider.reset()
    credentials._tokens().clear()
    return stocked_provider


@pytest.fixture(scope="session")
def small_dataset(tmp_path_factory):
    """The five small places. A test that changes it takes a copy."""
    return store(tmp_path_factory.mktemp("small") / "dataset", five_places())


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """The demo's four places of 256 px with 14 dates each."""
    series = {"size": demo.SIZE, "dates": demo.DATES, "days_apart": demo.DAYS_APART, "start": demo.FIRST_TIME}

    def places():
        return [Place(name, *lonlat, seed=seed, **series) for seed, (name, lonlat) in enumerate(demo.PLACES.items())]

    own = tmp_path_factory.getbasetemp()
    # The first test process that needs it makes it for all.
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with FileLock(shared / "large.lock"):
        if not (shared / "large").exists():
            made = store(
                tmp_path_factory.mktemp("making") / "dataset",
                places(),
                masker="ukis",
                start="2023-04-01",
                end="2023-09-15",
            )
            Path(made).parent.rename(shared / "large")
    return shared / "large/dataset"


@pytest.fixture(scope="session")
def s3_server():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until_listening(port)
            keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}
            url = f"http://127.0.0.1:{port}"
            boto3.client("s3", "us-east-1", endpoint_url=url, **{k.lower(): v for k, v in keys.items()}).create_bucket(
                Bucket="data"
            )
            yield keys | {"AWS_ENDPOINT_URL": url}
        finally:
            server.kill()


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path):
    """The URL of an empty prefix on a real S3 server."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return f"s3://data/{tmp_path.name}"


@pytest.fixture(params=["folder", "bucket"])
def anywhere(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "bucket" else str(tmp_path / "anywhere")


# What is left out of every run to keep it short: repeats on a bucket, further variants, and the longest single tests.
SLOW = (
    r"test_(crashes|cluster|masking|changing_regions|released_formats|growing|healing|export)\.py.*bucket\W",
    r"test_histories\.py",
    r"test_released_formats\.py.*format-2.*(folder|False)",
    r"every_profile\[(l1c-earth-search|.*copernicus-data-space)",
    r"paints_a_whole_site\[(hybrid|radar-gan|cyclegan)",
    r"without_a_seam\[(one zone|coarser|antimeridian)",
    r"(bounded_cache|not_by_workers)\[spawn",
    r"two_builds_at_once\[folder-shards2",
    r"another_implementation\[(5254|2266)",
    r"a_rerun_finishes_it\[403",
    "a_long_series_keeps",
    "runs_on_the_l1c_twin",
    "a_segmenter_does_better",
    "training_resumes_as_if",
    "a_machine_with_many_cores",
    "a_draw_from_countries",
    "cannot_both_claim_an_id",
    "a_grown_dataset_can_be_frozen",
)


def pytest_itemcollected(item):
    if any(re.search(pattern, item.nodeid) for pattern in SLOW):
        item.add_marker("slow")
