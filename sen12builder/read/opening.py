"""Opens a file by the fast path where it can, and through GDAL where it cannot."""

from dataclasses import replace

from sen12builder.net.fetch import Body
from sen12builder.read.cache import TileCache
from sen12builder.read.raster import Raster, RemoteFile
from sen12builder.read.tiff import Layout, NeedMoreBytes, parse_header
from sen12builder.read.tiles import TiledRaster
from sen12builder.support import runtime

# Enough for the tile list of a Sentinel-2 band, and for that of a radar slice.
SHORT_HEADER_BYTES = 8 << 10
LONG_HEADER_BYTES = 64 << 10
MAX_HEADER_BYTES = 4 << 20
# Enough of a file's start to tell its format.
MAGIC_BYTES = 16


class Neighbourhood:
    """The headers and tiles that neighbouring sites share."""

    def __init__(self) -> None:
        self.headers: runtime.Shared[tuple[Layout | None, Body]] = runtime.Shared(4096)
        self.tiles = TileCache()


async def open_raster(
    file: RemoteFile, header_bytes: int = SHORT_HEADER_BYTES, neighbourhood: Neighbourhood | None = None, band: int = 1
) -> Raster:
    """Open a `band` of `file`, in one request if its header is no longer than `header_bytes`."""
    if neighbourhood:
        layout, start = await neighbourhood.headers.get(file.href, lambda: _header(file, header_bytes))
    else:
        layout, start = await _header(file, header_bytes)
    if layout and band == 1:
        return TiledRaster(file, layout, start.version, neighbourhood.tiles if neighbourhood else None)
    from sen12builder.read.gdal import GdalRaster

    return await GdalRaster.open(file, start, band)


async def _header(file: RemoteFile, length: int) -> tuple[Layout | None, Body]:
    """The file's layout, which is None if it is one for GDAL, and its first bytes."""

    async def parse(body: Body) -> tuple[Layout | None, Body] | int:
        """The answer, or else how many bytes it takes."""
        start = replace(body, data=body.data[:MAGIC_BYTES])
        try:
            return parse_header(body.data, body.file_bytes), start
        except NeedMoreBytes as need:
            if need.stop > MAX_HEADER_BYTES:
                return None, start
            return need.stop

    while True:
        answer = await file.fetch(parse, (0, length))
        if not isinstance(answer, int):
            return answer
        length = max(answer + SHORT_HEADER_BYTES, 2 * length)
