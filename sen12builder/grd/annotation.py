"""Parses the XML that comes with a GRD product."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from sen12builder.bands import Array
from sen12builder.grd.geometry import ORBIT_DEGREE, Geometry
from sen12builder.net.fetch import UndecodableError


@dataclass(frozen=True)
class Table:
    """Values on some `lines` of the image, each at its own `pixels`."""

    lines: Array
    pixels: Sequence[Array]
    values: Sequence[Array]

    def over(self, rows: range, columns: range) -> Array:
        """float32 values for a window, interpolated in line and pixel."""
        position = np.interp(rows, self.lines, np.arange(len(self.lines)))
        first = int(position[0])
        last = min(int(position[-1]) + 1, len(self.lines) - 1)
        vectors = [np.interp(columns, self.pixels[n], self.values[n]) for n in range(first, last + 1)]
        near = np.array(vectors, np.float32)
        steps = np.diff(near, axis=0, append=near[-1:])
        previous = position.astype(int) - first
        fraction = (position % 1).astype(np.float32)
        return np.asarray(near[previous] + steps[previous] * fraction[:, None])


@dataclass(frozen=True)
class NoiseBlock:
    """A part of the image whose noise is scaled by `factors` along its `lines`."""

    rows: range
    columns: range
    lines: Array
    factors: Array


@dataclass(frozen=True)
class Noise:
    """Thermal noise in squared digital numbers. Products from before March 2018 have no `blocks`."""

    by_range: Table
    blocks: Sequence[NoiseBlock]
    is_legacy: bool

    def over(self, rows: range, columns: range) -> Array:
        """float32 noise for a window."""
        noise = self.by_range.over(rows, columns)
        for block in self.blocks:
            down = _part_of(rows, block.rows)
            across = _part_of(columns, block.columns)
            factors = np.interp(rows[down], block.lines, block.factors).astype(np.float32)
            noise[down, across] *= factors[:, None]
        return noise


def _part_of(window: range, block: range) -> slice:
    """Where `block` lies in `window`."""
    return slice(max(block.start - window.start, 0), max(block.stop - window.start, 0))


def parse_product(xml: bytes) -> Geometry:
    """The orbit and the image's timing."""
    with _document(xml, "product") as root:
        image = _child(root, "imageAnnotation/imageInformation")
        first_line = datetime.fromisoformat(_text(image, "productFirstLineUtcTime"))

        def seconds(elements: list[Element], tag: str) -> Array:
            times = [datetime.fromisoformat(_text(element, tag)) for element in elements]
            return np.array([(time - first_line).total_seconds() for time in times])

        orbit = root.findall("generalAnnotation/orbitList/orbit")
        conversions = root.findall("coordinateConversion/coordinateConversionList/coordinateConversion")
        if len(orbit) <= ORBIT_DEGREE or not conversions:
            raise ValueError("too few orbit positions or range conversions")
        return Geometry.fitted(
            seconds(orbit, "time"),
            np.array([[float(_text(vector, f"position/{axis}")) for axis in "xyz"] for vector in orbit]),
            line_s=float(_text(image, "azimuthTimeInterval")),
            pixel_metres=float(_text(image, "rangePixelSpacing")),
            shape=(int(_text(image, "numberOfLines")), int(_text(image, "numberOfSamples"))),
            conversion_s=seconds(conversions, "azimuthTime"),
            near_metres=np.array([float(_text(conversion, "sr0")) for conversion in conversions]),
            to_ground=np.array([_numbers(conversion, "srgrCoefficients", np.float64) for conversion in conversions]),
        )


def parse_calibration(xml: bytes, table: str) -> Table:
    """The divisors named `betaNought` or `sigmaNought`."""
    with _document(xml, "calibration") as root:
        return _table(root.findall("calibrationVectorList/calibrationVector"), table)


def parse_noise(xml: bytes) -> Noise:
    """The noise, in either layout."""
    with _document(xml, "noise") as root:
        if legacy := root.findall("noiseVectorList/noiseVector"):
            return Noise(_table(legacy, "noiseLut"), (), is_legacy=True)
        blocks = [_block(vector) for vector in root.findall("noiseAzimuthVectorList/noiseAzimuthVector")]
        by_range = _table(root.findall("noiseRangeVectorList/noiseRangeVector"), "noiseRangeLut")
        return Noise(by_range, blocks, is_legacy=False)


def _block(vector: Element) -> NoiseBlock:
    rows = range(int(_text(vector, "firstAzimuthLine")), int(_text(vector, "lastAzimuthLine")) + 1)
    columns = range(int(_text(vector, "firstRangeSample")), int(_text(vector, "lastRangeSample")) + 1)
    return NoiseBlock(rows, columns, _numbers(vector, "line"), _numbers(vector, "noiseAzimuthLut"))


@contextmanager
def _document(xml: bytes, tag: str) -> Iterator[Element]:
    try:
        root = fromstring(xml)
        if root.tag != tag:
            raise ValueError(f"it holds <{root.tag}>")
        yield root
    except (ParseError, ValueError) as error:
        raise UndecodableError(f"it is no {tag} annotation: {error}") from None


def _table(vectors: list[Element], tag: str) -> Table:
    pixels = [_numbers(vector, "pixel") for vector in vectors]
    values = [_numbers(vector, tag) for vector in vectors]
    if not vectors or list(map(len, pixels)) != list(map(len, values)):
        raise ValueError(f"its {tag} table is empty or ragged")
    lines = np.array([int(_text(vector, "line")) for vector in vectors])
    return Table(lines, pixels, values)


def _child(element: Element, path: str) -> Element:
    if (child := element.find(path)) is None:
        raise ValueError(f"it lacks <{path}>")
    return child


def _text(element: Element, path: str) -> str:
    return _child(element, path).text or ""


def _numbers(element: Element, path: str, dtype: type = np.float32) -> Array:
    return np.array(_text(element, path).split(), dtype)
