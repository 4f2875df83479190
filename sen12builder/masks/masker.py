"""Masks a series in two steps: look at each date as it arrives, then judge all dates together."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array, Mask, Scl
from sen12builder.errors import InputError
from sen12builder.imaging.filters import enlarge, shrink, without_gaps
from sen12builder.masks.detector import Detector, named_detector
from sen12builder.masks.reference import GROUND_BANDS, NEEDED_GROUND_BANDS, OLDEST_DAYS, Look
from sen12builder.masks.temporal import RULES_VERSION, judge_series

MaskerLike: TypeAlias = str | Detector
TEMPORAL_METRES = 20

_SCL_CLASSES = np.zeros(256, np.uint8)
_SCL_CLASSES[[Scl.CLOUD_LIKELY, Scl.CLOUD]] = Mask.THICK
_SCL_CLASSES[[Scl.NO_DATA, Scl.DEFECTIVE]] = Mask.NO_DATA
_SCL_CLASSES[Scl.CIRRUS] = Mask.THIN
_SCL_CLASSES[Scl.SHADOW] = Mask.SHADOW

_SCL_CLEAR_SKY = np.zeros(256, np.uint8)
_SCL_CLEAR_SKY[[Scl.VEGETATION, Scl.BARE, Scl.WATER, Scl.SNOW]] = 100
_SCL_CLEAR_SKY[Scl.DARK] = 60
_SCL_CLEAR_SKY[Scl.UNCLASSIFIED] = 50


@dataclass(frozen=True)
class Date:
    """One date as the masker is given it: (y, x) reflectance x 10000 by band, with 0 for no data.

    `day` counts days from any origin, and `sun` is azimuth and zenith in degrees. What is `saturated` in any
    band, of these or others, counts as thick cloud.
    """

    bands: Mapping[str, Array]
    valid: Array
    day: float
    scl: Array | None = None
    sun: tuple[float, float] | None = None
    saturated: Array | None = None


@dataclass(frozen=True)
class Observation:
    """What is kept of a date until the series is whole. `valid` and `saturated` are packed into bits."""

    shape: tuple[int, ...]
    valid: Array
    seen: Look | Array
    saturated: Array | None = None


@dataclass(frozen=True)
class Masker:
    """A detector with the temporal pass; or, with no detector, Sen2Cor's classes as they are."""

    detector: Detector | None
    for_l1c: bool = False

    @classmethod
    def of(cls, masker: MaskerLike, bands: Collection[str]) -> "Masker":
        """The masker that a user names or passes, for images with `bands`."""
        if isinstance(masker, str):
            name = masker.strip().lower()
            return cls(None if name == "scl" else named_detector(name, bands), for_l1c="B10" in bands)
        if not isinstance(masker, Detector):
            raise InputError("A detector needs name, version, bands, metres and __call__. See docs/masks.md.")
        return cls(masker, for_l1c="B10" in bands)

    @property
    def name(self) -> str:
        """A word for the recipe."""
        return self.detector.name if self.detector else "scl"

    @property
    def version(self) -> str:
        """Changes whenever the masks would."""
        if not self.detector:
            return "scl 1"
        return f"{self.name} {self.detector.version}, rules {RULES_VERSION}"

    @property
    def bands(self) -> tuple[str, ...]:
        """The bands that the detector and the temporal pass look at."""
        if not self.detector:
            return ()
        return tuple(dict.fromkeys([*self.detector.bands, *GROUND_BANDS]))

    @property
    def needs_l1c(self) -> bool:
        """Whether the detector reads the cirrus band, which L2A lacks."""
        return self.detector is not None and "B10" in self.detector.bands

    @property
    def reach_days(self) -> float:
        """How far one date bears on the masks of others. Beyond this it counts only where no nearer one is clear."""
        return 3 * OLDEST_DAYS if self.detector else 0

    def missing_bands(self, bands: Collection[str]) -> list[str]:
        """Those that it cannot do without, and that are not among these."""
        needed = dict.fromkeys([*self.detector.bands, *NEEDED_GROUND_BANDS] if self.detector else [])
        return [band for band in needed if band not in bands]

    def require_bands(self, bands: Collection[str]) -> None:
        """Refuse images that lack a band which it needs."""
        if missing := self.missing_bands(bands):
            advice = (
                "It is made for L1C and goes silently wrong on L2A."
                if "B10" in missing
                else "Add them, or rename them."
            )
            raise InputError(f"The masker {self.name} needs {', '.join(missing)}, beside {', '.join(bands)}. {advice}")

    def observe(self, date: Date, pixel_metres: float) -> Observation:
        """Run the detector on one date. Dates may be observed on many threads at once."""
        if self.detector:
            seen: Look | Array = _look(self.detector, date, pixel_metres, self.for_l1c or self.needs_l1c)
        elif date.scl is None:
            raise InputError("The masker scl needs Sen2Cor's scene classification. Give scl, or use another masker.")
        else:
            seen = date.scl
        saturated = None if date.saturated is None else np.packbits(date.saturated)
        return Observation(date.valid.shape, np.packbits(date.valid), seen, saturated)

    def finish(self, observations: Sequence[Observation], pixel_metres: float) -> Iterator[tuple[Array, Array]]:
        """The uint8 mask and percent of clear sky of each date. `observations` are in time order."""
        factor = _factor(TEMPORAL_METRES, pixel_metres)
        judged = judge_series(lambda n: _as_look(observations[n]), len(observations), pixel_metres * factor)
        for observation in observations:
            if isinstance(observation.seen, Look):
                mask, clear_sky = next(judged)
                mask = enlarge(mask, factor, observation.shape)
                clear_sky = enlarge(clear_sky, factor, observation.shape)
            else:
                mask = _SCL_CLASSES.take(observation.seen)
                clear_sky = _SCL_CLEAR_SKY.take(observation.seen)
            if observation.saturated is not None:
                saturated = _unpacked(observation.saturated, mask.shape)
                mask[saturated] = Mask.THICK
                clear_sky[saturated] = 0
            absent = ~_unpacked(observation.valid, mask.shape)
            mask[absent] = Mask.NO_DATA
            clear_sky[absent] = 0
            yield mask, clear_sky


