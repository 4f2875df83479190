"""Simulated places, and datasets of them that go straight through the writer."""

import functools
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import xarray as xr

import sen12builder
from sen12builder.bands import CONTEXT_BANDS, L2A_BANDS, RADAR_NO_DATA
from sen12builder.demo.archive import on_coarse_grid
from sen12builder.demo.simulation import simulate
from sen12builder.masks.context import context_margin, stored_context
from sen12builder.masks.masker import Masker
from sen12builder.recipe import Recipe
from sen12builder.sites.placing import place_sites
from sen12builder.sites.regions import Feature
from sen12builder.sites.site import Site, with_distinct_ids
from sen12builder.sites.splits import assign_splits, fit_blocks
from sen12builder.sources.assembly import assembling
from sen12builder.storage.addresses import locate
from sen12builder.store.frames import Acquisition, OpticalFrame, RadarFrame, Timeline
from sen12builder.store.index import refresh
from sen12builder.store.manifest import Manifest
from sen12builder.store.state import Days, SiteState
from sen12builder.store.unbuilt import Unbuilt

START = datetime(2023, 5, 2, 10, 30, 21, tzinfo=UTC)


@dataclass
class Place:
    """A simulated series around a point, with the pixels that a site there should hold."""

    name: str
    lon: float
    lat: float
    size: int = 64
    dates: int = 6
    margin: int = 6
    seed: int = 0
    days_apart: int = 10
    start: datetime = START
    orbits: tuple = (117,)
    platforms: str = "A"

    @functools.cached_property
    def grid(self):
        return place_sites([Feature(self.name, "", {}, [(self.lon, self.lat)])], self.size)[0].grid

    @functools.cached_property
    def area(self):
        return on_coarse_grid(self.grid, self.margin)

    @functools.cached_property
    def series(self):
        return list(simulate(self.area, self.start, self.dates, seed=self.seed, days_apart=self.days_apart))

    def cut(self, pixels, margin=0):
        """The site's part of the simulated area, with a `margin` that is zero where the area ends."""
        row = round((self.area.top - self.grid.top) / 10)
        column = round((self.grid.left - self.area.left) / 10)
        pixels = np.asarray(pixels)
        padded = np.pad(pixels, [(0, 0)] * (pixels.ndim - 2) + [(margin, margin)] * 2)
        side = self.size + 2 * margin
        return padded[..., row : row + side, column : column + side]

    def optical_frame(self, number):
        date = self.series[number]
        pixels = self.cut([date.bands[band] for band in L2A_BANDS])
        context = None
        if margin := context_margin(self.size):
            context = stored_context(self.cut([date.bands[band] for band in CONTEXT_BANDS], margin))
        platform = f"S2{self.platforms[number % len(self.platforms)]}"
        taken = Acquisition(int(date.time.timestamp()), platform, 65, sun_azimuth=date.sun[0], sun_zenith=date.sun[1])
        return OpticalFrame(taken, pixels, pixels.min(0) > 0, self.cut(date.scl), context)

    def radar_frame(self, number):
        date = self.series[number]
        hundredths = 1000 * np.log10(self.cut(date.power))
        pixels = np.nan_to_num(hundredths, nan=RADAR_NO_DATA).round().astype("int16")
        taken = Acquisition(int(date.radar_time.timestamp()), "S1A", self.orbits[number % len(self.orbits)])
        return RadarFrame(taken, pixels, np.isfinite(hundredths).all(0))

    def add_to(self, archive, **options):
        for number, date in enumerate(self.series):
            archive.add_optical(
                self.area, date.time, date.l2a, baseline=("05.10", "03.01")[number % 2], sun=date.sun, **options
            )
            if archive.profile.rtc:
                archive.add_radar(self.area, date.radar_time, date.power)
        return self

    def assert_optical(self, site, dates=None):
        series = self.series if dates is None else [self.series[number] for number in dates]
        assert site.time.values.astype("M8[s]").astype(int).tolist() == [date.time.timestamp() for date in series]
        np.testing.assert_array_equal(site.s2, self.cut([[date.bands[b] for b in site.band.values] for date in series]))

    def assert_stored_in(self, dataset):
        site = sen12builder.open(dataset).site(self.name)
        self.assert_optical(site)
        np.testing.assert_allclose(site.s1, 10 * np.log10(self.cut([date.power for date in self.series])), atol=0.0051)


@functools.cache
def five_places():
    """Small ones with six dates each, far enough apart for three splits. No test may change them."""
    longitudes = {"a": 1, "b": 4, "c": 7.5, "d": 10.5, "e": 14}
    return [Place(name, lon, 47.5, seed=seed) for seed, (name, lon) in enumerate(longitudes.items())]


def store(out, places, *, masker="scl", start="2023-05-01", end="2023-07-31"):
    """Write a dataset of `places`. A place without dates is noted as empty."""
    location = locate(out)
    masker = Masker.of(masker, L2A_BANDS)
    recipe = Recipe(start=start, end=end, size=places[0].size, every="all", masker=masker.name)
    sites = with_distinct_ids(Site(place.name, place.grid, place.name) for place in places)
    blocks = fit_blocks(sites, recipe)
    Manifest(recipe, blocks, masker.version).save(location)
    for place, site in zip(places, assign_splits(sites, blocks, recipe), strict=True):
        if not place.dates:
            Unbuilt(site, "no optical acquisitions").save(location, "empty")
            continue
        with assembling(location, site, recipe, masker) as assembler:
            numbers = range(place.dates)
            dates = [assembler.add(assembler.prepare_optical(place.optical_frame(n))) for n in numbers]
            passes = [assembler.add(assembler.prepare_radar(place.radar_frame(n))) for n in numbers]
            assembler.writer.publish(
                assembler.finish(Timeline(dates, passes, numbers), SiteState(Days.asked_by(recipe)))
            )
    refresh(location)
    return out


def as_cube(values, bands=L2A_BANDS, days_apart=10, metres=10):
    values = np.asarray(values)
    axes = {
        "time": np.datetime64("2023-05-02", "ns") + np.arange(len(values)) * np.timedelta64(days_apart, "D"),
        "band": list(bands),
        "y": -metres * np.arange(values.shape[2]),
        "x": metres * np.arange(values.shape[3]),
    }
    return xr.DataArray(values, axes, list(axes))


@dataclass(frozen=True)
class Bright:
    """A user's own detector: whatever is bright in blue is cloud."""

    name = "bright"
    bands = ("B02",)
    metres = 10
    version: str = "1"

    def __call__(self, reflectance):
        cloud = (reflectance[0] > 0.3).astype("float32")
        return np.stack([1 - cloud, cloud])
