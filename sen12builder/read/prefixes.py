"""Fetches a deflate tile only as far down as a site needs.

A prefix lacks deflate's own checksum, so each part of it must match the server's hash.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from isal import igzip_lib, isal_zlib

from sen12builder.bands import Array
from sen12builder.net.fetch import Body, UndecodableError, raw
from sen12builder.net.transport import MAX_HASHED_BYTES
from sen12builder.read.raster import RemoteFile
from sen12builder.read.tiff import Layout
from sen12builder.support import runtime

# Rows differ in how well they compress. Asking for this share of a tile more spares most second requests.
MARGIN = 0.01
MARGIN_BYTES = 1024
# A prefix that saves less is not worth its hash and its own request.
LEAST_SAVING = 0.1
LEAST_SAVED_BYTES = 16 << 10


def prefix_bytes(layout: Layout, tile: int, rows: int) -> int:
    """How much of a tile to ask for at first, for its first `rows`. It is all of it if little would be saved."""
    whole = int(layout.byte_counts[tile])
    top, _ = layout.corner(tile)
    # Below the image's edge, a tile holds only padding, which takes no room.
    share = rows / min(layout.tile_shape[0], layout.shape[0] - top)
    length = math.ceil(whole * (share + MARGIN)) + MARGIN_BYTES
    is_worth_it = whole - length >= max(LEAST_SAVING * whole, LEAST_SAVED_BYTES)
    return length if layout.is_deflate and is_worth_it and length <= MAX_HASHED_BYTES else whole


@dataclass
class _Prefix:
    """The start of a tile, and as much of the `wanted` bytes as it inflates to."""

    wanted: int
    packed: bytes = b""
    inflated: bytes = b""
    stream: Any = field(default_factory=isal_zlib.decompressobj)

    @property
    def is_whole(self) -> bool:
        """Whether it has all that is wanted."""
        return len(self.inflated) == self.wanted

    def extend(self, body: Body) -> bool:
        """Add the next part. Returns whether that can be trusted."""
        self.packed += body.data
        if not body.matches_its_hash():
            return False
        try:
            self.inflated += self.stream.decompress(body.data, self.wanted - len(self.inflated))
        except igzip_lib.IsalError:  # type: ignore[misc]
            return False
        return True

    def more_bytes(self, whole: int) -> int:
        """What the missing rows will take, at the rate of those so far, and a wider margin."""
        missing = (self.wanted - len(self.inflated)) / max(len(self.inflated), 1)
        return min(math.ceil(1.5 * missing * len(self.packed) + 3 * MARGIN * whole) + MARGIN_BYTES, MAX_HASHED_BYTES)


async def fetch_prefix(
    file: RemoteFile, layout: Layout, version: str | None, tile: int, rows: int, use: Callable[[Array], None]
) -> bool:
    """Have at least the first `rows` of a tile used, inflated and checked. False if it has to be fetched anew."""
    start, stop = layout.span(tile)
    prefix = _Prefix(rows * layout.row_bytes)

    def take(body: Body) -> bool:
        is_trusted = prefix.extend(body)
        if prefix.is_whole:
            use(np.frombuffer(prefix.inflated, np.uint8).reshape(rows, -1))
        return is_trusted

    position = start
    length = prefix_bytes(layout, tile, rows)
    while position + length < stop:
        body = await file.fetch(raw, (position, position + length), version, hashed=True)
        position += length
        if not await runtime.compute(take, body):
            break
        if prefix.is_whole:
            return True
        length = prefix.more_bytes(stop - start)

    rest = await file.fetch(raw, (position, stop), version)
    try:
        await runtime.compute(lambda: use(layout.inflate(prefix.packed + rest.data)))
    except UndecodableError:
        return False
    return True
