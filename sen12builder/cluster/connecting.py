"""Gives a Dask client: the user's own, one for a scheduler that they name, or one on this machine.

Dask is imported late, so that a command with nothing to do does not wait for it.
"""

import logging
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sen12builder.errors import InputError, Sen12Error
from sen12builder.support.runtime import cores
from sen12builder.support.version import __version__

if TYPE_CHECKING:
    from distributed import Client

# Most of the work releases the interpreter's lock, but not enough of it for more threads than this.
THREADS_PER_PROCESS = 4
CONNECT_TIMEOUT_S = 10
# A worker's imports count, and from a cold network disk they take minutes.
WORKER_START_S = 900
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


def _renew_dasks_thread() -> None:
    """Dask keeps one pool for the whole process. In a fork it has no thread, and would wait for ever."""
    if utilities := sys.modules.get("distributed.utils"):
        vars(utilities)["_offload_executor"] = ThreadPoolExecutor(1, "Dask-Offload")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_dasks_thread)


@contextmanager
def connected(
    client: "Client | None", scheduler: str | None, *, sites_per_core: int = 1, one_process: bool = False
) -> Iterator["Client"]:
    """A client whose workers have this version, for the block. One that the user passed stays open.

    On this machine, more `sites_per_core` keep the cores and the link busy while some wait, but take more memory.
    With `one_process`, all its workers are threads of this one.
    """
    connection: AbstractContextManager[Client]
    if client is not None:
        connection = nullcontext(client)
    elif scheduler is not None:
        connection = _remote(os.fspath(scheduler))
    else:
        connection = _local(sites_per_core, 1 if one_process else math.ceil(cores() / THREADS_PER_PROCESS))
    with connection as opened:
        _require_same_version(opened)
        yield opened


def _require_same_version(client: "Client") -> None:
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


def _remote(scheduler: str) -> "Client":
    from distributed import Client

    where: dict[str, Any]
    if Path(scheduler).is_file():
        where = {"scheduler_file": scheduler}
    elif ":" in scheduler:
        where = {"address": scheduler}
    else:
        raise InputError(f"There is no scheduler file {scheduler}. Give one, or an address such as tcp://host:8786.")
    try:
        return Client(**where, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {scheduler}. Start one, or leave `scheduler` out.") from None


@contextmanager
def _local(sites_per_core: int, processes: int) -> Iterator["Client"]:
    """A lone worker is part of this process."""
    import dask
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_CONFIG))
        cluster = LocalCluster(
            n_workers=1 if processes == 1 else 0,
            threads_per_worker=sites_per_core * cores(),
            processes=False,
            memory_limit=0,
            # With "inproc", Dask would look for a route to the internet, and warn without one.
            protocol="tcp",
            host="127.0.0.1",
            silence_logs=logging.CRITICAL,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
        )
        stack.enter_context(cluster)
        if processes > 1:
            stack.enter_context(_worker_processes(cluster, processes, sites_per_core * math.ceil(cores() / processes)))
        yield stack.enter_context(Client(cluster, set_as_default=False))


@contextmanager
def _worker_processes(cluster: Any, processes: int, threads: int) -> Iterator[None]:
    """Not through multiprocessing, which would run the top level of the user's script again in each worker."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += ["--nworkers", str(processes), "--nthreads", str(threads)]
    command += ["--host", "127.0.0.1", "--no-dashboard", "--memory-limit", "0", "--death-timeout", str(WORKER_START_S)]
    environment = os.environ | _WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
    workers = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        while not cluster.scheduler.workers:
            with suppress(subprocess.TimeoutExpired):
                status = workers.wait(0.02)
                raise Sen12Error(
                    f"The worker processes ended with status {status} before they began. "
                    "Mend what they printed, or start a Dask cluster yourself and give `scheduler`."
                )
        yield
    finally:
        workers.terminate()
        workers.wait()
