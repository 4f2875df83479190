"""Measures sub-pixel shifts: of each frame against its own sensor's series, and of radar against optical.

Images are compared by the direction of their edges alone. That is the same in any season and in both
sensors, whichever side of an edge is the brighter.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sen12builder.bands import Array
from sen12builder.imaging.filters import box_mean

# The middle of a site stands for all of it: these shifts are those of whole scenes.
CROP_PX = 224
REACH_PX = 6
PEAK_PX = 3
# How many deviations a peak must stand above all other shifts to count, and to be certain.
LEAST_PROMINENCE = 7.0
SURE_PROMINENCE = 15.0
# Along one straight edge, or among rows of crops, other shifts fit as well. None may pass this share of the peak.
RIVAL_SHARE = 0.7
# Weaker edges than these, as a share of the brightness, are noise.
OPTICAL_NOISE = 0.01
RADAR_NOISE = 0.03
SHIFT_DECIMALS = 3


class Shift(NamedTuple):
    """How far an image's content lies east and north of the reference's, in pixels; NaN if unknown."""

    east: float
    north: float
    confidence: float

    @property
    def length(self) -> float | None:
        """In pixels, or None if unknown."""
        return round(float(np.hypot(self.east, self.north)), SHIFT_DECIMALS) if self.confidence else None


class SiteShifts(NamedTuple):
    """Each frame's shift against its own series, and that of all radar against all optical."""

    optical: list[Shift]
    radar: list[Shift]
    between: Shift


UNKNOWN = Shift(np.nan, np.nan, 0)


def middle(image: Array) -> Array:
    """The part of (..., y, x) that is measured."""
    height, width = image.shape[-2:]
    top = max(height - CROP_PX, 0) // 2
    left = max(width - CROP_PX, 0) // 2
    return image[..., top : top + CROP_PX, left : left + CROP_PX]


def optical_edges(bands: Sequence[Array], usable: Array) -> Array:
    """The spectrum of the edges in some bands of reflectance x 10000, where they are `usable`."""
    log_bands = [np.log(middle(band) + np.float32(200)) for band in bands]
    return _edges(log_bands, middle(usable), OPTICAL_NOISE, reach=2)


def radar_edges(decibel_hundredths: Array, usable: Array) -> Array:
    """The spectrum of the edges in (2, y, x) backscatter, with its speckle smoothed."""
    log_power = middle(decibel_hundredths).sum(0, dtype=np.float32) * np.float32(np.log(10) / 2000)
    return _edges([box_mean(log_power, 1)], middle(usable), RADAR_NOISE, reach=3)


def _edges(images: Sequence[Array], usable: Array, noise: float, reach: int) -> Array:
    inner = np.subtract(usable.shape, 2)
    # Doubling an edge's angle makes opposite gradients alike. These are its cosine and sine, times its strength.
    cosine, sine = np.zeros((2, *inner), np.float32)
    strength = np.full(inner, noise**2, np.float32)
    for image in images:
        across, down = _sobel(image)
        sine += across * down
        across *= across
        down *= down
        cosine += across - down
        strength += across + down
    # Strength to the power of -3/4.
    weight = 1 / np.sqrt(strength * np.sqrt(strength))
    if not usable.all():
        weight *= box_mean(usable, reach)[1:-1, 1:-1] > 0.99
    cosine *= weight
    sine *= 2 * weight
    norm = max(float(np.sqrt(np.square(cosine).sum() + np.square(sine).sum())), 1e-6)
    doubled = np.zeros(usable.shape, np.complex64)
    np.divide(cosine, norm, out=doubled.real[1:-1, 1:-1])
    np.divide(sine, norm, out=doubled.imag[1:-1, 1:-1])
    # Without a norm, NumPy computes in double precision, which takes twice as long.
    spectrum = np.fft.fft2(doubled, norm="ortho")
    spectrum *= _band_pass(spectrum.shape)
    return np.asarray(spectrum)


def _sobel(image: Array) -> tuple[Array, Array]:
    """The gradients across and down, for all but the outermost pixels."""
    sideways = image[:, 2:] - image[:, :-2]
    upright = image[2:] - image[:-2]
    across = (sideways[:-2] + sideways[2:]) * np.float32(0.125) + sideways[1:-1] * np.float32(0.25)
    down = (upright[:, :-2] + upright[:, 2:]) * np.float32(0.125) + upright[:, 1:-1] * np.float32(0.25)
    return across, down


@functools.cache
def _band_pass(shape: tuple[int, int]) -> Array:
    """Broad patterns would widen the peak and say nothing of a pixel's shift."""
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.fftfreq(shape[1]))
    return np.asarray(1 - np.exp(-((frequency / 0.04) ** 2)), np.complex64)


def measure(edges: Array, reference: Array) -> Shift:
    """The shift of one spectrum of edges against another."""
    agreement = np.fft.ifft2(edges * reference.conj()).real
    reach = REACH_PX + PEAK_PX
    offsets = np.arange(-reach, reach + 1)
    near = agreement[np.ix_(offsets % agreement.shape[0], offsets % agreement.shape[1])]
    row, column = _highest(near)
    peak = float(near[row, column])

    off_peak = np.ones(near.shape, bool)
    off_peak[row - PEAK_PX : row + PEAK_PX + 1, column - PEAK_PX : column + PEAK_PX + 1] = False
    others = near[off_peak]
    prominence = (peak - others.mean()) / max(others.std(), agreement.std(), 1e-16)
    summit = near[row - 1 : row + 2, column - 1 : column + 2]
    has_rival = others.max() > RIVAL_SHARE * peak
    rises_beyond_reach = peak < summit.max()
    if prominence < LEAST_PROMINENCE or has_rival or rises_beyond_reach:
        return UNKNOWN

    east = column + _vertex(summit[1, :]) - reach
    north = reach - row - _vertex(summit[:, 1])
    confidence = min(float(prominence) / SURE_PROMINENCE, 1)
    return Shift(round(east, SHIFT_DECIMALS), round(north, SHIFT_DECIMALS), round(confidence, SHIFT_DECIMALS))


def _highest(near: Array) -> tuple[int, int]:
    """The row and column of the highest value that has room for a peak around it."""
    searched = near[PEAK_PX:-PEAK_PX, PEAK_PX:-PEAK_PX]
    row, column = np.unravel_index(searched.argmax(), searched.shape)
    return int(row) + PEAK_PX, int(column) + PEAK_PX


def _vertex(values: Array) -> float:
    """Where a bell through three values has its top, from the middle one."""
    before, at, after = np.log(values.clip(0.02 * values[1])).tolist()
    return float((after - before) / max(2 * (2 * at - before - after), 1e-9))


def measure_series(spectra: Sequence[Array]) -> tuple[list[Shift], Array]:
    """Each frame's shift against all the others, and the edges of the whole series."""
    total = functools.reduce(np.add, spectra)
    if len(spectra) == 1:
        return [UNKNOWN], total
    return [measure(own, total - own) for own in spectra], total


def measure_site(optical: Sequence[Array], radar: Sequence[Array]) -> SiteShifts:
    """From the spectra of both sensors' frames."""
    optical_shifts, all_optical = measure_series(optical)
    if not len(radar):
        return SiteShifts(optical_shifts, [], UNKNOWN)
    radar_shifts, all_radar = measure_series(radar)
    return SiteShifts(optical_shifts, radar_shifts, measure(all_radar, all_optical))
