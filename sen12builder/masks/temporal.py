"""The temporal pass: corrects a detector by what other dates show of the ground. `docs/masks.md` has the reasons."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array, Mask, Scl
from sen12builder.masks.image import box_mean, ramp
from sen12builder.masks.reference import Look, Reference, references

RULES_VERSION = 1
BLUE, GREEN, RED, NIR, SWIR = range(5)

HAZE_BLUE_RISE = 0.03
SHADOW_NIR_RATIO, DEEP_SHADOW_NIR_RATIO = 0.85, 0.7
THIN_BLUE_RISE, THIN_BLUE = 0.2, 0.2
# The share of the ground's contrast that thin cloud lets through.
THIN_TRANSMITTANCE = 0.4
NEIGHBOURHOOD_METRES, BUFFER_METRES = 300, 100
SHADOW_REACH_METRES, HIGHEST_CLOUD_METRES = 3000, 8000


def judge_series(look_at: Callable[[int], Look], count: int, metres: float) -> Iterator[tuple[Array, Array]]:
    """The uint8 mask and percent of clear sky for each of `count` looks in time order."""

    def trusted(_: int, look: Look) -> Array:
        doubted = box_mean(look.probabilities[0] < 128, _radius(2 * BUFFER_METRES, metres)) > 0.1
        overcast = False if look.scl is None else np.isin(look.scl, (Scl.CLOUD, Scl.CIRRUS))
        return np.asarray(look.valid & ~doubted & (look.probabilities[0] >= 128) & ~np.asarray(overcast))

    for look, before, after in references(look_at, count, trusted):
        yield _judge(look, before, after, metres)


@dataclass(frozen=True)
class _Comparison:
    """A date against its references. Where the ground changed, the kinder reference counts."""

    ground: Array
    known: Array
    both_known: Array
    mean: Array
    brightest: Array
    darkest: Array

    @classmethod
    def of(cls, ground: Array, before: Reference, after: Reference) -> "_Comparison":
        earlier = np.where(before.known, before.ground, np.where(after.known, after.ground, ground))
        later = np.where(after.known, after.ground, earlier)
        share = after.weight / np.maximum(before.weight + after.weight, 1e-9)
        mean = earlier + share * (later - earlier)
        known, both = before.known | after.known, before.known & after.known
        return cls(ground, known, both, mean, np.maximum(earlier, later), np.minimum(earlier, later))


def _judge(look: Look, before: Reference, after: Reference, metres: float) -> tuple[Array, Array]:
    ground = look.ground / np.float32(REFLECTANCE_SCALE)
    seen = _Comparison.of(ground, before, after)
    probabilities = look.probabilities / np.float32(255)
    classes = len(probabilities)
    cloud = probabilities[1] + probabilities[2] if classes == 4 else probabilities[1]
    shadow = probabilities[-1] if classes > 2 else np.zeros_like(cloud)
    is_cloud = (cloud > probabilities[0]) & (cloud >= shadow)
    is_shadow = (shadow > probabilities[0]) & ~is_cloud
    radius = _radius(NEIGHBOURHOOD_METRES, metres)
    snow_now, snow_then = _snow(ground), _snow(seen.brightest) | _snow(seen.mean)
    comparable = seen.known & look.valid & (box_mean(snow_then != (snow_now & ~is_cloud), radius) < 0.25)

    def around(values: Array) -> Array:
        return np.asarray(box_mean(values * comparable, radius) / np.maximum(support, 1e-3))

    support = box_mean(comparable, radius)
    correlation, transmittance = _texture_kept(ground[NIR], seen.mean[NIR], around)
    blue_rise = ground[BLUE] - seen.brightest[BLUE]
    nir_ratio = ground[NIR] / np.maximum(seen.mean[NIR], 1e-3)

    unchanged = comparable & (abs(ground[BLUE] - seen.mean[BLUE]) < 0.02) & (abs(nir_ratio - 1) < 0.15)
    bright_ground = unchanged & (correlation > 0.8)
    is_cloud &= ~bright_ground
    cloud = cloud * ~bright_ground

    haze = _haze(seen, around) * (support > 0.5) * ~snow_now
    if look.scl is not None:
        haze = np.maximum(haze, 0.6 * ((look.scl == Scl.CIRRUS) & ~(comparable & (around(blue_rise) < 0.01))))

    lit = ramp(nir_ratio, SHADOW_NIR_RATIO, 1) * seen.known
    is_shadow &= ~(seen.known & (nir_ratio > SHADOW_NIR_RATIO)) & ~_flooded(seen)
    darkened = _darkened(seen, comparable) & _in_reach_of(is_cloud, look.sun, metres)
    is_shadow = (is_shadow | darkened) & ~is_cloud

    if classes == 4:
        thin = probabilities[2] > probabilities[1]
    else:
        faint = box_mean(ground[BLUE], 1) < THIN_BLUE
        shows_through = (transmittance > THIN_TRANSMITTANCE) & (correlation > 0.4)
        rise = box_mean(ground[BLUE] - seen.mean[BLUE], 1)
        thin = np.where(
            support > 0.5, (rise < THIN_BLUE_RISE / 2) | shows_through & (rise < 2 * THIN_BLUE_RISE), faint
        )
    mask = np.select(
        [is_cloud & ~thin, is_cloud, is_shadow, haze > 0.5],
        [np.uint8(Mask.THICK), np.uint8(Mask.THIN), np.uint8(Mask.SHADOW), np.uint8(Mask.THIN)],
        np.uint8(Mask.CLEAR),
    )
    doubt = np.maximum(np.maximum(cloud + shadow * (1 - lit), haze), 0.51 * (mask != 0))
    return mask, np.floor(100 * (1 - doubt).clip(0, 1) + 1e-3).astype(np.uint8)


def _snow(ground: Array) -> Array:
    """Bright in the visible and dark in the shortwave infrared. Without that band, it cannot be told."""
    if len(ground) <= SWIR:
        return np.zeros(ground.shape[1:], bool)
    return np.asarray((ground[GREEN] > 2 * ground[SWIR]) & (ground[GREEN] > 0.1) & (ground[NIR] > 0.1))


def _texture_kept(now: Array, then: Array, around: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The local correlation of fine detail with the reference's, and the share of its contrast that is left."""
    now, then = now - box_mean(now, 2), then - box_mean(then, 2)
    shared, own, ground = around(now * then), around(now * now), around(then * then)
    return shared / np.sqrt(own * ground + 1e-12), shared / (ground + 1e-6)


