"""What all sources of layers have in common."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from sen12builder.errors import InputError
from sen12builder.store.added import AddedLayer
from sen12builder.store.keys import fingerprint
from sen12builder.store.writer import SiteWriter
from sen12builder.support.quota import Quota

HASHED_PARTS = 1024
PART_BYTES = 1 << 20
# A table, its encoding, a coordinate system, and a raster's place.
_SIDECARS = (".dbf", ".cpg", ".prj", ".tfw", ".wld")


@dataclass(frozen=True)
class LayerTask:
    """One site, with its own `part` of a file that the workers do not open."""

    id: str
    part: Any = None


class LayerSource(Protocol):
    """It must pickle."""

    @property
    def added(self) -> AddedLayer:
        """The layer that it gives."""

    async def fill(self, writer: SiteWriter, task: LayerTask, quota: Quota) -> bool:
        """Add the layer to a stored site. Returns whether it had all that it should have there."""


def local_content_key(path: Path) -> str:
    """A fingerprint of a file's bytes, with those of the files that belong to it. Of a huge one, parts must do."""
    parts = []
    beside = (path.with_suffix(case(suffix)) for suffix in _SIDECARS for case in (str.lower, str.upper))
    for one in (path, *{file.suffix.lower(): file for file in beside if file.is_file()}.values()):
        try:
            size = one.stat().st_size
            with one.open("rb") as file:
                for start in range(0, size, max(size // HASHED_PARTS, PART_BYTES)):
                    file.seek(start)
                    parts.append(f"{size} {zlib.crc32(file.read(PART_BYTES))}")
        except OSError as error:
            raise InputError(f"Cannot read {one}: {error.strerror}. Check the path.") from None
    return fingerprint(" ".join(parts).encode())
