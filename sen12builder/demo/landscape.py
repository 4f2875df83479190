"""Simulated ground: fields, woods, water and a town, in both sensors and through the seasons."""

import numpy as np
from scipy import fft, ndimage
from scipy.spatial import KDTree

from sen12builder.bands import Array

# Surface reflectance of B01 to B12 with B10, then VV and VH in dB.
_SIGNATURES = np.array([
    [0.055, 0.075, 0.105, 0.140, 0.170, 0.195, 0.215, 0.225, 0.240, 0.240, 0.002, 0.320, 0.260, -11.5, -20.5],  # soil
    [0.022, 0.028, 0.060, 0.030, 0.100, 0.330, 0.420, 0.440, 0.455, 0.450, 0.002, 0.190, 0.085, -9.5, -15.5],  # crop
    [0.016, 0.019, 0.036, 0.021, 0.062, 0.200, 0.250, 0.265, 0.280, 0.280, 0.002, 0.125, 0.056, -7.5, -13.0],  # wood
    [0.024, 0.028, 0.038, 0.024, 0.022, 0.014, 0.013, 0.011, 0.010, 0.010, 0.001, 0.006, 0.005, -20.0, -26.0],  # water
    [0.075, 0.088, 0.105, 0.118, 0.140, 0.175, 0.195, 0.205, 0.212, 0.210, 0.002, 0.220, 0.190, -3.0, -11.0],  # town
], np.float32)  # fmt: skip
SOIL, CROP, WOOD, WATER, TOWN = range(5)
COVERS = ("soil", "crop", "wood", "water", "town")
_OPTICAL = slice(13)
_RADAR = slice(13, 15)
# By cover, how much the brightness varies from pixel to pixel.
_GRAIN = np.array([0, 0.04, 0.13, 0.03, 0.3], np.float32)
FIELD_PX = 22
LOOKS = 4.4


def fractal(rng: np.random.Generator, size: int, feature_px: float, roughness: float = 1.6) -> Array:
    """Noise of mean 0 and deviation 1, with detail at every scale below `feature_px`."""
    frequency = np.hypot(fft.fftfreq(size)[:, None], fft.rfftfreq(size))
    spectrum = fft.rfft2(rng.standard_normal((size, size), np.float32))
    amplitude = (frequency**2 + feature_px**-2.0) ** (-roughness / 2)
    noise = fft.irfft2(spectrum * amplitude, (size, size))
    return np.asarray((noise - noise.mean()) / noise.std(), np.float32)


class Landscape:
    """A square of `size` pixels at 10 m. The same seed gives the same ground."""

    def __init__(self, size: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        count = max(size**2 // FIELD_PX**2, 4)
        centres = rng.uniform(0, size, (count, 2))
        field = _nearest_centre(rng, size, centres)
        self.cover = _cover(rng, size, centres, field)

        greenest_days = rng.choice([130, 160, 215], count) + rng.normal(0, 12, count)
        self._greenest_day = greenest_days[field]
        pastures = rng.random(count) < 0.3
        self._pasture = pastures[field]
        grain = _GRAIN[self.cover] * fractal(rng, size, 6, 1)
        tones = rng.normal(0, 0.09, count)
        self._tone = np.exp(grain + tones[field]).astype(np.float32)

    def reflectance(self, day_of_year: int) -> Array:
        """float32 (13, y, x) surface reflectance, in the order of the L1C bands."""
        return np.asarray(self._mixed(day_of_year, _OPTICAL) * self._tone)

    def backscatter(self, day_of_year: int, rng: np.random.Generator) -> Array:
        """float32 (2, y, x) linear power of VV and VH, with the speckle of one pass."""
        decibels = self._mixed(day_of_year, _RADAR)
        power = 10 ** (decibels / 10) * self._tone**3
        return np.asarray(power * rng.standard_gamma(LOOKS, power.shape, np.float32) / LOOKS)

    def _mixed(self, day_of_year: int, layers: slice) -> Array:
        """Each cover's signature, with soil showing through crops out of season."""
        season = np.exp(-(((day_of_year - self._greenest_day) / 55) ** 2))
        green = np.where(self._pasture, 0.75, season)
        bare = np.where(self.cover == CROP, 1 - green, 0).astype(np.float32)
        own = _SIGNATURES.T[layers].take(self.cover, 1)
        soil = _SIGNATURES[SOIL, layers, None, None]
        return np.asarray(own + bare * (soil - own))


def _nearest_centre(rng: np.random.Generator, size: int, centres: Array) -> Array:
    """The number of each pixel's field. The maximum norm, on turned axes, gives fields square corners."""
    turn = rng.uniform(0, np.pi / 2)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    pixels = np.indices((size, size)).reshape(2, -1).T
    _, nearest = KDTree(centres @ rotation).query(pixels @ rotation, p=np.inf)
    return np.asarray(nearest).reshape(size, size)


def _cover(rng: np.random.Generator, size: int, centres: Array, field: Array) -> Array:
    """Whole fields of wood, town or crop, with hedges around a third of them and a river through all."""
    rows, columns = centres.astype(int).T
    zoning = fractal(rng, size, 150, 2)[rows, columns]
    cover: Array = np.select([zoning > 0.8, zoning < -1.5], [WOOD, TOWN], CROP)[field]
    borders = ndimage.maximum_filter(field, 2) != ndimage.minimum_filter(field, 2)
    hedges = borders & (field % 3 == 0) & (cover == CROP)
    cover[hedges] = WOOD
    river = abs(fractal(rng, size, 600, 2.6) - 0.4) < 8 / max(size, 128)
    cover[river] = WATER
    return cover
