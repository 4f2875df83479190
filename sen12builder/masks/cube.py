"""Masks for any xarray cube, in memory or lazy."""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.masks.masker import Date, Masker, MaskerLike, Observation
from sen12builder.masks.reference import GROUND_BANDS
from sen12builder.support.runtime import cores

if TYPE_CHECKING:
    from xarray import DataArray

# A cube is cut by its own size alone, never by its chunks, into blocks with a margin of real context.
BLOCK_METRES, MARGIN_METRES = 40_960, 3_200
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
    masker, metres = Masker.of(chosen, names), _pixel_metres(cube)
    masker.require_bands(names)
    used = [name for name in names if name in (*masker.bands, *GROUND_BANDS)]
    days, suns = _days(cube), _suns(cube, sun_azimuth, sun_zenith)
    # North up and east to the right, as the sun's angles assume.
    upright = np.s_[..., :: -1 if cube["y"][0] < cube["y"][-1] else 1, :: -1 if cube["x"][0] > cube["x"][-1] else 1]
    pixels = cube.data[:, [names.index(name) for name in used]][upright]
    classes = None if scl is None else _aligned(scl, cube)[upright]
    layers = _in_blocks(masker, used, pixels, classes, days, suns, metres)[upright]
    coordinates = {name: values for name, values in cube.coords.items() if "band" not in values.dims}
    result = xarray.DataArray(layers, coordinates, ("layer", "time", "y", "x"))
    return result.isel(time=0) if one_date else result


def _aligned(scl: Any, cube: Any) -> Any:
    """SCL's classes on the cube's own dates and pixels. They may come at 20 m, and for more dates."""
    try:
        scl = (scl if "time" in scl.dims else scl.expand_dims("time")).transpose("time", "y", "x")
        if "time" in scl.coords and "time" in cube.coords:
            scl = scl.sel(time=cube["time"].values)
        reach = 0.51 * abs(float(scl["x"][1] - scl["x"][0]))
        scl = scl.sel(y=cube["y"].values, x=cube["x"].values, method="nearest", tolerance=reach)
        if len(scl) == len(cube):
            return scl.data
    except (AttributeError, KeyError, ValueError):
        pass
    raise InputError("scl lacks some of the cube's dates or pixels. Give a (time, y, x) DataArray that covers them.")


def _pixel_metres(cube: Any) -> float:
    if "x" not in cube.coords or "y" not in cube.coords or min(cube.shape[2:]) < 2:
        raise InputError("The cube needs x and y coordinates in metres, and two pixels or more each way.")
    metres = float(
        np.sqrt(abs((cube["x"].values[1] - cube["x"].values[0]) * (cube["y"].values[1] - cube["y"].values[0])))
    )
    if not metres > 0.1:
        raise InputError(f"The cube's pixels are {metres:g} apart, which looks like degrees. Give x and y in metres.")
    return metres


def _days(cube: Any) -> Array:
    times = cube["time"].values
    if len(times) > 1 and times.dtype.kind != "M":
        raise InputError("A cube of several dates needs a time coordinate of datetime64 values.")
    return np.asarray((times - times.min()) / np.timedelta64(1, "D") if len(times) > 1 else np.zeros(1))


def _suns(cube: Any, azimuth: Any, zenith: Any) -> list[tuple[float, float] | None]:
    angles = [np.broadcast_to(np.nan if given is None else given, len(cube)) for given in (azimuth, zenith)]
    return [(float(a), float(z)) if np.isfinite(a + z) else None for a, z in zip(*angles, strict=True)]


def _in_blocks(
    masker: Masker, bands: Sequence[str], pixels: Any, scl: Any, days: Array, suns: Sequence[Any], metres: float
) -> Any:
    """(2, time, y, x) of masks and clear sky. Lazy and eager cubes take the same steps."""
    lazy = hasattr(pixels, "dask")
    order = np.argsort(days, kind="stable").tolist()

    def block(rows: tuple[slice, slice], columns: tuple[slice, slice]) -> Any:
        wide, inner = np.s_[..., rows[0], columns[0]], np.s_[..., rows[1], columns[1]]
        wide_pixels, wide_scl = pixels[wide], None if scl is None else scl[wide]
        dates = [
            (masker, bands, wide_pixels[n], None if wide_scl is None else wide_scl[n], float(days[n]), suns[n], metres)
            for n in order
        ]
        if not lazy:
            with ThreadPoolExecutor(cores()) as pool:
                return _finish(masker, list(pool.map(lambda date: _observe(*date), dates)), order, metres, inner)
        import dask.array
        from dask.delayed import delayed

        finished = delayed(_finish)(masker, [delayed(_observe)(*d) for d in dates], order, metres, inner)
        shape = 2, len(order), rows[1].stop - rows[1].start, columns[1].stop - columns[1].start
        return dask.array.from_delayed(finished, shape, np.uint8)

    rows, columns = (_spans(side, metres) for side in pixels.shape[2:])
    return np.block([[block(row, column) for column in columns] for row in rows])


def _spans(length: int, metres: float) -> list[tuple[slice, slice]]:
    """Each block with its margin, and where the block lies in that."""
    unit = max(round(20 / metres), 1)
    count, margin = -(-length // int(BLOCK_METRES / metres)), int(MARGIN_METRES / metres) // unit * unit
    edges = [length * n // count // unit * unit for n in range(count)] + [length]
    return [
        (slice(first := max(start - margin, 0), min(stop + margin, length)), slice(start - first, stop - first))
        for start, stop in itertools.pairwise(edges)
    ]


def _observe(
    masker: Masker, bands: Sequence[str], pixels: Array, scl: Array | None, day: float, sun: Any, metres: float
) -> Observation:
    pixels = np.asarray(pixels)
    if pixels.dtype != np.uint16:
        present = np.isfinite(pixels) & (pixels != 0) & (pixels > -9999)
        if pixels.dtype.kind == "f" and present.any() and pixels[present].max() < 10:
            raise InputError("The cube holds reflectance from 0 to 1. Multiply it by 10000.")
        pixels = np.where(present, np.rint(pixels.astype(np.float32)).clip(1, 65535), 0).astype(np.uint16)
    classes = None if scl is None else np.nan_to_num(np.asarray(scl)).astype(np.uint8)
    return masker.observe(Date(dict(zip(bands, pixels, strict=True)), pixels.min(0) > 0, day, classes, sun), metres)


def _finish(
    masker: Masker, observations: Sequence[Observation], order: Sequence[int], metres: float, inner: Any
) -> Array:
    layers = [np.stack(pair)[inner] for pair in masker.finish(observations, metres)]
    return np.stack([layers[position] for position in np.argsort(order)], 1)
