"""`fill_gaps`: cloud-free images of one site, in xarray."""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from sen12builder.bands import DAY_S, POLARISATIONS, REFLECTANCE_SCALE, Array, Mask
from sen12builder.errors import InputError
from sen12builder.fill.days import DaysLike, day_of, wanted_days
from sen12builder.fill.filler import GAP_PLANES, UNKNOWN, Filled, Filler, MethodLike, time_on
from sen12builder.fill.mosaicking import Mosaic, Tile, fading, tiles_of
from sen12builder.grid import Grid
from sen12builder.methods.series import Series
from sen12builder.samples.scaling import PRESETS, Scaling
from sen12builder.support.runtime import one_blas_thread
from sen12builder.support.settings import listed, require_choices
from sen12builder.support.wording import unknown

if TYPE_CHECKING:
    import xarray

_GAP_ATTRIBUTES = {
    "filled": {"flag_values": [0, 1, 2], "flag_meanings": "kept filled filled_but_never_clear", "nodata": UNKNOWN},
    "days_to_clear": {"long_name": "days to the nearest clear view", "nodata": UNKNOWN},
}


def fill_gaps(
    site: "xarray.Dataset",
    date: DaysLike | None = None,
    method: MethodLike = "auto",
    *,
    every: str | int | None = None,
    start: str | date | None = None,
    end: str | date | None = None,
    bands: str | Sequence[str] | None = None,
    period_days: float | None = None,
    **model_options: Any,
) -> "xarray.Dataset":
    """Fill a site, such as `sen12builder.open(dataset).site(name)`, on some days or on all its own dates.

    The result has `s2` over (time, band, y, x) as it is stored, `filled` and `days_to_clear`. The arguments mean
    what they do in `fill`. The result lies on the site's own grid, and is held in memory.
    """
    import xarray

    site = _checked(site, bands)
    if "exclude" in model_options:
        raise InputError("`fill_gaps` takes the dates that the site has. Leave some out with site.drop_sel(time=...).")
    filler = Filler.of(method, period_days, model_options, _preset)
    if missing := [name for name in filler.layers if name not in site]:
        raise InputError(f"The site has no layer {missing[0]}. Add it, or leave it out of `layers`.")
    own_days = _days(site["time"])
    days = None
    if any(value is not None for value in (date, every, start, end)):
        days = wanted_days(date, every, start, end, day_of(own_days[0]), day_of(own_days[-1]))

    # Only rows and columns matter here.
    whole = Grid(0, 0, 0, site.sizes["x"], site.sizes["y"], 1, 1)
    tiles = tiles_of(whole, whole)
    count = len(own_days if days is None else days)
    pixels = np.empty((count, site.sizes["band"], *whole.shape), np.uint16)
    gaps = np.empty((count, len(GAP_PLANES), *whole.shape), np.uint16)
    all_series = [_series(site, tile.padded, filler.layers) for tile in tiles]
    with one_blas_thread():
        for number in range(count):
            times = [own_days[number] if days is None else time_on(series, days[number]) for series in all_series]
            pixels[number], gaps[number] = _filled(filler, whole, tiles, all_series, times)

    variables: dict[str, Any] = {"s2": (("time", "band", "y", "x"), pixels, site["s2"].attrs | {"nodata": 0})}
    for name, plane in zip(GAP_PLANES, gaps.swapaxes(0, 1), strict=True):
        variables[name] = (("time", "y", "x"), plane, _GAP_ATTRIBUTES[name])
    coordinates: dict[str, Any] = {
        name: site.coords[name] for name in ("band", "y", "x", "spatial_ref") if name in site.coords
    }
    coordinates["time"] = site["time"].values if days is None else np.array(days, "M8[ns]")
    return xarray.Dataset(variables, coordinates, {"method": filler.name})


