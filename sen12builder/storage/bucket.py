"""A dataset in an object store, where nothing can be renamed."""

import re
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from sen12builder.errors import StorageError
from sen12builder.storage import relay
from sen12builder.storage.clients import client
from sen12builder.storage.location import in_threads

LAST_FILE = "zarr.json"
# A writer that has not renewed its claim for this long is dead.
LEASE_S = 60.0
PART_BYTES, MAX_PARTS = 16 << 20, 9000


@dataclass(frozen=True)
class Bucket:
    """A prefix in S3, Google Cloud Storage or Azure."""

    url: str

    def __str__(self) -> str:
        return self.url

    def read(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """A file, or a span of it."""
        return bytes(self._ask("read", key, span))

    def size(self, key: str) -> int:
        """A file's length."""
        return int(self._ask("head", key)["size"])

    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder."""
        listed = self._ask("list_with_delimiter", folder or None)
        paths = [*listed["common_prefixes"], *(entry["path"] for entry in listed["objects"])]
        return sorted(path.rpartition("/")[2] for path in paths if path and path != folder)

    def write(self, key: str, data: bytes, *, replace: bool = True) -> bool:
        """Write a file whole or not at all."""
        try:
            self._ask("put", key, data, mode="overwrite" if replace else "create")
        except FileExistsError:
            return False
        return True

    def remove(self, key: str) -> None:
        """Remove a file, if it is there."""
        with suppress(FileNotFoundError):
            self._ask("delete", key)

    def remove_folder(self, folder: str) -> None:
        """Remove a folder, starting with what makes it visible."""
        self.remove(f"{folder}/{LAST_FILE}")
        in_threads(self, self.remove, self._ask("keys", folder))

    def move(self, source: str, target: str) -> None:
        """Put one file in another's place."""
        self._ask("rename", source, target)

    def scratch(self) -> Path:
        """Under `TMPDIR`."""
        return Path(tempfile.gettempdir())

    def publish(self, prepared: Path, folder: str, digest: str) -> None:
        """Upload a folder with its `zarr.json` last.

        Writers of the same `digest` write the same bytes, so they may overlap. One of another waits.
        """
        claim = f"claims/{folder}"
        if self._claimed(claim, folder, digest):
            with self._renewing(claim, digest) as lost:
                files = [path.relative_to(prepared).as_posix() for path in prepared.rglob("*") if path.is_file()]

                def upload(name: str) -> None:
                    if lost():
                        raise StorageError(f"Another build took over {self}/{folder}. Run this again.")
                    part_bytes = max(PART_BYTES, (prepared / name).stat().st_size // MAX_PARTS)
                    self._ask("put", f"{folder}/{name}", prepared / name, chunk_size=part_bytes, max_concurrency=4)

                in_threads(self, upload, [name for name in files if name != LAST_FILE])
                upload(LAST_FILE)
        self.remove(claim)

    def _claimed(self, claim: str, folder: str, digest: str) -> bool:
        """Wait for the right to write a folder. False if another writer has finished it."""
        seen, seen_at = None, time.monotonic()
        while True:
            held = digest.encode() if self.write(claim, digest.encode(), replace=False) else self._holder(claim)
            with suppress(FileNotFoundError):
                self.size(f"{folder}/{LAST_FILE}")
                return False
            if held.startswith(digest.encode()):
                return True
            if held != seen:
                seen, seen_at = held, time.monotonic()
            elif time.monotonic() - seen_at > LEASE_S:
                self.remove(claim)
            time.sleep(LEASE_S / 60)

    def _holder(self, claim: str) -> bytes:
        try:
            return self.read(claim)
        except FileNotFoundError:
            return b""

    @contextmanager
    def _renewing(self, claim: str, digest: str) -> Iterator[Any]:
        done, renewed_at = threading.Event(), [time.monotonic()]

        def lost() -> bool:
            return time.monotonic() - renewed_at[0] > 0.75 * LEASE_S

        def renew() -> None:
            while not done.wait(LEASE_S / 6) and not lost():
                with suppress(OSError, StorageError):
                    began = time.monotonic()
                    self.write(claim, f"{digest} {time.time()}".encode())
                    renewed_at[0] = began

        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield lost
        finally:
            done.set()
            renewer.join()

    def _ask(self, action: str, *args: Any, **options: Any) -> Any:
        return relay.call(_perform, self.url, action, args, options)


def _perform(url: str, action: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    store = client(url)
    try:
        if action == "read":
            key, span = args
            return bytes(store.get(key, options={"range": span} if span else {}).bytes())
        if action == "keys":
            return [entry["path"] for page in store.list(*args) for entry in page]
        return getattr(store, action)(*args, **options)
    except (AlreadyExistsError, PreconditionError):
        raise FileExistsError(args[0]) from None
    except (BaseError, FileNotFoundError) as error:
        text = str(error)
        if "NoSuchBucket" not in text and isinstance(error, FileNotFoundError):
            raise FileNotFoundError(args[0]) from None
        if "InvalidRange" in text or "Range Not Satisfiable" in text:
            return b""
        # The library quotes the address, whose query may hold a signature, and the answer, which may name a key.
        code = "".join(re.findall(r"<Code>(\w+)</Code>", text)[:1])
        reason = code or re.sub(r"\?\S+", "", text.splitlines()[0].partition("<")[0])
        raise StorageError(f"Cannot use {url}: {reason}. Check the bucket, its region and the credentials.") from None


def zarr_store(url: str) -> Any:
    """What zarr-python reads the group at `url` through."""
    from zarr.storage import ObjectStore

    return ObjectStore(relay.call(client, url), read_only=True)
