"""A simulated GRD product over a place: a satellite on a straight track, with ESA's annotation layout."""

import struct
import warnings
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import rasterio
from pyproj import Geod, Transformer

from sen12builder.grid import Grid
from simulated import START

GEOID_METRES, SIDE_PX, LINE_S, INCIDENCE = 48, 1200, 0.0015, np.radians(38)
BETA_DIVISOR, NOISE = 474.0, {"VV": 1500.0, "VH": 900.0}


def write_geoid(path):
    """A global GTX grid of one height."""
    path.write_bytes(struct.pack(">4d2i", -90, -180, 10, 10, 19, 37) + np.full(19 * 37, GEOID_METRES, ">f4").tobytes())
    return path


def add_dem(archive, grid, height_at):
    """Tiles of 1 arc second around `grid`, cut in two across its middle. `height_at` takes its x and y."""
    step, (lon, lat) = 1 / 3600, np.round(grid.outline().mean(0) * 3600) / 3600
    for number, west in enumerate((lon - 300 * step, lon)):
        tile = Grid(4326, west, lat + 200 * step, 300, 400, step, step)
        heights = height_at(
            *Transformer.from_crs(4326, grid.epsg, always_xy=True).transform(*np.meshgrid(tile.x, tile.y))
        )
        item = archive.add_item(f"DEM{number}", archive.profile.dem[0], tile, START.replace(year=2021))
        archive.add_file(item, "height", heights.astype("float32"), tile, predictor=3)


@dataclass
class Pass:
    """It looks right, and sees the middle of `grid` at sea level in the middle of its image."""

    grid: Grid
    ascending: bool

    def __post_init__(self):
        self.to_earth = Transformer.from_crs(4979, 4978, always_xy=True).transform
        lon, lat = self.grid.outline().mean(0)
        heading = -12 if self.ascending else 192
        self.centre = np.array(self.to_earth(lon, lat, 0))
        ahead, right = (
            np.array(self.to_earth(*Geod(ellps="WGS84").fwd(lon, lat, heading + turn, 1)[:2], 0)) - self.centre
            for turn in (0, 90)
        )
        self.velocity = ahead * 10 / LINE_S
        self.slant = 700e3 / np.cos(INCIDENCE)
        self.abeam = self.centre + self.slant * (np.cross(right, ahead) * np.cos(INCIDENCE) - right * np.sin(INCIDENCE))

    def image_position(self, x, y, above_geoid):
        """Line and pixel, in closed form."""
        point = np.array(
            self.to_earth(
                *Transformer.from_crs(self.grid.epsg, 4326, always_xy=True).transform(x, y), above_geoid + GEOID_METRES
            )
        )
        seconds = (point - self.abeam) @ self.velocity / (self.velocity @ self.velocity)
        beyond = np.linalg.norm(point - self.abeam - seconds * self.velocity) - self.slant
        return SIDE_PX / 2 + seconds / LINE_S, SIDE_PX / 2 + beyond / np.sin(INCIDENCE) / 10

    def add_to(self, archive, time, beta0, *, legacy=False):
        """`beta0` is (2, line, pixel) power, to which the noise is added. NaN is no data."""
        item = archive.radar_item(archive.profile.grd[0], self.grid.padded(300), time, 117 if self.ascending else 22)
        folder = archive.folder / item["id"]
        (folder / "annotation/calibration").mkdir(parents=True)
        files = {"schema-product-vv": ("annotation/iw-vv.xml", self.product(time))}
        for pol, power in zip(NOISE, beta0, strict=True):
            key, factors = pol.lower(), 1 if legacy else np.where(np.arange(SIDE_PX) < 600, 1.5, 0.5)
            numbers = np.nan_to_num(np.sqrt(power * BETA_DIVISOR**2 + NOISE[pol] * factors)).round().astype("uint16")
            layout = {
                "tiled": True,
                "blockxsize": 1024,
                "blockysize": 1024,
                "compress": "zstd" if "space" in archive.profile.name else "deflate",
            }
            with (
                warnings.catch_warnings(action="ignore"),
                rasterio.open(
                    folder / f"{key}.tiff", "w", "GTiff", SIDE_PX, SIDE_PX, 1, dtype="uint16", **layout
                ) as file,
            ):
                file.write(numbers, 1)
                file.gcps = (
                    [rasterio.control.GroundControlPoint(n, n % 2, n, n) for n in range(4)],
                    rasterio.CRS.from_epsg(4326),
                )
            item["assets"][key] = {"href": f"{archive.base}{item['id']}/{key}.tiff"}
            files[f"schema-calibration-{key}"] = (f"annotation/calibration/calibration-iw-{key}.xml", calibration())
            files[f"schema-noise-{key}"] = (f"annotation/calibration/noise-iw-{key}.xml", noise(NOISE[pol], legacy))
        for key, (path, xml) in files.items():
            (folder / path).write_text(xml)
            linked = path if "space" in archive.profile.name else path.replace("annotation/iw", "annotation/rfi/rfi-iw")
            item["assets"][key] = {"href": f"{archive.base}{item['id']}/{linked}"}

    def product(self, time):
        def at(seconds):
            return f"{time + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S.%f}"

        orbit = [
            tags(time=at(seconds), position=tags(**dict(zip("xyz", self.abeam + seconds * self.velocity, strict=True))))
            for seconds in range(-70, 80, 10)
        ]
        srgr = f"{5 * SIDE_PX} {1 / np.sin(INCIDENCE)} 0"
        image = tags(
            productFirstLineUtcTime=at(-SIDE_PX / 2 * LINE_S),
            azimuthTimeInterval=LINE_S,
            rangePixelSpacing=10,
            numberOfLines=SIDE_PX,
            numberOfSamples=SIDE_PX,
        )
        conversions = [tags(azimuthTime=at(seconds), sr0=self.slant, srgrCoefficients=srgr) for seconds in (-2, 0, 2)]
        return tags(product=tags(
            generalAnnotation=listed("orbit", orbit),
            imageAnnotation=tags(imageInformation=image),
            coordinateConversion=listed("coordinateConversion", conversions),
        ))  # fmt: skip


def tags(**children):
    return "".join(f"<{name}>{text}</{name}>" for name, text in children.items())


def listed(name, entries):
    return tags(**{f"{name}List": "".join(tags(**{name: entry}) for entry in entries)})


def vectors(name, **values):
    doubled = {key: f"{value} {value}" for key, value in values.items()}
    return listed(name, [tags(line=line, pixel=f"0 {SIDE_PX - 1}", **doubled) for line in (0, 650, 1300)])


def calibration():
    return tags(
        calibration=vectors(
            "calibrationVector", betaNought=BETA_DIVISOR, sigmaNought=BETA_DIVISOR / np.sin(INCIDENCE) ** 0.5
        )
    )


def noise(level, legacy):
    if legacy:
        return tags(noise=vectors("noiseVector", noiseLut=level))
    blocks = [
        tags(
            firstAzimuthLine=0,
            lastAzimuthLine=SIDE_PX - 1,
            firstRangeSample=first,
            lastRangeSample=first + 599,
            line="0 1199",
            noiseAzimuthLut=f"{factor} {factor}",
        )
        for first, factor in ((0, 1.5), (600, 0.5))
    ]
    return tags(noise=vectors("noiseRangeVector", noiseRangeLut=level) + listed("noiseAzimuthVector", blocks))
