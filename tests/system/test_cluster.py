import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import Client

from helpers import assert_same_datasets, build, build_arguments, free_port, run
from sen12builder.cluster import connecting
from sen12builder.errors import InputError

DASK = [sys.executable, "-m", "dask"]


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
    monkeypatch.setattr(connecting, "THREADS_PER_PROCESS", 1)
    monkeypatch.setattr(connecting, "cores", lambda: 2)
    assert build(stocked, tmp_path).ok
    assert_same_datasets(tmp_path / "out", undisturbed)
