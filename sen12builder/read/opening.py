"""Opens a file by a fast path where it can, and through GDAL where it cannot.

GDAL is imported late, because GeoTIFFs do not need it.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sen12builder.net.fetch import Body, UndecodableError
from sen12builder.read.cache import TileCache
from sen12builder.read.codestream import parse_codestream
from sen12builder.read.raster import Raster, RemoteFile
from sen12builder.read.tiff import JP2_MAGIC, Layout, NeedMoreBytes, parse_header
from sen12builder.read.tiles import TiledRaster
from sen12builder.support import runtime

if TYPE_CHECKING:
    from sen12builder.read.jp2 import Jp2Header

# Enough for the tile list of a Sentinel-2 band, and for that of a radar slice.
SHORT_HEADER_BYTES = 8 << 10
LONG_HEADER_BYTES = 64 << 10
MAX_HEADER_BYTES = 4 << 20
# Enough of a file's start to tell its format.
MAGIC_BYTES = 16


@dataclass(frozen=True)
class _Opened:
    """A file's first bytes, and its `header`, which is None if it is one for GDAL."""

    header: "Layout | Jp2Header | None"
    start: Body
    gives_hashes: bool


class Neighbourhood:
    """The headers and tiles that neighbouring sites share."""

    def __init__(self) -> None:
        self.headers: runtime.Shared[_Opened] = runtime.Shared(4096)
        self.tiles = TileCache()


async def open_raster(
    file: RemoteFile, header_bytes: int = SHORT_HEADER_BYTES, neighbourhood: Neighbourhood | None = None, band: int = 1
) -> Raster:
    """Open a `band` of `file`, in one request if its header is no longer than `header_bytes`."""
    if neighbourhood:
        opened = await neighbourhood.headers.get(file.href, lambda: _open(file, header_bytes))
    else:
        opened = await _open(file, header_bytes)
    cache = neighbourhood.tiles if neighbourhood else None
    if opened.header is None or band != 1:
        from sen12builder.read.gdal import GdalRaster

        return await GdalRaster.open(file, opened.start, band)
    if isinstance(opened.header, Layout):
        return TiledRaster(file, opened.header, opened.start.version, cache, opened.gives_hashes)
    from sen12builder.read.jp2 import Jp2Raster

    return Jp2Raster(file, opened.header, opened.start, cache)


async def _open(file: RemoteFile, length: int) -> _Opened:
    has_mismatched = False

    async def parse(body: Body) -> _Opened | int:
        """The answer, or else how many bytes it takes."""
        nonlocal has_mismatched
        gives_hashes = body.matches_its_hash()
        # If it never matches, the hash is that of the whole file.
        if body.md5 and not gives_hashes and not has_mismatched:
            has_mismatched = True
            raise UndecodableError("its header does not match its hash")
        start = replace(body, data=body.data[:MAGIC_BYTES])
        try:
            if body.data.startswith(JP2_MAGIC):
                return _Opened(await runtime.compute(_jp2_header, body), start, gives_hashes)
            return _Opened(parse_header(body.data, body.file_bytes), start, gives_hashes)
        except NeedMoreBytes as need:
            return need.stop if need.stop <= min(MAX_HEADER_BYTES, body.file_bytes) else _Opened(None, start, False)

    while True:
        answer = await file.fetch(parse, (0, length), hashed=True)
        if not isinstance(answer, int):
            return answer
        length = min(max(answer + SHORT_HEADER_BYTES, 2 * length), MAX_HEADER_BYTES)


def _jp2_header(body: Body) -> "Jp2Header | None":
    from sen12builder.read.gdal import grid_in_jp2_header
    from sen12builder.read.jp2 import Jp2Header

    codestream = parse_codestream(body.data, body.file_bytes)
    if codestream is None:
        return None
    grid, no_data = grid_in_jp2_header(body.data)
    return Jp2Header(codestream, grid, no_data, body.data) if grid else None
