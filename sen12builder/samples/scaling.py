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
_EVEN, _DEEPER_VH = ((-25, 0), (-25, 0)), ((-25, 0), (-32.5, 0))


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
        values = values if self.s2_most is None else values.clip(max=self.s2_most)
        return values * _by_channel(self.s2_gain, values) + _by_channel(self.s2_offset, values)

    def optical_into(self, stored: Array, out: Array) -> None:
        """`optical` without a temporary array, for loading. It overwrites `stored`."""
        if self.s2_most is not None and stored.max() > self.s2_most:
            np.minimum(stored, self.s2_most, out=stored)
        gains, offsets = (np.broadcast_to(np.array(v, np.float32), len(out)) for v in (self.s2_gain, self.s2_offset))
        # Band by band, so that each stays in the processor's cache.
        for band, values, gain, offset in zip(stored, out, gains, offsets, strict=True):
            values[:] = band
            values *= gain
            if offset:
                values += offset

    def radar(self, stored: Any, percentiles: Any = None) -> Any:
        """Scale (..., 2, y, x) hundredths of a dB. `percentiles` is a sample's `s1_percentiles`."""
        absent, values = stored == RADAR_NO_DATA, _float32(stored)
        low, span = self._stretch(values, percentiles)
        bottom, top = self.s1_to
        gain = (top - bottom) / span
        values *= gain / DB_SCALE
        values += bottom - low * gain
        values = values.clip(bottom, top) if self.s1_clipped else values
        if absent.any():
            values *= ~absent
            present = _float32(~absent).sum((-3, -2, -1)).clip(min=1)
            mean = (values.sum((-3, -2, -1)) / present)[..., None, None, None]
            values += _float32(absent) * (mean if self.s1_fill is None else self.s1_fill)
        return values

    def reflectance(self, scaled: Any) -> Any:
        """The inverse of `optical`, as reflectance from 0 to 1."""
        unshifted = scaled - _by_channel(self.s2_offset, scaled) if self.s2_offset else scaled
        return unshifted * (1 / (_by_channel(self.s2_gain, scaled) * REFLECTANCE_SCALE))

    def decibels(self, scaled: Any, percentiles: Any = None) -> Any:
        """The inverse of `radar`, in dB."""
        low, span = self._stretch(scaled, percentiles)
        return (scaled - self.s1_to[0]) / (self.s1_to[1] - self.s1_to[0]) * span + low

    def _stretch(self, like: Any, percentiles: Any) -> tuple[Any, Any]:
        if self.s1_from is not None:
            low, high = (_by_channel(ends, like) for ends in zip(*self.s1_from, strict=True))
        elif percentiles is None:
            raise InputError("This scaling differs from frame to frame. Also pass the sample's s1_percentiles.")
        else:
            low, high = (percentiles[..., end, None, None] for end in (0, 1))
        return low, (high - low).clip(min=0.01)


PRESETS = {
    "uncrtaints": Scaling(),
    "utilise": Scaling(),
    "dsen2cr": Scaling(1 / 2000, s1_from=_DEEPER_VH, s1_to=(0, 2)),
    "glfcr": Scaling(s1_from=_DEEPER_VH, s1_fill=None),
    "allclear": Scaling(s1_from=_DEEPER_VH, s1_fill=-1),
    "pix2pix": Scaling(2 / REFLECTANCE_SCALE, -1, s1_to=(-1, 1), s1_fill=-1),
    "cyclegan": Scaling(2 / REFLECTANCE_SCALE, -1, s1_from=None, s1_to=(-1, 1), s1_fill=-1),
    "physical": Scaling(s2_most=None, s1_from=((0, 1), (0, 1)), s1_clipped=False, s1_fill=-50),
}


def resolve_scaling(scaling: str | Scaling, sites: pa.Table, bands: Sequence[int]) -> Scaling:
    """A preset by name, or `standard` for the `bands`, by number, of a dataset with this site index."""
    if isinstance(scaling, Scaling):
        return scaling
    if scaling in PRESETS:
        return PRESETS[scaling]
    if scaling != "standard":
        raise InputError(unknown("scaling", scaling, (*PRESETS, "standard")))
    training = sites.filter(np.array(sites["split"].to_pylist()) == "train")
    if not len(training):
        raise InputError("The scaling 'standard' comes from the training split, which has no site. Use a preset.")
    (mean, deviation), (mean_db, deviation_db) = (_moments(training[name]) for name in ("s2_moments", "s1_moments"))
    gain, offset = (tuple(values[list(bands)].tolist()) for values in (1 / deviation, -mean / deviation))
    vv, vh = zip(mean_db.tolist(), (mean_db + deviation_db).tolist(), strict=True)
    return Scaling(gain, offset, None, (vv, vh), s1_clipped=False)


def _moments(column: pa.ChunkedArray) -> tuple[Array, Array]:
    total = column.combine_chunks().flatten().to_numpy().reshape(len(column), -1).sum(0)
    mean, mean_square = (total[1:] / total[0]).reshape(2, -1)
    return mean, np.sqrt(np.maximum(mean_square - mean**2, 1e-4))


def _float32(values: Any) -> Any:
    return values.astype(np.float32) if isinstance(values, np.ndarray) else values.float()


def _by_channel(numbers: Any, like: Any) -> Any:
    column = np.array(numbers, np.float32).reshape(-1, 1, 1)
    return column if isinstance(like, np.ndarray) else like.new_tensor(column)
