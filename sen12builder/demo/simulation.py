"""A simulated series over one place: ground, sky and both sensors together."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from sen12builder.bands import BAND_METRES, L1C_BANDS, PIXEL_METRES, REFLECTANCE_SCALE, Array, Scl
from sen12builder.demo.landscape import WATER, Landscape
from sen12builder.demo.sky import simulate_sky, sun_angles
from sen12builder.grid import Grid

# The shares of thick and of thin cloud, date after date.
WEATHER = ((0.25, 0), (0, 0), (0.12, 0.35), (0.55, 0.2), (0, 0), (0, 0.55), (0.93, 0.9))
RADAR_DELAY = timedelta(hours=31)
_SCL_OF_MASK = np.array([Scl.VEGETATION, Scl.CLOUD, Scl.CIRRUS, Scl.SHADOW], np.uint8)


@dataclass(frozen=True)
class Acquisition:
    """One date. `bands` are as a dataset should store them, `mask` is the truth, and `power` the radar's."""

    time: datetime
    sun: tuple[float, float]
    bands: dict[str, Array]
    scl: Array
    mask: Array
    power: Array

    @property
    def l2a(self) -> dict[str, Array]:
        """The layers of its L2A product."""
        return {band: pixels for band, pixels in self.bands.items() if band != "B10"} | {"SCL": self.scl}

    @property
    def radar_time(self) -> datetime:
        """When the radar passed."""
        return self.time + RADAR_DELAY


def simulate(grid: Grid, start: datetime, dates: int, *, seed: int = 0, days_apart: int = 10) -> Iterator[Acquisition]:
    """A series over a square `grid` whose edges lie on the 60 m grid."""
    size = grid.width
    latitude = float(grid.outline()[:, 1].mean())
    land = Landscape(size, seed)
    rng = np.random.default_rng([seed, 1])
    for number in range(dates):
        time = start + timedelta(days=days_apart * number)
        day = time.timetuple().tm_yday
        sun = sun_angles(time, latitude)
        thick, thin = WEATHER[(number + seed) % len(WEATHER)]
        sky = simulate_sky(rng, size, thick, thin, sun)
        seen = sky.over(land.reflectance(day)) * REFLECTANCE_SCALE
        bands = {
            band: _at_resolution(image, BAND_METRES[band] // PIXEL_METRES, rng)
            for band, image in zip(L1C_BANDS, seen, strict=True)
        }
        scl = _scene_classes(sky.mask, land.cover)
        yield Acquisition(time, sun, bands, scl, sky.mask, land.backscatter(day, rng))


def _scene_classes(mask: Array, cover: Array) -> Array:
    """A faultless SCL at 20 m, repeated to 10 m."""
    scl: Array = _SCL_OF_MASK[mask]
    scl[(scl == Scl.VEGETATION) & (cover == WATER)] = Scl.WATER
    return scl[::2, ::2].repeat(2, 0).repeat(2, 1)


def _at_resolution(image: Array, step: int, rng: np.random.Generator) -> Array:
    """Means over blocks of `step`, with the sensor's noise, repeated to 10 m."""
    coarse = sum(image[y::step, x::step] for y in range(step) for x in range(step)) / step**2
    noisy = coarse + 12 * rng.standard_normal(np.shape(coarse), np.float32)
    return np.asarray(noisy.clip(1).astype(np.uint16).repeat(step, 0).repeat(step, 1))