def _unpacked(bits: Array, shape: tuple[int, ...]) -> Array:
    return np.unpackbits(bits, count=math.prod(shape)).reshape(shape).view(bool)


def _as_look(observation: Observation) -> Look:
    assert isinstance(observation.seen, Look)
    return observation.seen


def _factor(wanted_metres: float, pixel_metres: float) -> int:
    return max(round(wanted_metres / pixel_metres), 1)


def _look(detector: Detector, date: Date, pixel_metres: float, top_of_atmosphere: bool) -> Look:
    factor = _factor(TEMPORAL_METRES, pixel_metres)
    shrunk = {band: shrink(date.bands[band], factor) for band in GROUND_BANDS if band in date.bands}
    valid = shrink(date.valid, factor) > 0
    if valid.any():
        probabilities = _detect(detector, date, pixel_metres, shrunk)
    else:
        probabilities = np.zeros((2, *valid.shape), np.float32)
    ground = without_gaps(np.stack(list(shrunk.values())), valid)
    return Look(
        day=date.day,
        ground=np.rint(ground).astype(np.uint16),
        probabilities=np.rint(probabilities.clip(0, 1) * 255).astype(np.uint8),
        valid=valid,
        scl=None if date.scl is None else date.scl[::factor, ::factor],
        sun=date.sun,
        top_of_atmosphere=top_of_atmosphere,
    )


def _detect(detector: Detector, date: Date, pixel_metres: float, shrunk: Mapping[str, Array]) -> Array:
    """The detector's probabilities on the pixels of the temporal pass, where some bands are already `shrunk`."""
    factor = _factor(TEMPORAL_METRES, pixel_metres)
    own_factor = _factor(detector.metres, pixel_metres)
    ready = shrunk if own_factor == factor else {}
    image = np.stack(
        [ready[band] if band in ready else shrink(date.bands[band], own_factor) for band in detector.bands]
    )
    valid = shrink(date.valid, own_factor) > 0
    image = without_gaps(image, valid) / REFLECTANCE_SCALE

    probabilities = np.asarray(detector(image), np.float32)
    if probabilities.shape[1:] != image.shape[1:] or len(probabilities) not in (2, 3, 4):
        raise InputError(f"The detector {detector.name} gave {probabilities.shape}, not (2 to 4, y, x).")
    if own_factor == factor:
        return probabilities
    # `shrink` would take a probability of zero for no data.
    return shrink(enlarge(probabilities, own_factor, date.valid.shape) + 1e-6, factor)
