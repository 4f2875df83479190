"""What both ways of reading a file offer: one band, read by windows."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import UnavailableError
from sen12builder.grid import Grid
from sen12builder.net.addresses import public
from sen12builder.net.fetch import Body, Fetcher, Signer

T = TypeVar("T")


@dataclass(frozen=True)
class RemoteFile:
    """A file, with the means to fetch it."""

    href: str
    fetcher: Fetcher
    signer: Signer

    async def fetch(
        self,
        decode: Callable[[Body], Awaitable[T]],
        span: tuple[int, int] | None = None,
        version: str | None = None,
        *,
        hashed: bool = False,
    ) -> T:
        """Decode the file or a span of it. It must still be the `version` whose header was read."""

        async def decode_same_version(body: Body) -> T:
            if version and body.version and body.version != version:
                raise UnavailableError(f"{self} was replaced while it was being read")
            return await decode(body)

        return await self.fetcher.file(self.href, self.signer, decode_same_version, span, hashed=hashed)

    def __str__(self) -> str:
        return public(self.href)


class Description(Protocol):
    """What a file's header says. `grid` is None in radar geometry."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows, then columns."""

    @property
    def grid(self) -> Grid | None:
        """The file's own georeferencing, which counts for more than its item's."""

    @property
    def band_count(self) -> int:
        """How many bands it has, of which one is read."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its pixels."""

    @property
    def no_data(self) -> float | None:
        """The value that it declares as no data."""


class Raster(Protocol):
    """An open file. A read gives the true pixels or raises; it never passes a failure off as no data."""

    @property
    def header(self) -> Description:
        """What the file says of itself."""

    async def read(self, rows: range, columns: range, shared_rows: int | None = None) -> Array:
        """A window that lies inside the file. Its neighbours need only the first `shared_rows`, if that is known."""
