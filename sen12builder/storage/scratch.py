"""Local folders in which work is prepared before it is published."""

import os
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sen12builder.storage.location import Location

ABANDONED_AFTER_S = 24 * 3600


@contextmanager
def workspace(location: Location) -> Iterator[Path]:
    """A new local folder that goes when the block ends. Its name tells `sweep` whose it is."""
    folder = location.scratch() / f"{socket.gethostname()}@{os.getpid()}@{uuid.uuid4().hex}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def sweep(location: Location) -> None:
    """Remove what killed processes left: at once for this machine's, and after a day for others'."""
    import psutil

    for folder in location.scratch().glob(f"*@*@{'[0-9a-f]' * 32}"):
        host, pid, _ = folder.name.rsplit("@", 2)
        with suppress(OSError, ValueError):
            dead = host == socket.gethostname() and not psutil.pid_exists(int(pid))
            if dead or time.time() - folder.stat().st_mtime > ABANDONED_AFTER_S:
                shutil.rmtree(folder)
