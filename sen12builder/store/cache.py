"""Keeps chunks from a bucket on local disk, up to a bound, for all the processes of a machine."""

import hashlib
import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sen12builder.storage.location import Span
from sen12builder.store.shards import Fetch, is_intact

# A process makes room for this share of the bound each time that it has written as much.
_SWEEP_SHARE = 0.02


class ChunkCache:
    """The chunks that were used longest ago make room. Each process may overshoot the bound by 2%."""

    def __init__(self, max_bytes: float, folder: str | os.PathLike[str] | None = None) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._folder = Path(folder or home) / "sen12builder-chunks"
        self._max_bytes = max_bytes
        self._unswept = max_bytes

    def through(self, digest: str, key: str, spans: Sequence[Span], fetch: Fetch) -> list[bytes]:
        """Checksummed spans of a file of the site with `digest`, from `fetch` unless they are kept."""
        names = {span: hashlib.sha256(f"{digest} {key} {span}".encode()).hexdigest()[:32] for span in spans}
        found = {span: data for span in spans if (data := self._kept(self._folder / names[span]))}
        if missing := [span for span in spans if span not in found]:
            for span, data in zip(missing, fetch(missing), strict=True):
                found[span] = data
                if is_intact(data) and len(data) <= self._max_bytes:
                    # A cache that cannot be written only costs time.
                    with suppress(OSError):
                        self._keep(self._folder / names[span], data)
        return [found[span] for span in spans]

    @staticmethod
    def _kept(path: Path) -> bytes | None:
        with suppress(OSError):
            if is_intact(data := path.read_bytes()):
                os.utime(path)
                return data
        return None

    def _keep(self, path: Path, data: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_bytes(data)
        partial.replace(path)
        self._unswept += len(data)
        if self._unswept >= _SWEEP_SHARE * self._max_bytes:
            self._unswept = 0
            self._sweep()

    def _sweep(self) -> None:
        kept = []
        for entry in os.scandir(self._folder):
            with suppress(OSError):
                status = entry.stat()
                kept.append((status.st_mtime_ns, status.st_size, entry.path))
        total = 0
        for _, size, path in sorted(kept, reverse=True):
            total += size
            if total > self._max_bytes * (1 - _SWEEP_SHARE):
                Path(path).unlink(missing_ok=True)
