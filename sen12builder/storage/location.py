"""Where a dataset lies: a folder, or a prefix in a bucket."""

import os
import shutil
import socket
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from sen12builder.errors import DamagedError, InputError, StorageError
from sen12builder.support.settings import expanded

T = TypeVar("T")

REQUESTS_AT_ONCE = 32
SCRATCH = ".scratch"
ABANDONED_AFTER_S = 24 * 3600
# What file managers, file systems and version control leave in a folder that people would call empty.
CLUTTER = {SCRATCH, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".git", ".gitattributes", ".gitkeep"}


class Location(Protocol):
    """Files under keys such as `sites/a.zarr/zarr.json`. It pickles small, and works after a fork.

    A missing key raises `FileNotFoundError`, and any other failure `OSError` or `StorageError`.
    """

    def read(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """A file, or its bytes from `span[0]` up to `span[1]`."""

    def size(self, key: str) -> int:
        """A file's length."""

    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder, which need not exist."""

    def write(self, key: str, data: bytes, *, replace: bool = True) -> bool:
        """Write a file whole or not at all. Without `replace`, return False if it exists."""

    def remove(self, key: str) -> None:
        """Remove a file, if it is there."""

    def remove_folder(self, folder: str) -> None:
        """Remove a folder, starting with what makes it visible."""

    def move(self, source: str, target: str) -> None:
        """Put one file in another's place."""

    def scratch(self) -> Path:
        """A local folder in which to prepare what will be published."""

    def publish(self, prepared: Path, folder: str, digest: str) -> None:
        """Make a prepared folder appear whole, unless one is there. It counts from its `zarr.json`."""


def locate(address: str | os.PathLike[str]) -> Location:
    """The location of a folder or an object-store URL."""
    if not isinstance(address, str | os.PathLike):
        raise InputError(f"Give a folder's path or a URL, not a {type(address).__name__}.")
    text = os.fspath(address)
    if "://" not in text or text.startswith("file://"):
        return Folder(expanded(text.removeprefix("file://")).absolute())
    from sen12builder.storage.bucket import Bucket

    return Bucket(text.rstrip("/"))


@dataclass(frozen=True)
class Folder:
    """A dataset on a file system."""

    root: Path

    def __str__(self) -> str:
        return str(self.root)

    def read(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """A file, or a span of it. Nothing stays open."""
        with open(f"{self.root}/{key}", "rb", buffering=0) as file:  # noqa: PTH123
            if span is None:
                return file.readall()
            file.seek(span[0])
            return file.read(span[1] - span[0])

    def size(self, key: str) -> int:
        """A file's length."""
        return (self.root / key).stat().st_size

    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder."""
        try:
            return sorted(os.listdir(self.root / folder))  # noqa: PTH208
        except FileNotFoundError:
            return []

    def write(self, key: str, data: bytes, *, replace: bool = True) -> bool:
        """Write a file whole or not at all."""
        target = self.root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        with workspace(self) as folder:
            (folder / "file").write_bytes(data)
            _sync(folder / "file")
            if not replace:
                try:
                    target.hardlink_to(folder / "file")
                    return True
                except OSError:
                    # Some file systems have no links.
                    if target.exists():
                        return False
            (folder / "file").replace(target)
        return True

    def remove(self, key: str) -> None:
        """Remove a file, if it is there."""
        (self.root / key).unlink(missing_ok=True)

    def remove_folder(self, folder: str) -> None:
        """Remove a folder in one step."""
        with workspace(self) as bin_, suppress(FileNotFoundError):
            (self.root / folder).rename(bin_ / "removed")

    def move(self, source: str, target: str) -> None:
        """Put one file in another's place."""
        (self.root / source).replace(self.root / target)

    def scratch(self) -> Path:
        """On the dataset's own file system, so that publishing is a rename."""
        return self.root / SCRATCH

    def publish(self, prepared: Path, folder: str, digest: str) -> None:
        """Rename a prepared folder into place, after its files have reached the disk."""
        for path in prepared.rglob("*"):
            if path.is_file():
                _sync(path)
        target = self.root / folder
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            prepared.rename(target)
        except OSError:
            if not (target / "zarr.json").exists():
                if target.exists():
                    raise DamagedError(f"{target} is not whole. Run: sen12builder verify {self} --repair") from None
                raise


def contents(location: Location) -> set[str]:
    """What lies at the top of a location, but for clutter. A file in its place is refused."""
    try:
        return set(location.names("")) - CLUTTER
    except NotADirectoryError:
        raise InputError(f"{location} is a file, not a folder. Give another path.") from None


@contextmanager
def workspace(location: Location) -> Iterator[Path]:
    """A new local folder that goes when the block ends. Its name tells `sweep` whose it is."""
    folder = location.scratch() / f"{socket.gethostname()}@{os.getpid()}@{uuid.uuid4().hex}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def in_threads(location: Location, read: Callable[[str], T], names: Sequence[str]) -> list[T]:
    """Map `read` over `names`, many at once where each would wait for the network."""
    if isinstance(location, Folder) or len(names) < 2:
        return [read(name) for name in names]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(read, names))


def sweep(location: Location) -> None:
    """Remove what killed processes left: at once for this machine's, and after a day for others'."""
    import psutil

    for folder in location.scratch().glob(f"*@*@{'[0-9a-f]' * 32}"):
        host, pid, _ = folder.name.rsplit("@", 2)
        with suppress(OSError, ValueError):
            dead = host == socket.gethostname() and not psutil.pid_exists(int(pid))
            if dead or time.time() - folder.stat().st_mtime > ABANDONED_AFTER_S:
                shutil.rmtree(folder)


@contextmanager
def explained(location: Location) -> Iterator[None]:
    """Turn a failure of the disk into a message."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot use {location}: {error.strerror or error}. Put that right and run the same command again."
        ) from error


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
