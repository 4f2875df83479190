"""Simulated thick and thin cloud, with shadows cast by the sun, and the true mask of them."""

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from scipy import ndimage

from sen12builder.bands import L1C_BANDS, PIXEL_METRES, Array, Mask
from sen12builder.demo.landscape import fractal

# By band, B01 to B12 with B10: a cloud's reflectance, and the share of light that is left in its shadow.
_CLOUD = dict(zip(L1C_BANDS, (0.66, 0.64, 0.62, 0.61, 0.64, 0.65, 0.66, 0.66, 0.66, 0.7, 0.06, 0.52, 0.4), strict=True))
_SKYLIGHT = dict(zip(L1C_BANDS, (0.6, 0.5, 0.42, 0.38, 0.35, 0.33, 0.32, 0.31, 0.31, 0.31, 1, 0.25, 0.23), strict=True))
THICK_FROM = 0.5
THIN_FROM = 0.08
SHADOW_FROM = 0.4
THIN_OPACITY = 0.28


@dataclass(frozen=True)
class Sky:
    """How much of each pixel cloud hides, and how much of its sunlight is blocked; both from 0 to 1."""

    opacity: Array
    shade: Array
    glare: Array

    @property
    def mask(self) -> Array:
        """The true class of each pixel."""
        found = [self.opacity >= THICK_FROM, self.opacity >= THIN_FROM, self.shade >= SHADOW_FROM]
        return np.select(found, [Mask.THICK, Mask.THIN, Mask.SHADOW], Mask.CLEAR).astype(np.uint8)

    def over(self, ground: Array, bands: tuple[str, ...] = L1C_BANDS) -> Array:
        """(band, y, x) reflectance of `ground` as seen through this sky."""
        cloud = np.array([_CLOUD[band] for band in bands], np.float32)[:, None, None]
        skylight = np.array([_SKYLIGHT[band] for band in bands], np.float32)[:, None, None]
        lit = ground * (1 - self.shade * (1 - skylight))
        return np.asarray(lit + self.opacity * (cloud * self.glare - lit))


def simulate_sky(rng: np.random.Generator, size: int, thick: float, thin: float, sun: tuple[float, float]) -> Sky:
    """Cumulus over about the share `thick` of a square, and a veil over about `thin`."""
    cloud_metres = rng.uniform(600, 1300)
    heaps = fractal(rng, size, 170, 2.1)
    veil = fractal(rng, size, 400, 2.2)
    depth = heaps - np.quantile(heaps, 1 - thick) if thick else np.full_like(heaps, -9)
    cumulus = (depth / 0.22 + 0.5).clip(0, 1)
    haze = 0
    if thin:
        veil_depth = veil - np.quantile(veil, 1 - thin)
        haze = THIN_OPACITY * (veil_depth / 0.6 + 0.25).clip(0, 1)
    opacity = 1 - (1 - cumulus) * (1 - haze)
    shade = _shade(cumulus, cloud_metres, sun)
    glare = 0.85 + 0.2 * depth.clip(0, 1.5) + 0.06 * fractal(rng, size, 30, 2)
    return Sky(opacity.astype(np.float32), shade.astype(np.float32), glare.astype(np.float32))


def _shade(cumulus: Array, cloud_metres: float, sun: tuple[float, float]) -> Array:
    azimuth, zenith = map(math.radians, sun)
    reach = cloud_metres * math.tan(min(zenith, 1.1)) / PIXEL_METRES
    down = round(reach * math.cos(azimuth))
    east = -round(reach * math.sin(azimuth))
    # The noise wraps round, so clouds beyond the edge cast shadows too.
    cast = np.roll(cumulus, (down, east), (0, 1))
    return np.asarray(ndimage.gaussian_filter(cast, 1.5))


def sun_angles(time: datetime, latitude: float) -> tuple[float, float]:
    """Azimuth and zenith in degrees at 10:30 solar time, when Sentinel-2 passes."""
    days_from_solstice = time.timetuple().tm_yday + 10
    declination = math.radians(-23.44) * math.cos(2 * math.pi * days_from_solstice / 365)
    lat = math.radians(latitude)
    hour_angle = math.radians(-22.5)
    up = math.sin(lat) * math.sin(declination) + math.cos(lat) * math.cos(declination) * math.cos(hour_angle)
    north = math.cos(lat) * math.sin(declination) - math.sin(lat) * math.cos(declination) * math.cos(hour_angle)
    east = -math.cos(declination) * math.sin(hour_angle)
    azimuth = math.degrees(math.atan2(east, north)) % 360
    zenith = math.degrees(math.acos(up))
    return azimuth, zenith
