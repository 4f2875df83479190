"""Range-Doppler geocoding: where in a GRD image a point on the Earth lies."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.polynomial import polynomial

from sen12builder.bands import Array

ORBIT_DEGREE, NEWTON_STEPS = 5, 4
# It keeps the powers of time near 1.
TIME_UNIT_S = 100
SEMI_MAJOR_METRES, FLATTENING = 6_378_137.0, 1 / 298.257223563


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
        velocity, acceleration = polynomial.polyder(self.orbit), polynomial.polyder(self.orbit, 2)
        time = np.full(points.shape[1:], self.shape[0] * self.line_s / 2 / TIME_UNIT_S)
        for _ in range(NEWTON_STEPS):
            # The satellite sees a point when it is square to its velocity.
            sight, along = points - polynomial.polyval(time, self.orbit), polynomial.polyval(time, velocity)
            time -= (sight * along).sum(0) / (sight * polynomial.polyval(time, acceleration) - along**2).sum(0)
        slant = np.linalg.norm(points - polynomial.polyval(time, self.orbit), axis=0)
        seconds = time * TIME_UNIT_S
        beyond_near, ground = (slant - np.interp(seconds, self.conversion_s, self.near_metres), np.zeros_like(slant))
        for coefficients in self.to_ground.T[::-1]:
            ground = ground * beyond_near + np.interp(seconds, self.conversion_s, coefficients)
        return seconds / self.line_s, ground / self.pixel_metres, slant


def earth_centred(lon: Array, lat: Array, height: Array | float) -> Array:
    """(3, ...) WGS 84 coordinates of degrees and heights above the ellipsoid."""
    lon, lat, squared_eccentricity = np.radians(lon), np.radians(lat), FLATTENING * (2 - FLATTENING)
    normal = SEMI_MAJOR_METRES / np.sqrt(1 - squared_eccentricity * np.sin(lat) ** 2)
    from_axis = (normal + height) * np.cos(lat)
    return np.stack(
        [from_axis * np.cos(lon), from_axis * np.sin(lon), (normal * (1 - squared_eccentricity) + height) * np.sin(lat)]
    )