def _filled(
    filler: Filler, whole: Grid, tiles: Sequence[Tile], all_series: Sequence[Series], times: Sequence[float]
) -> Filled:
    """One day. Only a site of one tile keeps its images for the next."""
    if len(tiles) == 1:
        return filler.fill(all_series[0], times[0])
    mosaic = Mosaic(whole, len(all_series[0].optical(0)))
    for tile, series, time in zip(tiles, all_series, times, strict=True):
        mosaic.add(filler.fill(series, time), fading(tile), tile.padded)
        series.forget()
    return mosaic.result()


def _checked(site: "xarray.Dataset", bands: str | Sequence[str] | None) -> "xarray.Dataset":
    names = getattr(site, "data_vars", ())
    if "s2" not in names or "mask" not in names or set(site["s2"].dims) != {"time", "band", "y", "x"}:
        raise InputError("Give a site with `s2` and `mask` over time, such as sen12builder.open(dataset).site(name).")
    if "s1" in names and (site["s1"].ndim != 4 or site["s1"].sizes.get("pol") != len(POLARISATIONS)):
        raise InputError("Give `s1` over s1_time with both polarisations, or drop it.")
    if not site.sizes["x"] or not site.sizes["y"]:
        raise InputError("This part of the site has no pixels. Mind that y runs from north to south.")
    if not site.sizes["time"] or site["time"].isnull().any():
        raise InputError("This site has no dates, so there is no day to fill. Give one of a series.")
    if site["s2"].dtype.kind == "f" and site["s2"].max() < 10:
        raise InputError("`s2` seems to run from 0 to 1. Give it as it is stored, as reflectance x 10000.")
    if bands is not None:
        wanted = [name.upper() for name in listed(bands)]
        require_choices("band", wanted, site["band"].values.tolist())
        site = site.sel(band=wanted)
    if not site.indexes["time"].is_monotonic_increasing:
        site = site.sortby("time")
    return site.transpose(..., "y", "x")


def _preset(scaling: str | Scaling) -> Scaling:
    if isinstance(scaling, Scaling):
        return scaling
    if scaling not in PRESETS:
        raise InputError(f"{unknown('preset', scaling, PRESETS)} For any other, give the dataset's `data.scaling`.")
    return PRESETS[scaling]


def _days(times: "xarray.DataArray") -> Array:
    return np.asarray(times.values.astype("M8[s]").astype(np.int64) / DAY_S)


def _series(site: "xarray.Dataset", window: Grid, layers: Sequence[str]) -> Series:
    row, column = round(-window.top), round(window.left)
    part = site.isel(y=slice(row, row + window.height), x=slice(column, column + window.width))
    has_radar = "s1" in part
    radar_days = _days(part["s1_time"]) if has_radar else np.zeros(0)
    days = _days(part["time"])
    partners = np.full(len(days), -1)
    if len(radar_days) and "s1_gap_days" in part:
        # By time and not by `s1_index`, which no longer holds once some passes are left out.
        apart = abs((days + part["s1_gap_days"].values)[:, None] - radar_days)
        partners = np.where(apart.min(1) < 0.01, np.nan_to_num(apart).argmin(1), -1)

    def optical(date: int) -> Array:
        stored = np.nan_to_num(part["s2"].isel(time=date).values)
        return np.asarray(stored.astype(np.float32, order="C") / np.float32(REFLECTANCE_SCALE))

    # `where` leaves NaN.
    masks = part["mask"].fillna(Mask.NO_DATA).values.astype(np.uint8)
    if part["s2"].dtype.kind == "f":
        masks[part["s2"].isnull().any("band").values] = Mask.NO_DATA
    return Series(
        days=days,
        masks=masks,
        read_optical=optical,
        radar_days=radar_days,
        read_radar=lambda number: part["s1"].isel(s1_time=number).values.astype(np.float32),
        partners=partners,
        orbits=part["s1_orbit"].values if "s1_orbit" in part else None,
        layers={name: part[name].values for name in layers},
    )