def _haze(seen: _Comparison, around: Callable[[Array], Array]) -> Array:
    """Haze lifts blue at least as much as red. Bare soil and ripe crops lift red more."""
    blue, red = (around(seen.ground[band] - seen.brightest[band]) for band in (BLUE, RED))
    return np.asarray(ramp(blue, 0, 2 * HAZE_BLUE_RISE) * (red < 1.3 * blue))


def _flooded(seen: _Comparison) -> Array:
    """Water where there was land. A shadow would darken the visible bands too, and leave plants green."""
    ground = seen.ground
    return np.asarray(
        seen.known & (ground[NIR] < ground[GREEN]) & (ground[GREEN] > 0.8 * seen.darkest[GREEN])
    )


def _darkened(seen: _Comparison, comparable: Array) -> Array:
    """Much darker in the near infrared than before and after, and no brighter in red, as a harvest would be."""
    ground, darkest = seen.ground, seen.darkest
    dark = (
        (ground[NIR] < DEEP_SHADOW_NIR_RATIO * darkest[NIR])
        & (ground[RED] < darkest[RED])
        & (darkest[NIR] > 0.1)
    )
    return np.asarray(box_mean(dark & comparable & ~_flooded(seen), 1) > 0.5)


def _in_reach_of(cloud: Array, sun: tuple[float, float] | None, metres: float) -> Array:
    """Where these clouds could cast a shadow."""
    if sun is None or not cloud.any():
        return box_mean(cloud, _radius(2 * SHADOW_REACH_METRES, metres)) > 0 if cloud.any() else cloud
    azimuth, zenith = map(math.radians, sun)
    reach = box_mean(cloud, _radius(4 * BUFFER_METRES, metres)) > 0
    length, step = (
        min(HIGHEST_CLOUD_METRES * math.tan(zenith), SHADOW_REACH_METRES) / metres,
        2 * BUFFER_METRES / metres,
    )
    height, width = cloud.shape
    covered = 0.0
    while covered < length:
        shift = min(covered + step, length - covered)
        down, east = round(shift * math.cos(azimuth)), -round(shift * math.sin(azimuth))
        padded = np.pad(reach, ((abs(down),) * 2, (abs(east),) * 2))
        reach = reach | padded[abs(down) - down :, abs(east) - east :][:height, :width]
        covered += shift
    return reach


def _radius(side_metres: float, metres: float) -> int:
    return max(round(side_metres / metres / 2 - 0.01), 1)
