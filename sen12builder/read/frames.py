"""Harmonises the scenes of an overpass and mosaics them into one frame."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

import numpy as np

from sen12builder.bands import DB_SCALE, POLARISATIONS, RADAR_NO_DATA, Array, Scl
from sen12builder.catalog.scene import Scene
from sen12builder.errors import InputError, SourceLostError
from sen12builder.grid import Grid
from sen12builder.imaging import validity
from sen12builder.net.fetch import Fetcher, Signer
from sen12builder.read.opening import LONG_HEADER_BYTES, SHORT_HEADER_BYTES, Neighbourhood, open_raster
from sen12builder.read.raster import Raster, RemoteFile
from sen12builder.read.regrid import Piece, place, read_piece
from sen12builder.support import runtime

# From version 2.90, ESA's processor writes zeros along a scene's edges, where it left faint noise before.
CLEAN_BORDERS_SINCE = datetime(2018, 3, 14, tzinfo=UTC)
# Below this is a code for no data, whether or not the file declares it.
LEAST_DB = -300


class Access(Protocol):
    """The way to one provider's files."""

    @property
    def fetcher(self) -> Fetcher:
        """What makes the requests."""

    def signer(self, collection: str) -> Signer:
        """What signs them."""

    def address(self, href: str) -> str:
        """Where a file that an item links to is read."""

    def band_number(self, collection: str, layer: str) -> int | None:
        """Which band of its file a layer is, if the profile says."""


@dataclass
class Frame:
    """Layers on one grid, as (layer, y, x). `valid` is true where all have data; `sources` gave some.

    `measured` are the valid pixels that no other scene could better. They differ only where one is saturated.
    """

    pixels: Array
    valid: Array
    measured: Array
    sources: list[Scene]

    @classmethod
    def of(cls, scene: Scene, pixels: Array, valid: Array, measured: Array | None = None) -> "Frame":
        """What one scene gives."""
        return cls(pixels, valid, valid if measured is None else measured, [scene] if valid.any() else [])


@dataclass(frozen=True)
class Reader:
    """Reads frames from the provider of each product. The sites of its `neighbourhood` lie within `shared`."""

    providers: Mapping[str, Access]
    neighbourhood: Neighbourhood | None = None
    shared: Grid | None = None

    async def optical(self, scenes: Sequence[Scene], bands: Sequence[str], grid: Grid, margin: int = 0) -> Frame:
        """uint16 reflectance x 10000 without the offset, 0 for no data. The last band may be SCL.

        The outer `margin` pixels of `grid` are only context, and no further scene is read for their sake.
        """

        async def read(scene: Scene) -> Frame:
            pieces = await runtime.together(self.piece(scene, band, grid) for band in bands)
            return await runtime.compute(_optical_frame, scene, bands, pieces, grid)

        return await mosaic(scenes, read, margin)

    async def radar(self, scenes: Sequence[Scene], grid: Grid) -> Frame:
        """VV and VH of terrain-corrected scenes, as int16 hundredths of a dB."""

        async def read(scene: Scene) -> Frame:
            pieces = await runtime.together(self.piece(scene, pol, grid) for pol in POLARISATIONS)
            return await runtime.compute(_radar_frame, scene, pieces, grid)

        return await mosaic(scenes, read)

    def file(self, scene: Scene, layer: str) -> RemoteFile:
        """One of a scene's files."""
        provider = self.providers[scene.product]
        return RemoteFile(provider.address(scene.hrefs[layer]), provider.fetcher, provider.signer(scene.collection))

    async def open(self, scene: Scene, layer: str) -> Raster:
        """One of a scene's rasters."""
        band = self.providers[scene.product].band_number(scene.collection, layer)
        raster = await open_raster(self.file(scene, layer), self.header_bytes(scene), self.neighbourhood, band or 1)
        if band is None and raster.header.band_count > 1:
            raise InputError(
                f"{self.file(scene, layer)} has {raster.header.band_count} bands. Say in the profile which is {layer}, "
                f"such as band_numbers = {{ {layer} = 1 }} under [collections.{scene.collection}]."
            )
        return raster

    @staticmethod
    def header_bytes(scene: Scene) -> int:
        """How much of a file's start is asked for at first."""
        return LONG_HEADER_BYTES if scene.product in ("rtc", "grd") else SHORT_HEADER_BYTES

    async def piece(self, scene: Scene, layer: str, grid: Grid) -> Piece | None:
        """What `grid` needs of one of a scene's rasters."""
        raster = await self.open(scene, layer)
        if raster.header.grid is None:
            raise SourceLostError(f"{self.file(scene, layer)} has no north-up grid with an EPSG code")
        return await read_piece(raster, raster.header.grid, grid, self.shared)


