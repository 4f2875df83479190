"""From stored integers to what a model is fed, and back. It works on NumPy arrays and torch tensors alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sen12builder.bands import DB_SCALE, RADAR_NO_DATA, REFLECTANCE_SCALE, Array
from sen12builder.errors import InputError
from sen12builder.support.wording import unknown

Pair = tuple[float, float]
# The dB of VV and of VH that published models stretch.
_EVEN = ((-25, 0), (-25, 0))
_DEEPER_VH = ((-25, 0), (-32.5, 0))
# A flat image or band must not divide by zero.
_LEAST_SPAN_DB = 0.01
_LEAST_VARIANCE = 1e-4
_IMAGE_AXES = (-3, -2, -1)


@dataclass(frozen=True)
class Scaling:
    """Optical is `min(stored, s2_most) * s2_gain + s2_offset`, by band.

    Radar in dB is stretched so that `s1_from`, one pair for VV and one for VH, goes to `s1_to`. If that is
    None, each frame's own 2nd and 98th percentiles serve. No data becomes `s1_fill`, or if that is None,
    the image's mean.
    """

    s2_gain: float | tuple[float, ...] = 1 / REFLECTANCE_SCALE
    s2_offset: float | tuple[float, ...] = 0
    s2_most: int | None = REFLECTANCE_SCALE
    s1_from: tuple[Pair, Pair] | None = _EVEN
    s1_to: Pair = (0, 1)
    s1_clipped: bool = True
    s1_fill: float | None = 0

    def optical(self, stored: Any) -> Any:
        """Scale (..., band, y, x) reflectance x 10000."""
        values = _float32(stored)
        if self.s2_most is not None:
            values = values.clip(max=self.s2_most)
        return values * _by_channel(self.s2_gain, values) + _by_channel(self.s2_offset, values)

    def optical_into(self, stored: Array, out: Array) -> None:
        """`optical` without a temporary array, for loading. It overwrites `stored`."""
        gains, offsets = _of_each_band(self.s2_gain, len(out)), _of_each_band(self.s2_offset, len(out))
        # Band by band, so that each stays in the processor's cache.
        for band, values, gain, offset in zip(stored, out, gains, offsets, strict=True):
            if self.s2_most is not None and band.max() > self.s2_most:
                np.minimum(band, self.s2_most, out=band)
            _stretch_into(band, gain, offset, values)

    def radar(self, stored: Any, percentiles: Any = None) -> Any:
        """Scale (..., 2, y, x) hundredths of a dB. `percentiles` is a sample's `s1_percentiles`."""
        absent = stored == RADAR_NO_DATA
        values = _float32(stored)
        gain, offset = self._radar_gain_and_offset(values, percentiles)
        values = values * gain
        values += offset
        if self.s1_clipped:
            values = values.clip(*self.s1_to)
        if absent.any():
            # By arithmetic, which arrays and tensors share.
            values *= ~absent
            fill = _mean_of_present(values, ~absent) if self.s1_fill is None else self.s1_fill
            values += _float32(absent) * fill
        return values

    def radar_into(self, stored: Array, percentiles: Array, out: Array) -> None:
        """`radar` without a temporary array where it can, for loading."""
        if stored.min() == RADAR_NO_DATA:
            out[:] = self.radar(stored, percentiles)
            return
        gains, offsets = self._radar_gain_and_offset(out, percentiles)
        for band, values, gain, offset in zip(stored, out, gains.flat, offsets.flat, strict=True):
            _stretch_into(band, gain, offset, values)
            if self.s1_clipped:
                values.clip(*self.s1_to, out=values)

    def reflectance(self, scaled: Any) -> Any:
        """The inverse of `optical`, as reflectance from 0 to 1."""
        unshifted = scaled - _by_channel(self.s2_offset, scaled) if self.s2_offset else scaled
        gain = _by_channel(self.s2_gain, scaled) * REFLECTANCE_SCALE
        return unshifted * (1 / gain)

    def decibels(self, scaled: Any, percentiles: Any = None) -> Any:
        """The inverse of `radar`, in dB."""
        low, span = self._stretch(scaled, percentiles)
        bottom, top = self.s1_to
        return (scaled - bottom) / (top - bottom) * span + low

    def _radar_gain_and_offset(self, like: Any, percentiles: Any) -> tuple[Any, Any]:
        low, span = self._stretch(like, percentiles)
        bottom, top = self.s1_to
        gain = (top - bottom) / span
        return gain / DB_SCALE, bottom - low * gain

    def _stretch(self, like: Any, percentiles: Any) -> tuple[Any, Any]:
        """Where the stretched range starts and how wide it is, in dB, for VV and VH."""
        if self.s1_from is not None:
            lows, highs = zip(*self.s1_from, strict=True)
            low = _by_channel(lows, like)
            high = _by_channel(highs, like)
        elif percentiles is None:
            raise InputError("This scaling differs from frame to frame. Also pass the sample's s1_percentiles.")
        else:
            low = percentiles[..., 0, None, None]
            high = percentiles[..., 1, None, None]
        return low, (high - low).clip(min=_LEAST_SPAN_DB)


