"""Range-Doppler geocoding: where in a GRD image a point on the Earth lies."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.polynomial import polynomial

from sen12builder.bands import Array

ORBIT_DEGREE = 5
NEWTON_STEPS = 4
# It keeps the powers of time near 1.
TIME_UNIT_S = 100
SEMI_MAJOR_METRES = 6_378_137.0
FLATTENING = 1 / 298.257223563
SQUARED_ECCENTRICITY = FLATTENING * (2 - FLATTENING)


@dataclass(frozen=True)
class Geometry:
    """Times are seconds from the first line. `to_ground` has a polynomial in slant range for each `conversion_s`."""

    orbit: Array
    line_s: float
    pixel_metres: float
    shape: tuple[int, int]
    conversion_s: Array
    near_metres: Array
    to_ground: Array

    @classmethod
    def fitted(cls, seconds: Array, positions: Array, **image: Any) -> Self:
        """From the satellite's Earth-fixed positions."""
        return cls(polynomial.polyfit(seconds / TIME_UNIT_S, positions, ORBIT_DEGREE), **image)

    def locate(self, points: Array) -> tuple[Array, Array, Array]:
        """The line, pixel and slant range in metres of (3, ...) Earth-centred points."""
        time = self._zero_doppler_time(points)
        slant = np.linalg.norm(points - polynomial.polyval(time, self.orbit), axis=0)
        seconds = time * TIME_UNIT_S
        ground = self._ground_range(slant, seconds)
        return seconds / self.line_s, ground / self.pixel_metres, slant

    def _zero_doppler_time(self, points: Array) -> Array:
        """When the line of sight to each point is square to the satellite's velocity, in `TIME_UNIT_S`."""
        velocity = polynomial.polyder(self.orbit)
        acceleration = polynomial.polyder(self.orbit, 2)
        middle_s = self.shape[0] * self.line_s / 2
        time = np.full(points.shape[1:], middle_s / TIME_UNIT_S)
        for _ in range(NEWTON_STEPS):
            sight = points - polynomial.polyval(time, self.orbit)
            along = polynomial.polyval(time, velocity)
            doppler = (sight * along).sum(0)
            doppler_rate = (sight * polynomial.polyval(time, acceleration) - along**2).sum(0)
            time -= doppler / doppler_rate
        return time

    def _ground_range(self, slant: Array, seconds: Array) -> Array:
        """Horner's rule, with each coefficient interpolated in time."""
        beyond_near = slant - np.interp(seconds, self.conversion_s, self.near_metres)
        ground = np.zeros_like(slant)
        for coefficients in self.to_ground.T[::-1]:
            ground = ground * beyond_near + np.interp(seconds, self.conversion_s, coefficients)
        return ground


def earth_centred(lon: Array, lat: Array, height: Array | float) -> Array:
    """(3, ...) WGS 84 coordinates of degrees and heights above the ellipsoid."""
    lon, lat = np.radians(lon), np.radians(lat)
    normal = SEMI_MAJOR_METRES / np.sqrt(1 - SQUARED_ECCENTRICITY * np.sin(lat) ** 2)
    from_axis = (normal + height) * np.cos(lat)
    x = from_axis * np.cos(lon)
    y = from_axis * np.sin(lon)
    z = (normal * (1 - SQUARED_ECCENTRICITY) + height) * np.sin(lat)
    return np.stack([x, y, z])
