"""The right to write a folder in a bucket, where nothing can be renamed into place."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sen12builder.errors import StorageError
from sen12builder.storage.location import LAST_FILE, Location

CLAIMS = "claims"
# A writer that has not renewed its claim for this long is dead.
LEASE_S = 60.0


class Claim:
    """A file that names the digest being written. Writers of one digest write the same bytes, so they may overlap."""

    def __init__(self, location: Location, folder: str, digest: str) -> None:
        self._location = location
        self._folder = folder
        self._digest = digest.encode()
        self._key = f"{CLAIMS}/{folder}"
        self._renewed_at = time.monotonic()

    def acquire(self) -> bool:
        """Wait for the right to write. False if another writer has finished the folder."""
        last_seen = None
        unchanged_since = time.monotonic()
        while True:
            holder = self._take_or_read()
            if self._is_finished():
                return False
            if holder.startswith(self._digest):
                return True
            if holder != last_seen:
                last_seen = holder
                unchanged_since = time.monotonic()
            elif time.monotonic() - unchanged_since > LEASE_S:
                self.release()
            time.sleep(LEASE_S / 60)

    def release(self) -> None:
        """Let others write."""
        self._location.remove(self._key)

    @contextmanager
    def renewed(self) -> Iterator[None]:
        """Keep the claim alive during the block."""
        self._renewed_at = time.monotonic()
        done = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(done,), daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()

    def require_held(self) -> None:
        """Refuse to go on once others may take this writer for dead."""
        if self._has_lapsed():
            raise StorageError(f"Another build took over {self._location}/{self._folder}. Run this again.")

    def _has_lapsed(self) -> bool:
        return time.monotonic() - self._renewed_at > 0.75 * LEASE_S

    def _renew_until(self, done: threading.Event) -> None:
        while not done.wait(LEASE_S / 6) and not self._has_lapsed():
            with suppress(OSError, StorageError):
                began = time.monotonic()
                self._location.write(self._key, b"%s %f" % (self._digest, time.time()))
                self._renewed_at = began

    def _take_or_read(self) -> bytes:
        if self._location.write(self._key, self._digest, replace=False):
            return self._digest
        try:
            return self._location.read(self._key)
        except FileNotFoundError:
            return b""

    def _is_finished(self) -> bool:
        try:
            self._location.size(f"{self._folder}/{LAST_FILE}")
        except FileNotFoundError:
            return False
        return True
