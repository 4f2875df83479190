"""A dataset on a file system."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sen12builder.errors import DamagedError
from sen12builder.storage.location import LAST_FILE, SCRATCH, Span
from sen12builder.storage.scratch import workspace
from sen12builder.support.wording import call


@dataclass(frozen=True)
class Folder:
    """A `Location` whose keys are paths under `root`."""

    root: Path
    is_local = True

    def __str__(self) -> str:
        return str(self.root)

    def read(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """A file, or a span of it. Nothing stays open."""
        with open(f"{self.root}/{key}", "rb", buffering=0) as file:  # noqa: PTH123
            if span is None:
                return file.readall()
            file.seek(span[0])
            return file.read(span[1] - span[0])

    def read_spans(self, key: str, spans: Sequence[Span]) -> list[bytes]:
        """Several parts of a file."""
        parts = []
        with open(f"{self.root}/{key}", "rb", buffering=0) as file:  # noqa: PTH123
            for start, stop in spans:
                file.seek(start)
                parts.append(file.read(stop - start))
        return parts

    def size(self, key: str) -> int:
        """A file's length."""
        return (self.root / key).stat().st_size

    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder."""
        try:
            return sorted(os.listdir(self.root / folder))  # noqa: PTH208
        except FileNotFoundError:
            return []
        except NotADirectoryError:
            if not folder:
                raise
            return []

    def keys(self, folder: str) -> list[str]:
        """Every file under a folder."""
        top = self.root / folder
        return [Path(parent, name).relative_to(top).as_posix() for parent, _, names in os.walk(top) for name in names]

    def download(self, key: str, path: Path) -> None:
        """Copy a file."""
        shutil.copyfile(self.root / key, path)

    def zarr_store(self, folder: str) -> Any:
        """A store that is read from the folder."""
        from zarr.storage import LocalStore

        return LocalStore(self.root / folder, read_only=True)

    def write(self, key: str, data: bytes, *, replace: bool = True) -> bool:
        """Write a file whole or not at all."""
        target = self.root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        with workspace(self) as folder:
            prepared = folder / "file"
            prepared.write_bytes(data)
            _sync(prepared)
            if not replace:
                try:
                    target.hardlink_to(prepared)
                    return True
                except OSError:
                    # Some file systems have no links.
                    if target.exists():
                        return False
            prepared.replace(target)
        return True

    def take_in(self, path: Path, key: str) -> None:
        """Move a file in."""
        _sync(path)
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        path.replace(self.root / key)

    def remove(self, key: str) -> None:
        """Remove a file, if it is there."""
        (self.root / key).unlink(missing_ok=True)

    def remove_folder(self, folder: str) -> None:
        """Remove a folder in one step."""
        with workspace(self) as trash, suppress(FileNotFoundError):
            (self.root / folder).rename(trash / "removed")

    def move(self, source: str, target: str) -> None:
        """Put one file in another's place."""
        (self.root / target).parent.mkdir(parents=True, exist_ok=True)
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
            if not target.exists():
                raise
            if not (target / LAST_FILE).exists():
                raise DamagedError(f"{target} is not whole. Run: {call('verify', self, repair=True)}") from None


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
