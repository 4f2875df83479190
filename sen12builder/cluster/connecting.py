"""Gives a Dask client: the user's own, one for a scheduler that they name, or one on this machine."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster

from sen12builder.errors import InputError
from sen12builder.support.runtime import cores
from sen12builder.support.version import __version__

# Most of the work releases the interpreter's lock, but not enough of it for more threads than this.
THREADS_PER_PROCESS = 4
CONNECT_TIMEOUT_S = 10
_LOCAL_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.tick.interval": "500ms",
}
# Dask's default makes glibc hand memory back so eagerly that a build takes up to 70% more CPU time.
_WORKER_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "DASK_LOGGING__DISTRIBUTED": "error"}


@contextmanager
def connected(client: Client | None, scheduler: str | os.PathLike[str] | None) -> Iterator[Client]:
    """A client for the block. One that the user passed stays open."""
    if client is not None:
        yield client
    elif scheduler is not None:
        with _connect(os.fspath(scheduler)) as remote:
            yield remote
    else:
        with _local() as local:
            yield local


def require_same_version(client: Client) -> None:
    """Refuse workers that would make other pixels than this process asks for."""

    def installed() -> str:
        # Nested, so that it is sent whole to workers that lack the package.
        from importlib import import_module

        try:
            return str(import_module("sen12builder").__version__)
        except ImportError:
            return "no version"

    for worker, version in client.run(installed).items():
        if version != __version__:
            raise InputError(
                f"The worker at {worker} has {version} of sen12builder, and this process has {__version__}. "
                "Install the same on every worker."
            )


def _connect(scheduler: str) -> Client:
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise InputError(f"There is no scheduler file {scheduler}. Give one, or an address such as tcp://host:8786.")
    where: dict[str, Any] = {"scheduler_file" if is_file else "address": scheduler}
    try:
        return Client(**where, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {scheduler}. Start one, or leave --scheduler out.") from None


@contextmanager
def _local() -> Iterator[Client]:
    processes = -(-cores() // THREADS_PER_PROCESS)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_CONFIG))
        cluster = LocalCluster(
            n_workers=int(processes == 1), threads_per_worker=cores(), processes=False, memory_limit=0,
            protocol="tcp", host="127.0.0.1", silence_logs=logging.CRITICAL,
            dashboard_address="127.0.0.1:0", worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
        )  # fmt: skip
        stack.enter_context(cluster)
        if processes > 1:
            # Not multiprocessing, which would run the top level of the user's script again in each worker.
            command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
            command += ["--nworkers", str(processes), "--nthreads", str(-(-cores() // processes))]
            command += ["--host", "127.0.0.1", "--no-dashboard", "--memory-limit", "0", "--death-timeout", "10"]
            path = {"PYTHONPATH": os.pathsep.join(sys.path)}
            workers = subprocess.Popen(command, env=os.environ | _WORKER_ENVIRONMENT | path, start_new_session=True)
            stack.callback(workers.wait)
            stack.callback(workers.terminate)
        yield stack.enter_context(Client(cluster, set_as_default=False))
