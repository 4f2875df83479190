import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from distributed import Client
from torch.utils.data import DataLoader

import sen12builder
from helpers import COMMAND, assert_same_datasets, build, build_arguments, free_port, run, wait_until
from sen12builder.cluster import connecting as cluster
from sen12builder.errors import InputError, StorageError
from sen12builder.pipeline.verify import verify
from sen12builder.storage import claims
from sen12builder.storage.addresses import locate
from sen12builder.store.shards import ShardWriter
from sen12builder.torch import Sen12Dataset

DASK = [sys.executable, "-m", "dask"]


@pytest.fixture(scope="module")
def undisturbed(stocked_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    stocked_provider.reset()
    assert build(stocked_provider, folder).ok
    return folder / "out"


@pytest.fixture
def real_cluster(tmp_path, s3_server):
    """A `dask scheduler` and two `dask worker` processes."""
    file = tmp_path / "scheduler.json"
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [[*DASK, "scheduler", "--port", str(free_port()), *shared]] + [
        [*DASK, "worker", "--no-nanny", "--nthreads", "1", *shared]
    ] * 2
    with ExitStack() as stack:
        processes = []
        for command in commands:
            processes.append(
                stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | s3_server))
            )
            stack.callback(processes[-1].kill)
        client = stack.enter_context(Client(scheduler_file=file, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield client, file, processes[1:]


def test_a_worker_killed_in_mid_site_costs_nothing(stocked, tmp_path, real_cluster, anywhere, undisturbed):
    _, file, workers = real_cluster
    stocked.fault = lambda path, span: workers[0].kill() if len(stocked.ranges()) > 100 else None
    assert "5 sites built" in run(*build_arguments(stocked, tmp_path, anywhere, scheduler=file))
    assert workers[0].poll() == -signal.SIGKILL
    assert_same_datasets(anywhere, undisturbed)


def test_a_cluster_keeps_to_the_providers_limit_and_is_checked_first(stocked, tmp_path, real_cluster):
    client = real_cluster[0]
    stocked.latency = 0.005
    assert build(stocked, tmp_path, stocked.places[:3], client=client, profile={"connections": 6}).built == 3
    assert 3 < stocked.counts["most in flight"] <= 6
    assert sum(client.nbytes(summary=False).values()) < 100_000

    def blind():
        from sen12builder.storage.folder import Folder

        Folder.read = lambda *_: open("/nowhere")  # noqa: PTH123, SIM115

    client.run(blind)
    with pytest.raises(InputError, match="cannot reach the output"):
        build(stocked, tmp_path, out=tmp_path / "unshared", client=client)
    assert not (tmp_path / "unshared/recipe.json").exists()
    client.run(lambda: setattr(sys.modules["sen12builder"], "__version__", "0.0.1"))
    with pytest.raises(InputError, match=r"has 0\.0\.1 of sen12builder"):
        build(stocked, tmp_path, client=client)


def test_a_machine_with_many_cores_gets_worker_processes(stocked, tmp_path, monkeypatch, undisturbed):
    monkeypatch.setattr(cluster, "THREADS_PER_PROCESS", 1)
    monkeypatch.setattr(cluster, "cores", lambda: 2)
    assert build(stocked, tmp_path).ok
    assert_same_datasets(tmp_path / "out", undisturbed)


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 20))])
def test_kill_9_at_any_moment_resumes_to_the_same_dataset(stocked, tmp_path, anywhere, undisturbed, seed):
    rng, arguments = random.Random(seed), build_arguments(stocked, tmp_path, anywhere)
    requests, delay_s = rng.randrange(1, 880), rng.uniform(0, 0.3)
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(stocked.log) >= requests)
        time.sleep(delay_s)
        process.kill()
    finished = sen12builder.open(anywhere).site_ids if "recipe.json" in locate(anywhere).names("") else []
    for place in stocked.places:
        if place.name in finished:
            place.assert_stored_in(anywhere)
    summary = build(stocked, tmp_path, out=anywhere)
    assert (summary.skipped, summary.built) == (len(finished), 5 - len(finished))
    assert_same_datasets(anywhere, undisturbed)
    assert not verify(anywhere).damaged and not locate(anywhere).names(".scratch")


