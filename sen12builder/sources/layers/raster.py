"""A user's raster as a layer. GDAL warps it, and reads only what each site needs."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
import rasterio
import rasterio.warp
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from sen12builder.bands import Array
from sen12builder.catalog.credentials import CollectionSigner
from sen12builder.catalog.profile import Profile
from sen12builder.errors import InputError, SourceLostError
from sen12builder.grid import Grid
from sen12builder.net.addresses import is_local, public
from sen12builder.net.fetch import Fetcher, Limits, raw
from sen12builder.read.gdal import BLOCK_BYTES, GdalFile
from sen12builder.read.raster import RemoteFile
from sen12builder.sources.layers.source import LayerTask, local_content_key
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import explained
from sen12builder.store.added import MAX_CLASSES, AddedLayer, Held
from sen12builder.store.keys import fingerprint
from sen12builder.store.layers import Category
from sen12builder.store.writer import SiteWriter
from sen12builder.support import runtime
from sen12builder.support.quota import Quota

T = TypeVar("T")
Resampling = Literal["nearest", "bilinear"]

MAX_BANDS = 256
REMOTE_HASHED_PARTS = 16
REMOTE_PART_BYTES = 8 << 10
ALPHA_SAMPLE_PX = 512
LEAST_SHARE_OPAQUE_OR_CLEAR = 0.9
# What has room for every value of a type, and for one more that means no data.
_WIDER = {"uint8": "int16", "int8": "int16", "uint16": "int32", "int16": "int32"}
# torch can neither compare nor flip the wider unsigned types.
_KEPT = ("uint8", "int8", "int16", "int32", "int64")


@dataclass(frozen=True)
class RasterLayer:
    """The raster at an `address`, which may hold a signature that is never stored."""

    added: AddedLayer
    address: str

    @classmethod
    def open(cls, name: str, address: str, resampling: Resampling | None, credit: str) -> Self:
        """Whole numbers count as classes, unless they are to be interpolated."""

        async def describe() -> AddedLayer:
            origin = {"file": public(address), "content": await _content_key(address), "resampling": resampling}
            return await _with_dataset(address, lambda dataset: _described(dataset, name, origin, credit))

        try:
            return cls(runtime.wait(describe()), address)
        except SourceLostError as error:
            raise InputError(f"{str(error).rstrip('.')}. Give a raster, or shapes in a format of regions.") from None

    async def fill(self, writer: SiteWriter, task: LayerTask, quota: Quota) -> bool:
        """Ground that the raster does not cover is no data."""
        image = await _with_dataset(self.address, lambda dataset: self._warped(dataset, writer.site.grid))
        await runtime.compute(writer.add_static, Held(self.added), image)
        return True

    def _warped(self, dataset: Any, grid: Grid) -> Array:
        layer = self.added.layer
        image = np.full((len(layer.labels or [1]), *grid.shape), layer.no_data, layer.dtype)
        method = self.added.origin["resampling"] or ("nearest" if layer.categorical else "bilinear")
        # Band by band, or a pixel that one band lacks would count as data in it.
        for number, band in enumerate(image, 1):
            rasterio.warp.reproject(
                rasterio.band(dataset, number),
                band,
                dst_transform=grid.affine,
                dst_crs=f"EPSG:{grid.epsg}",
                dst_nodata=layer.no_data,
                src_alpha=dataset.count if dataset.count > len(image) else 0,
                resampling=rasterio.warp.Resampling[method],
            )
            if not layer.categorical:
                band *= dataset.scales[number - 1]
                band += dataset.offsets[number - 1]
        return image if layer.labels else image[0]


def _described(dataset: Any, name: str, origin: dict[str, Any], credit: str) -> AddedLayer:
    file = origin["file"]
    if not dataset.crs or dataset.transform.is_identity:
        raise InputError(f"{file} does not say where it lies. Save it with its coordinate system, as a GeoTIFF.")
    count = dataset.count - _has_alpha(dataset)
    dtype = np.result_type(*dataset.dtypes) if count and "complex" not in dataset.dtypes[0] else None
    if dtype is None or count > MAX_BANDS:
        raise InputError(f"{file} must have from 1 to {MAX_BANDS} bands of real numbers. Save those that you need.")
    names = dataset.descriptions[:count]
    labels = names if all(names) and len(set(names)) == count else map(str, range(1, count + 1))
    floats = AddedLayer(
        name, origin, labels=tuple(labels) if count > 1 else (), unit=dataset.units[0] or "", credit=credit
    )

    is_scaled = set(dataset.scales) != {1} or set(dataset.offsets) != {0}
    is_whole = dtype.kind in "ui" and not is_scaled
    if origin["resampling"] == "bilinear" or not is_whole:
        return floats
    stored, no_data = _type_with_no_data(dtype, dataset.nodata)
    return replace(floats, dtype=stored, no_data=no_data, categorical=True, classes=_classes(dataset, no_data))


def _has_alpha(dataset: Any) -> bool:
    """GDAL calls any fourth band of bytes alpha, also a near infrared. So its middle must look like transparency."""
    if dataset.count == 1 or dataset.colorinterp[-1] != rasterio.enums.ColorInterp.alpha:
        return False
    starts = (max(length - ALPHA_SAMPLE_PX, 0) // 2 for length in dataset.shape)
    band = dataset.read(dataset.count, window=tuple((start, start + ALPHA_SAMPLE_PX) for start in starts))
    return bool(np.isin(band, (0, 255, 65535)).mean() >= LEAST_SHARE_OPAQUE_OR_CLEAR)


def _type_with_no_data(dtype: np.dtype[Any], declared: float | None) -> tuple[str, int]:
    """A file that declares none may use every value, zero included."""
    limits = np.iinfo(dtype)
    if declared is not None and math.isfinite(declared) and limits.min <= declared <= limits.max:
        return dtype.name if dtype.name in _KEPT else _WIDER.get(dtype.name, "int64"), int(declared)
    wider = _WIDER.get(dtype.name, "int64")
    return wider, -1 if dtype.kind == "u" else max(int(np.iinfo(wider).min), -(2**53))


def _classes(dataset: Any, no_data: int) -> tuple[Category, ...]:
    """From its colour table, and the names that our own exports give them. Black is padding, but for one gap."""
    if dataset.colorinterp[0] != rasterio.enums.ColorInterp.palette:
        return ()
    names = dataset.tags(1)
    table = {value: colour for value, colour in dataset.colormap(1).items() if value != no_data}
    used = {value for value, colour in table.items() if any(colour[:3]) or f"CLASS_{value}" in names}
    between = {value for value in table if value < max(used, default=0)} - used
    if len(between) == 1:
        used |= between
    classes = [Category(value, names.get(f"CLASS_{value}", str(value)), table[value]) for value in sorted(used)]
    return tuple(classes) if len(classes) <= MAX_CLASSES else ()


async def _with_dataset(address: str, use: Callable[[Any], T]) -> T:
    if not is_local(address):
        return await (await _remote_file(address)).with_dataset(use)

    def opened() -> T:
        try:
            with rasterio.open(Path(address)) as dataset:
                return use(dataset)
        except (CPLE_BaseError, RasterioError) as error:
            raise SourceLostError(f"{address} cannot be read: {error.__cause__ or error}") from None

    return await runtime.compute(opened)


async def _remote_file(address: str) -> GdalFile:
    """Not by GDAL's own requests, which may give zeros for what failed."""
    if address.startswith(("http://", "https://")):
        file = RemoteFile(address, Fetcher(Limits()), CollectionSigner(Profile(name="", url=""), ""))
        return GdalFile.fetched(file, await file.fetch(raw, (0, BLOCK_BYTES)))
    folder, _, key = address.rpartition("/")
    bucket = locate(folder)

    def read_span(start: int, stop: int) -> bytes:
        with explained(bucket):
            return bucket.read(key, (start, stop))

    try:
        size = await asyncio.to_thread(bucket.size, key)
    except FileNotFoundError:
        raise SourceLostError(f"{public(address)} is not there") from None
    start = await asyncio.to_thread(read_span, 0, min(size, BLOCK_BYTES))
    return GdalFile(public(address), start, size, read_span, Limits().patience_s)


async def _content_key(address: str) -> str:
    """Tells another file from the same one in another place, without reading a whole country."""
    if is_local(address):
        return await asyncio.to_thread(local_content_key, Path(address))
    file = await _remote_file(address)
    # The starts of two uncompressed files may well be the same.
    starts = range(len(file.start), file.size, max(file.size // REMOTE_HASHED_PARTS, REMOTE_PART_BYTES))
    parts = await runtime.together(
        asyncio.to_thread(file.read_span, start, min(start + REMOTE_PART_BYTES, file.size)) for start in starts
    )
    return fingerprint(b"".join([f"{file.size} ".encode(), file.start, *parts]))