PRESETS = {
    "uncrtaints": Scaling(),
    "utilise": Scaling(),
    "dsen2cr": Scaling(s2_gain=1 / 2000, s1_from=_DEEPER_VH, s1_to=(0, 2)),
    "glfcr": Scaling(s1_from=_DEEPER_VH, s1_fill=None),
    "allclear": Scaling(s1_from=_DEEPER_VH, s1_fill=-1),
    "pix2pix": Scaling(s2_gain=2 / REFLECTANCE_SCALE, s2_offset=-1, s1_to=(-1, 1), s1_fill=-1),
    "cyclegan": Scaling(s2_gain=2 / REFLECTANCE_SCALE, s2_offset=-1, s1_from=None, s1_to=(-1, 1), s1_fill=-1),
    "physical": Scaling(s2_most=None, s1_from=((0, 1), (0, 1)), s1_clipped=False, s1_fill=-50),
}


def resolve_scaling(scaling: str | Scaling, sites: pa.Table, bands: Sequence[int]) -> Scaling:
    """A preset by name, or `standard` for the `bands`, by number, of a dataset with this site index."""
    if isinstance(scaling, Scaling):
        return scaling
    if scaling in PRESETS:
        return PRESETS[scaling]
    if scaling == "standard":
        return _standard(sites, bands)
    raise InputError(unknown("scaling", scaling, (*PRESETS, "standard")))


def _standard(sites: pa.Table, bands: Sequence[int]) -> Scaling:
    """What gives each channel a mean of 0 and a standard deviation of 1 over the training split."""
    training = sites.filter(np.array(sites["split"].to_pylist()) == "train")
    if not len(training):
        raise InputError("The scaling 'standard' comes from the training split, which has no site. Use a preset.")
    mean, deviation = _mean_and_deviation(training["s2_moments"])
    gain = 1 / deviation
    offset = -mean / deviation
    mean_db, deviation_db = _mean_and_deviation(training["s1_moments"])
    vv, vh = zip(mean_db.tolist(), (mean_db + deviation_db).tolist(), strict=True)
    return Scaling(
        s2_gain=tuple(gain[list(bands)].tolist()),
        s2_offset=tuple(offset[list(bands)].tolist()),
        s2_most=None,
        s1_from=(vv, vh),
        s1_clipped=False,
    )


def _mean_and_deviation(moments: pa.ChunkedArray) -> tuple[Array, Array]:
    """By channel, over all sites. A site's `moments` are its count of pixels, its sums and its sums of squares."""
    by_site = moments.combine_chunks().flatten().to_numpy().reshape(len(moments), -1)
    total = by_site.sum(0)
    pixels = total[0]
    mean, mean_square = (total[1:] / pixels).reshape(2, -1)
    variance = np.maximum(mean_square - mean**2, _LEAST_VARIANCE)
    return mean, np.sqrt(variance)


def _of_each_band(numbers: float | tuple[float, ...], bands: int) -> Sequence[float]:
    return [numbers] * bands if isinstance(numbers, float | int | np.number) else numbers


def _stretch_into(band: Array, gain: float, offset: float, out: Array) -> None:
    """Converting first is faster than letting the product convert."""
    out[:] = band
    out *= np.float32(gain)
    if offset:
        out += np.float32(offset)


def _mean_of_present(values: Any, present: Any) -> Any:
    """(..., 1, 1, 1): each image's mean, where all that is not `present` is zero."""
    count = _float32(present).sum(_IMAGE_AXES).clip(min=1)
    mean = values.sum(_IMAGE_AXES) / count
    return mean[..., None, None, None]


def _float32(values: Any) -> Any:
    return values.astype(np.float32) if isinstance(values, np.ndarray) else values.float()


def _by_channel(numbers: Any, like: Any) -> Any:
    column = np.array(numbers, np.float32).reshape(-1, 1, 1)
    return column if isinstance(like, np.ndarray) else like.new_tensor(column)


def is_possible_level(mean_reflectance: float) -> bool:
    """Whether an image, even that of an untrained model, can have this mean."""
    return -0.45 < mean_reflectance < 3