def _heed_ctrl_c():
    """A shell starts background jobs with Ctrl-C ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_ctrl_c_says_how_to_resume(stocked, tmp_path, undisturbed):
    stocked.fault = lambda path, span: "stall" if len(stocked.log) > 400 else None
    with subprocess.Popen(
        [*COMMAND, *build_arguments(stocked, tmp_path, tmp_path / "out")],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=_heed_ctrl_c,
    ) as process:
        wait_until(lambda: len(stocked.log) > 410)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "run the same command to resume" in said and "Traceback" not in said
    stocked.reset()
    build(stocked, tmp_path)
    assert_same_datasets(tmp_path / "out", undisturbed)


def test_a_full_disk_stops_the_build_and_loses_nothing(stocked, tmp_path, monkeypatch, undisturbed):
    add, calls = ShardWriter.add, []

    def add_until_full(self, chunks):
        if len(calls) > 90:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        calls.append(1)
        return add(self, chunks)

    with monkeypatch.context() as patch:
        patch.setattr(ShardWriter, "add", add_until_full)
        assert "No space left" in build(stocked, tmp_path).stopped
    assert build(stocked, tmp_path).ok
    assert_same_datasets(tmp_path / "out", undisturbed)


@pytest.mark.parametrize("shards", [["0/1", "0/1"], ["1/2", "2/2"]])
def test_two_builds_at_once(stocked, tmp_path, anywhere, undisturbed, shards):
    commands = [[*COMMAND, *build_arguments(stocked, tmp_path, anywhere, shard=shard)] for shard in shards]
    processes = [subprocess.Popen(command) for command in commands]
    assert [process.wait() for process in processes] == [0, 0]
    assert shards[0] == shards[1] or len(stocked.ranges()) == len(set(stocked.ranges()))
    assert build(stocked, tmp_path, out=anywhere).skipped == 5
    assert_same_datasets(anywhere, undisturbed)


def test_writers_of_different_bytes_never_mix_in_a_bucket(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "LEASE_S", 3)
    location, names = locate(bucket), ["zarr.json", *"abcdefgh"]
    location.write("claims/site", b"a writer that died")
    for digest in "xy":
        (tmp_path / digest).mkdir()
        for name in names:
            (tmp_path / digest / name).write_text(digest)
    writers = [threading.Thread(target=location.publish, args=(tmp_path / digest, "site", digest)) for digest in "xy"]
    for action in ("start", "join"):
        for writer in writers:
            getattr(writer, action)()
    assert len({location.read(f"site/{name}") for name in names}) == 1


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_training_from_a_bucket_with_a_bounded_cache(stocked, tmp_path, bucket, undisturbed, start):
    build(stocked, tmp_path, out=bucket)
    assert json.loads(run("info", bucket, "--json"))["sites"] == 5
    remote, local = (Sen12Dataset(bucket, "all", cache_gb=5e-4, cache_dir=tmp_path), Sen12Dataset(undisturbed, "all"))
    assert torch.equal(remote[0]["s2"], local[0]["s2"])
    for one, other in zip(
        DataLoader(remote, 2, num_workers=2, multiprocessing_context=start, timeout=60),
        DataLoader(local, 2),
        strict=True,
    ):
        assert torch.equal(one["s2"], other["s2"]) and torch.equal(one["s1"], other["s1"])
    assert 2e5 < sum(path.stat().st_size for path in (tmp_path / "sen12builder-chunks").iterdir()) < 6e5


def test_a_bucket_without_credentials_or_existence_is_explained(bucket, monkeypatch):
    with pytest.raises(StorageError, match="NoSuchBucket"):
        sen12builder.open("s3://absent/data")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    for url in ("s3://data/other", "gs://data/other", "az://data/other"):
        with pytest.raises(InputError, match="credentials"):
            sen12builder.open(url)


def flipped(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


def test_verify_names_each_damage_and_a_repair_mends_it(stocked, tmp_path, anywhere, undisturbed):
    build(stocked, tmp_path, out=anywhere)
    assert "5 sites whole, 0 damaged" in run("verify", anywhere)
    location = locate(anywhere)
    for key, damage in {
        "a.zarr/s2/c/0/0/0/0": flipped,
        "b.zarr/s1/c/0/0/0/0": lambda data: data[:-999],
        "d.zarr/time/c/0": flipped,
    }.items():
        location.write(f"sites/{key}", damage(location.read(f"sites/{key}")))
    location.remove("sites/c.zarr/mask/c/0/0/0")
    said = run("verify", anywhere, status=1)
    assert all(
        line in said
        for line in ("a: s2 fails the checksum", "b: s1 is cut short", "c: mask is missing", "d: time/c/0 fails")
    )
    run("verify", anywhere, "--repair", status=1)
    assert build(stocked, tmp_path, out=anywhere).built == 4
    assert_same_datasets(anywhere, undisturbed)


def test_a_flipped_byte_in_any_file_is_found(undisturbed, tmp_path):
    copy = Path(shutil.copytree(undisturbed, tmp_path / "copy"))
    for path in [*(copy / "sites/e.zarr").rglob("*"), copy / "sites.parquet", copy / "frames.parquet"]:
        if path.is_file():
            data = path.read_bytes()
            path.write_bytes(
                flipped(data) if path.suffix != ".parquet" else data[:60] + flipped(data[60:62]) + data[62:]
            )
            assert list(verify(copy, quiet=True).damaged) == ["the indexes" if path.suffix == ".parquet" else "e"], path
            path.write_bytes(data)


def test_the_indexes_follow_from_the_sites(undisturbed, tmp_path):
    copy = Path(shutil.copytree(undisturbed, tmp_path / "copy"))
    shutil.rmtree(copy / "sites/c.zarr")
    assert set(sen12builder.open(copy).frames.site) == set("abde")
    (copy / "frames.parquet").unlink()
    shutil.copytree(undisturbed / "sites/c.zarr", copy / "sites/c.zarr")
    assert sen12builder.open(copy).frames.equals(sen12builder.open(undisturbed).frames)


def test_a_newer_format_is_refused(undisturbed, tmp_path):
    (tmp_path / "recipe.json").write_text(
        (undisturbed / "recipe.json").read_text().replace('"format_version": 1', '"format_version": 2')
    )
    assert "Upgrade sen12builder" in run("info", tmp_path, status=2)
    assert "127.0.0.1" not in (undisturbed / "recipe.json").read_text()
