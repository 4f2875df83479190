"""Where a dataset lies: a folder, or a prefix in a bucket."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sen12builder.errors import InputError, StorageError

T = TypeVar("T")
R = TypeVar("R")
Span = tuple[int, int]
"""Where some bytes start and stop in a file."""

REQUESTS_AT_ONCE = 32
SCRATCH = ".scratch"
LAST_FILE = "zarr.json"
"""A published folder counts from the moment when this file is in it."""
# What file managers, file systems and version control leave in a folder that people would call empty.
CLUTTER = {SCRATCH, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".git", ".gitattributes", ".gitkeep"}


class Location(Protocol):
    """Files under keys such as `sites/a.zarr/zarr.json`. It pickles small, and works after a fork.

    A missing key raises `FileNotFoundError`, and any other failure `OSError` or `StorageError`.
    """

    @property
    def is_local(self) -> bool:
        """Whether its files are on a file system, where no request waits for the network."""

    def read(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """A file, or its bytes from `span[0]` up to `span[1]`."""

    def read_spans(self, key: str, spans: Sequence[Span]) -> list[bytes]:
        """Several parts of a file, at less cost than one by one."""

    def size(self, key: str) -> int:
        """A file's length."""

    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder, which need not exist."""

    def keys(self, folder: str) -> list[str]:
        """Every file under a folder, counted from there."""

    def download(self, key: str, path: Path) -> None:
        """Copy a file of any size to a local `path`."""

    def zarr_store(self, folder: str) -> Any:
        """What zarr-python and xarray read the group in a folder through."""

    def write(self, key: str, data: bytes, *, replace: bool = True) -> bool:
        """Write a file whole or not at all. Without `replace`, return False if it exists."""

    def take_in(self, path: Path, key: str) -> None:
        """Write a file of any size whole or not at all, from one in a workspace, which may then be gone."""

    def remove(self, key: str) -> None:
        """Remove a file, if it is there."""

    def remove_folder(self, folder: str) -> None:
        """Remove a folder, starting with what makes it visible."""

    def move(self, source: str, target: str) -> None:
        """Put one file in another's place, in one step."""

    def scratch(self) -> Path:
        """A local folder in which to prepare what will be published."""

    def publish(self, prepared: Path, folder: str, digest: str) -> None:
        """Make a prepared folder appear whole, unless one is there. `digest` stands for its bytes."""


def contents(location: Location) -> set[str]:
    """What lies at the top of a location, but for clutter. A file in its place is refused."""
    try:
        return set(location.names("")) - CLUTTER
    except NotADirectoryError:
        raise InputError(f"{location} is a file, not a folder. Give another path.") from None


def in_threads(location: Location, work: Callable[[T], R], things: Sequence[T]) -> list[R]:
    """Map `work` over `things`, many at once where each would wait for the network."""
    if location.is_local or len(things) < 2:
        return [work(thing) for thing in things]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, things))


@contextmanager
def explained(location: Location) -> Iterator[None]:
    """Turn a failure of the disk into a message."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot use {location}: {error.strerror or error}. Put that right and run the same command again."
        ) from error
