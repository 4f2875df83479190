"""Masks for any xarray cube, in memory or lazy."""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sen12builder.bands import L1C_BANDS, Array
from sen12builder.errors import InputError
from sen12builder.imaging import validity
from sen12builder.masks.masker import TEMPORAL_METRES, Date, Masker, MaskerLike, Observation
from sen12builder.support.runtime import cores

if TYPE_CHECKING:
    from xarray import DataArray

# A cube is cut by its own size alone, never by its chunks, into blocks with a margin of real context.
BLOCK_METRES = 40_960
MARGIN_METRES = 3_200
_DIMENSIONS = ("time", "band", "y", "x")


def compute_masks(
    cube: "DataArray",
    masker: MaskerLike = "ukis",
    *,
    scl: "DataArray | None" = None,
    sun_azimuth: Any = None,
    sun_zenith: Any = None,
) -> "DataArray":
    """uint8 (time, y, x): 0 clear, 1 thick cloud, 2 thin cloud, 3 shadow, 255 no data.

    `cube` is (time, band, y, x) reflectance x 10000 without the +1000 offset, with 0 or NaN for no data.
    Its bands are named, B02, B03, B04 and B08 at least, and x and y are in metres. A cube with B10 is taken
    as L1C. The sun's angles are in degrees, one for each date. A Dask-backed cube gives a lazy mask.
    """
    return _compute(cube, masker, scl, sun_azimuth, sun_zenith).isel(layer=0).rename("mask")


def compute_clear_sky(
    cube: "DataArray",
    masker: MaskerLike = "ukis",
    *,
    scl: "DataArray | None" = None,
    sun_azimuth: Any = None,
    sun_zenith: Any = None,
) -> "DataArray":
    """uint8 (time, y, x): the cautious probability of clear sky in percent, for the same arguments."""
    return _compute(cube, masker, scl, sun_azimuth, sun_zenith).isel(layer=1).rename("clear_sky")


def _compute(cube: Any, chosen: MaskerLike, scl: Any, sun_azimuth: Any, sun_zenith: Any) -> "DataArray":
    import xarray

    if not isinstance(cube, xarray.DataArray) or not set(_DIMENSIONS[1:]) <= set(cube.dims) <= set(_DIMENSIONS):
        raise InputError("Give a DataArray over (time, band, y, x). For a Dataset, use .to_dataarray('band').")
    one_date = "time" not in cube.dims
    cube = (cube.expand_dims("time") if one_date else cube).transpose(*_DIMENSIONS)
    if not len(cube):
        raise InputError("The cube has no dates. Select at least one.")
    names = [str(name) for name in cube["band"].values]
    masker = Masker.of(chosen, names)
    metres = _pixel_metres(cube)
    masker.require_bands(names)
    # Every band has a say in what counts as data.
    used = [name for name in names if name in L1C_BANDS or name in masker.bands]
    series = _Series(masker, used, _days(cube), _suns(cube, sun_azimuth, sun_zenith), metres)

    upright = _upright(cube)
    pixels = cube.data[:, [names.index(name) for name in used]][upright]
    classes = None if scl is None else _aligned(scl, cube)[upright]
    layers = _in_blocks(series, pixels, classes)[upright]
    coordinates = {name: values for name, values in cube.coords.items() if "band" not in values.dims}
    result = xarray.DataArray(layers, coordinates, ("layer", "time", "y", "x"))
    return result.isel(time=0) if one_date else result


def _upright(cube: Any) -> Any:
    """The index that puts north up and east to the right, as the sun's angles assume. It is its own inverse."""
    row_step = -1 if cube["y"][0] < cube["y"][-1] else 1
    column_step = -1 if cube["x"][0] > cube["x"][-1] else 1
    return np.s_[..., ::row_step, ::column_step]


def _aligned(scl: Any, cube: Any) -> Any:
    """SCL's classes on the cube's own dates and pixels. They may come at 20 m, and for more dates."""
    try:
        scl = (scl if "time" in scl.dims else scl.expand_dims("time")).transpose("time", "y", "x")
        if "time" in scl.coords and "time" in cube.coords:
            scl = scl.sel(time=cube["time"].values)
        scl_metres = abs(float(scl["x"][1] - scl["x"][0]))
        scl = scl.sel(y=cube["y"].values, x=cube["x"].values, method="nearest", tolerance=0.51 * scl_metres)
        if len(scl) == len(cube):
            return scl.data
    except (AttributeError, KeyError, ValueError):
        pass
    raise InputError("scl lacks some of the cube's dates or pixels. Give a (time, y, x) DataArray that covers them.")


def _pixel_metres(cube: Any) -> float:
    if "x" not in cube.coords or "y" not in cube.coords or min(cube.shape[2:]) < 2:
        raise InputError("The cube needs x and y coordinates in metres, and two pixels or more each way.")
    x, y = cube["x"].values, cube["y"].values
    pixel_area = abs((x[1] - x[0]) * (y[1] - y[0]))
    metres = float(np.sqrt(pixel_area))
    if not metres > 0.1:
        raise InputError(f"The cube's pixels are {metres:g} apart, which looks like degrees. Give x and y in metres.")
    return metres


