"""A dataset in an object store, where nothing can be renamed."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from sen12builder.errors import StorageError
from sen12builder.storage import relay
from sen12builder.storage.claims import Claim
from sen12builder.storage.clients import client
from sen12builder.storage.location import LAST_FILE, Span, in_threads
from sen12builder.storage.scratch import workspace

PART_BYTES = 16 << 20
MAX_PARTS = 9000
# Fetching this much in vain takes less time than another request.
MAX_GAP_BYTES = 512 << 10
# S3 copies no larger object in one request.
MAX_COPY_BYTES = 5 * 10**9


@dataclass(frozen=True)
class Bucket:
    """A `Location` under a prefix in S3, Google Cloud Storage or Azure."""

    url: str
    is_local = False

    def __str__(self) -> str:
        return self.url

    def read(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """A file, or a span of it."""
        return bytes(self._ask("read", key, span))

    def read_spans(self, key: str, spans: Sequence[Span]) -> list[bytes]:
        """Several parts of a file. Those that follow closely on each other take one request."""
        runs: list[list[Span]] = []
        for span in spans:
            if not runs or not 0 <= span[0] - runs[-1][-1][1] <= MAX_GAP_BYTES:
                runs.append([])
            runs[-1].append(span)
        parts = []
        for run in runs:
            first = run[0][0]
            data = self.read(key, (first, run[-1][1]))
            parts += [data[start - first : stop - first] for start, stop in run]
        return parts

    def size(self, key: str) -> int:
        """A file's length."""
        return int(self._ask("head", key)["size"])

    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder."""
        listed = self._ask("list_with_delimiter", folder or None)
        paths = [*listed["common_prefixes"], *(entry["path"] for entry in listed["objects"])]
        return sorted(path.rpartition("/")[2] for path in paths if path and path != folder)

    def keys(self, folder: str) -> list[str]:
        """Every file under a folder."""
        return [key.removeprefix(f"{folder}/") for key in self._ask("keys", folder)]

    def download(self, key: str, path: Path) -> None:
        """Fetch a file, part by part."""
        size = self.size(key)
        with path.open("wb") as file:
            for start in range(0, size, PART_BYTES):
                file.write(self.read(key, (start, min(start + PART_BYTES, size))))

    def zarr_store(self, folder: str) -> Any:
        """A store that is read through obstore."""
        from zarr.storage import ObjectStore

        return ObjectStore(relay.call(client, f"{self.url}/{folder}"), read_only=True)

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
        if self.size(source) <= MAX_COPY_BYTES:
            self._ask("rename", source, target)
            return
        with workspace(self) as folder:
            self.download(source, folder / "file")
            self.take_in(folder / "file", target)
        self.remove(source)

    def scratch(self) -> Path:
        """Under `TMPDIR`."""
        return Path(tempfile.gettempdir())

    def publish(self, prepared: Path, folder: str, digest: str) -> None:
        """Upload a folder with its `zarr.json` last, while no writer of other bytes does."""
        claim = Claim(self, folder, digest)

        def upload(name: str) -> None:
            claim.require_held()
            self.take_in(prepared / name, f"{folder}/{name}")

        if claim.acquire():
            names = [path.relative_to(prepared).as_posix() for path in prepared.rglob("*") if path.is_file()]
            with claim.renewed():
                in_threads(self, upload, [name for name in names if name != LAST_FILE])
                upload(LAST_FILE)
        claim.release()

    def take_in(self, path: Path, key: str) -> None:
        """Upload a file, part by part."""
        part_bytes = max(PART_BYTES, path.stat().st_size // MAX_PARTS)
        self._ask("put", key, path, chunk_size=part_bytes, max_concurrency=4)

    def _ask(self, action: str, *args: Any, **options: Any) -> Any:
        """Call one of obstore's methods, or `read` or `keys`. All of it must pickle, to pass the relay."""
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
        if isinstance(error, FileNotFoundError) and "NoSuchBucket" not in text:
            raise FileNotFoundError(args[0]) from None
        # As a file gives nothing past its end.
        if "InvalidRange" in text or "Range Not Satisfiable" in text:
            return b""
        advice = "Check the bucket, its region and the credentials."
        raise StorageError(f"Cannot use {url}: {_without_secrets(text)}. {advice}") from None


def _without_secrets(message: str) -> str:
    """obstore quotes the address, whose query may hold a signature, and the answer, which may name a key."""
    if code := re.search(r"<Code>(\w+)</Code>", message):
        return code[1]
    before_answer = message.splitlines()[0].partition("<")[0]
    return re.sub(r"\?\S+", "", before_answer)