async def mosaic(scenes: Sequence[Scene], read: Callable[[Scene], Awaitable[Frame]], margin: int = 0) -> Frame:
    """Read scenes in order until the frame is full. A pixel takes all its layers from one scene.

    A lost scene may be made up for by others, but never by no-data.
    """
    frame = None
    lost = None
    for scene in scenes:
        try:
            part = await read(scene)
        except SourceLostError as error:
            lost = lost or error
            continue
        frame = part if frame is None else await runtime.compute(_fill, frame, part)
        if _is_full(frame.measured, margin):
            return frame
    if lost and not (frame and _is_full(frame.valid, margin)):
        raise lost
    if frame is None:
        raise SourceLostError("the overpass has no scene")
    return frame


def _is_full(flags: Array, margin: int) -> bool:
    height, width = flags.shape
    return bool(flags[margin : height - margin, margin : width - margin].all())


def _fill(frame: Frame, part: Frame) -> Frame:
    gained = (part.valid & ~frame.valid) | (part.measured & ~frame.measured)
    if not gained.any():
        return frame
    np.copyto(frame.pixels, part.pixels, where=gained)
    return Frame(frame.pixels, frame.valid | gained, frame.measured | part.measured, frame.sources + part.sources)


def _optical_frame(scene: Scene, layers: Sequence[str], pieces: Sequence[Piece | None], grid: Grid) -> Frame:
    pixels = np.empty((len(layers), *grid.shape), np.uint16)
    for layer, piece, out in zip(layers, pieces, pixels, strict=True):
        if piece is None:
            out.fill(0)
            continue
        if piece.pixels.dtype.kind not in "ui":
            raise SourceLostError(f"{layer} of {scene.id} holds {piece.pixels.dtype}, not digital numbers")
        offset = 0 if layer == "SCL" else scene.offset
        place(_reflectance(piece, offset), piece.grid, grid, out, "nearest", 0)
    bands = [layer for layer in layers if layer != "SCL"]
    scl = pixels[-1] if "SCL" in layers else None
    if not bands:
        return Frame.of(scene, pixels, pixels[0] != Scl.NO_DATA, pixels[0] > Scl.DEFECTIVE)
    reflectance = pixels[: len(bands)]
    valid = validity.settle_optical(reflectance, bands, scl, is_l2a=scene.product == "l2a")
    return Frame.of(scene, pixels, valid, validity.unclipped(reflectance, valid))


def _reflectance(piece: Piece, offset: int) -> Array:
    """Zero is no data whether or not the file says so. Reflectance at or below zero becomes 1."""
    numbers = piece.pixels
    if not offset and not piece.no_data and numbers.dtype.kind == "u":
        return numbers.astype(np.uint16, copy=False)
    present = numbers != 0
    if piece.no_data:
        present &= numbers != piece.no_data
    reflectance: Array = np.maximum(numbers, offset + 1).astype(np.uint16, copy=False)
    reflectance -= offset
    reflectance *= present
    return reflectance


def _radar_frame(scene: Scene, pieces: Sequence[Piece | None], grid: Grid) -> Frame:
    """It is settled on the files' own grid, so that no border blends into the pixels beside it."""
    power = np.zeros((len(pieces), *grid.shape), np.float32)
    vv, vh = pieces
    if vv and vh:
        source = np.empty((len(pieces), *vv.grid.shape), np.float32)
        for piece, out in zip((vv, vh), source, strict=True):
            place(_power(piece, scene.units), piece.grid, vv.grid, out, "bilinear", np.nan)
        validity.settle_radar(source, may_have_border_noise=scene.time < CLEAN_BORDERS_SINCE)
        for image, out in zip(source, power, strict=True):
            place(image, vv.grid, grid, out, "bilinear", 0)
    return backscatter_frame(power, scene)


def _power(piece: Piece, units: str) -> Array:
    """Linear power, with NaN for no data."""
    values = piece.pixels.astype(np.float32, copy=False)
    absent = np.isinf(values) | (values == piece.no_data)
    if units == "db":
        absent |= values < LEAST_DB
        values = 10 ** (values.clip(LEAST_DB, -LEAST_DB) / 10)
    values[absent] = np.nan
    return values


def backscatter_frame(power: Array, scene: Scene) -> Frame:
    """The stored form of float32 linear power, in which 0 is no data. It overwrites `power`."""
    present = power > 0
    # NumPy's natural logarithm is four times as fast as its common one.
    np.log(power.clip(1e-30, 1e30, out=power), out=power)
    power *= 10 * DB_SCALE / math.log(10)
    pixels = np.rint(power, out=power).astype(np.int16)
    valid = present[0] & present[1]
    if not valid.all():
        pixels[~present] = RADAR_NO_DATA
    return Frame.of(scene, pixels, valid)