def _days(cube: Any) -> Array:
    times = cube["time"].values
    if len(times) == 1:
        return np.zeros(1)
    if times.dtype.kind != "M":
        raise InputError("A cube of several dates needs a time coordinate of datetime64 values.")
    return np.asarray((times - times.min()) / np.timedelta64(1, "D"))


def _suns(cube: Any, azimuth: Any, zenith: Any) -> list[tuple[float, float] | None]:
    azimuths = np.broadcast_to(np.nan if azimuth is None else azimuth, len(cube))
    zeniths = np.broadcast_to(np.nan if zenith is None else zenith, len(cube))
    return [(float(a), float(z)) if np.isfinite(a + z) else None for a, z in zip(azimuths, zeniths, strict=True)]


@dataclass(frozen=True)
class _Series:
    """What all blocks of a cube share. `days` and `suns` are in the cube's order, which may not be that of time."""

    masker: Masker
    bands: Sequence[str]
    days: Array
    suns: Sequence[tuple[float, float] | None]
    metres: float


class _Span(NamedTuple):
    """Along one axis: a block with its margin, and where the block lies in that."""

    wide: slice
    inner: slice

    @property
    def length(self) -> int:
        return int(self.inner.stop - self.inner.start)


def _in_blocks(series: _Series, pixels: Any, scl: Any) -> Any:
    """(2, time, y, x) of masks and clear sky."""
    row_spans = _spans(pixels.shape[2], series.metres)
    column_spans = _spans(pixels.shape[3], series.metres)
    return np.block([[_block(series, pixels, scl, rows, columns) for columns in column_spans] for rows in row_spans])


def _spans(length: int, metres: float) -> list[_Span]:
    # Blocks start on whole pixels of the temporal pass, so that all of them shrink the image alike.
    unit = max(round(TEMPORAL_METRES / metres), 1)
    margin = int(MARGIN_METRES / metres) // unit * unit
    count = math.ceil(length / int(BLOCK_METRES / metres))
    starts = [length * number // count // unit * unit for number in range(count)]
    spans = []
    for start, stop in itertools.pairwise([*starts, length]):
        wide = slice(max(start - margin, 0), min(stop + margin, length))
        spans.append(_Span(wide, inner=slice(start - wide.start, stop - wide.start)))
    return spans


def _block(series: _Series, pixels: Any, scl: Any, rows: _Span, columns: _Span) -> Any:
    """One block's part of the result. Lazy and eager cubes take the same steps."""
    masker, metres = series.masker, series.metres
    wide = np.s_[..., rows.wide, columns.wide]
    inner = np.s_[..., rows.inner, columns.inner]
    pixels = pixels[wide]
    scl = None if scl is None else scl[wide]
    order = np.argsort(series.days, kind="stable").tolist()

    def arguments(date: int) -> tuple[Any, ...]:
        classes = None if scl is None else scl[date]
        return masker, series.bands, pixels[date], classes, float(series.days[date]), series.suns[date], metres

    if not hasattr(pixels, "dask"):
        with ThreadPoolExecutor(cores()) as pool:
            observations = list(pool.map(lambda date: _observe(*arguments(date)), order))
        return _finish(masker, observations, order, metres, inner)

    import dask.array
    from dask.delayed import delayed

    observing = [delayed(_observe)(*arguments(date)) for date in order]
    finished = delayed(_finish)(masker, observing, order, metres, inner)
    return dask.array.from_delayed(finished, (2, len(order), rows.length, columns.length), np.uint8)


def _observe(
    masker: Masker, bands: Sequence[str], pixels: Array, scl: Array | None, day: float, sun: Any, metres: float
) -> Observation:
    pixels = _as_stored(np.asarray(pixels))
    classes = None if scl is None else np.nan_to_num(np.asarray(scl)).astype(np.uint8)
    by_band = dict(zip(bands, pixels, strict=True))
    valid = validity.settle_optical(pixels, bands, classes, is_l2a="B10" not in bands)
    date = Date(by_band, valid, day, classes, sun, validity.saturated(pixels))
    return masker.observe(date, metres)


def _as_stored(pixels: Array) -> Array:
    """A copy as uint16 reflectance x 10000, with 0 for no data."""
    if pixels.dtype == np.uint16:
        return pixels.copy()
    present = np.isfinite(pixels) & (pixels != 0) & (pixels > -9999)
    if pixels.dtype.kind == "f" and present.any() and pixels[present].max() < 10:
        raise InputError("The cube holds reflectance from 0 to 1. Multiply it by 10000.")
    rounded = np.rint(pixels.astype(np.float32)).clip(1, 65535)
    return np.where(present, rounded, 0).astype(np.uint16)


def _finish(
    masker: Masker, observations: Sequence[Observation], order: Sequence[int], metres: float, inner: Any
) -> Array:
    """The layers without their margin, back in the cube's order of dates."""
    layers = [np.stack(pair)[inner] for pair in masker.finish(observations, metres)]
    return np.stack([layers[position] for position in np.argsort(order)], 1)
