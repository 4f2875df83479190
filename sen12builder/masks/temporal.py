"""The temporal pass: corrects a detector by what other dates show of the ground. `docs/masks.md` says why."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array, Mask, Scl
from sen12builder.imaging.filters import box_mean, ramp
from sen12builder.masks.reference import LEAST_WEIGHT, Look, Reference, references
from sen12builder.masks.shadows import within_reach

RULES_VERSION = 1
BLUE, GREEN, RED, NIR, SWIR = range(5)

# Rises in blue reflectance: the least that is told from noise, and that which makes thin cloud.
FAINT_RISE = 0.01
HAZE_RISE = 0.03
# What the detector calls cloud is released if it rises less than this.
RELEASE_RISE = HAZE_RISE / 1.5
CLOUD_BLUE = 0.6
# Thin cloud hides less than this much of the ground. Up to the second, it must let its texture through.
SURELY_THIN_OPACITY = 0.15
THIN_OPACITY = 0.45
THIN_TRANSMITTANCE = 0.3
THIN_BLUE = 0.2
SHADOW_NIR_RATIO = 0.85
DEEP_SHADOW_NIR_RATIO = 0.7
RECENT_WEIGHT = 0.2
NEAR_METRES = 300
WIDE_METRES = 700
# The least doubt of a veiled pixel and of one with a class: both are too much for a target.
VEILED_DOUBT = np.float32(0.6)
FLAGGED_DOUBT = np.float32(0.51)


def judge_series(look_at: Callable[[int], Look], count: int, metres: float) -> Iterator[tuple[Array, Array]]:
    """The uint8 mask and percent of clear sky for each of `count` looks in time order."""

    def called_clear(_: int, look: Look) -> Array:
        clear = look.valid & (look.probabilities[0] >= 128)
        if look.scl is not None:
            clear &= (look.scl != Scl.CLOUD) & (look.scl != Scl.CIRRUS)
        # Gaps in an overcast sky are seldom really clear.
        overcast_share = box_mean(look.valid & ~clear, _radius(WIDE_METRES, metres))
        return np.asarray(clear & (overcast_share < 0.4))

    # Haze that the detector missed would pass into the references and hide itself, so it is taken out first.
    trusted = [
        np.packbits(serving & ~_Date(look, before, after, metres).veiled)
        for look, serving, before, after in references(look_at, count, called_clear)
    ]

    def unveiled(number: int, look: Look) -> Array:
        return np.unpackbits(trusted[number], count=look.valid.size).reshape(look.valid.shape).view(bool)

    for look, _, before, after in references(look_at, count, unveiled):
        yield _Date(look, before, after, metres).judge()


class _Detected(NamedTuple):
    """A detector's probabilities, whichever classes it knows. `is_thin` is None unless it tells thin from thick."""

    clear: Array
    cloud: Array
    shadow: Array
    is_thin: Array | None = None

    @classmethod
    def of(cls, look: Look) -> "_Detected":
        probabilities = look.probabilities / np.float32(255)
        if len(probabilities) == 2:
            clear, cloud = probabilities
            return cls(clear, cloud, shadow=np.zeros_like(cloud))
        if len(probabilities) == 3:
            return cls(*probabilities)
        clear, thick, thin, shadow = probabilities
        return cls(clear, thick + thin, shadow, is_thin=thin > thick)


class _Date:
    """One date against its references. Where the ground changed between them, the kinder one counts."""

    def __init__(self, look: Look, before: Reference, after: Reference, metres: float) -> None:
        self.look = look
        self.metres = metres
        self.ground = look.ground / np.float32(REFLECTANCE_SCALE)
        self.known = (before.known | after.known) & look.valid
        # A missing reference is replaced by the other one, or else by the date itself.
        self.earlier = np.where(before.known, before.ground, np.where(after.known, after.ground, self.ground))
        self.later = np.where(after.known, after.ground, self.earlier)
        weight = before.weight + after.weight
        self.later_share = after.weight / np.maximum(weight, LEAST_WEIGHT)
        # Leaves fall and the sun sinks, so darkening shows only against a recent view, or one on each side.
        self.bracketed = (before.known & after.known) | (weight > RECENT_WEIGHT)
        self.snow = _snow(self.ground)

    def judge(self) -> tuple[Array, Array]:
        """The mask, and the percent of clear sky."""
        detected = _Detected.of(self.look)
        mask = self.classify(detected)
        doubt = self.doubt(detected, mask)
        return mask, (100.001 - 100 * doubt.clip(0, 1)).astype(np.uint8)

    def classify(self, detected: _Detected) -> Array:
        """The detector's classes, as the series corrects them."""
        is_cloud = (detected.cloud > detected.clear) & (detected.cloud >= detected.shadow)
        is_shadow = (detected.shadow > detected.clear) & ~is_cloud

        released = self.comparable & (self.rise < RELEASE_RISE)
        dim = self.nir_ratio < SHADOW_NIR_RATIO
        is_shadow |= is_cloud & released & dim
        is_cloud &= ~released
        is_shadow &= (dim | ~self.known) & ~self.flooded
        is_shadow |= self.darkened & within_reach(is_cloud, self.look.sun, self.metres)

        cloudy = is_cloud | self.missed_cloud(is_cloud)
        thin = self.shows_ground
        if detected.is_thin is not None:
            thin = np.where(is_cloud, detected.is_thin, thin)
        mask = np.zeros(is_cloud.shape, np.uint8)
        mask[is_shadow] = Mask.SHADOW
        mask[cloudy & thin] = Mask.THIN
        mask[cloudy & ~thin] = Mask.THICK
        return mask

    def missed_cloud(self, is_cloud: Array) -> Array:
        """Haze, cirrus, and what looks like snow near the cloud that the detector found."""
        missed: Array = self.hazy | self.cirrus
        if self.passing_snow.any() and is_cloud.any():
            cloud_nearby = box_mean(is_cloud, _radius(4 * WIDE_METRES, self.metres))
            missed |= self.whited_out & (cloud_nearby > 0)
            missed |= self.passing_snow & (cloud_nearby > 0.5)
        return missed

    def doubt(self, detected: _Detected, mask: Array) -> Array:
        """The cautious probability that the sky is not clear."""
        # A pixel that was released stays in doubt unless it looks just as it always does.
        lit = ramp(self.nir_ratio, SHADOW_NIR_RATIO, 1) * self.known
        as_usual = self.comparable * ramp(abs(self.rise), RELEASE_RISE, FAINT_RISE) * lit
        doubt = detected.cloud * (1 - as_usual) + detected.shadow * (1 - lit) * ~self.flooded
        least = np.maximum(VEILED_DOUBT * self.veiled, FLAGGED_DOUBT * (mask != Mask.CLEAR))
        return np.asarray(np.maximum(doubt, least))

    def usual(self, band: int) -> Array:
        """What a band would be today under a clear sky."""
        return np.asarray(self.earlier[band] + self.later_share * (self.later[band] - self.earlier[band]))

    def brighter(self, band: int) -> Array:
        """A band in the brighter of the two references."""
        return np.asarray(np.maximum(self.earlier[band], self.later[band]))

    def darker(self, band: int) -> Array:
        """A band in the darker of the two references."""
        return np.asarray(np.minimum(self.earlier[band], self.later[band]))

    def share_of(self, flags: Array, side_metres: float) -> Array:
        """The share of the comparable pixels nearby that are flagged."""
        radius = _radius(side_metres, self.metres)
        return np.asarray(box_mean(flags & self.comparable, radius) / box_mean(self.comparable, radius).clip(0.1))

    @functools.cached_property
    def comparable(self) -> Array:
        """With a reference, and no snow now or then: snow comes and goes as fast as cloud."""
        snowy = self.snow | _snow(self.earlier) | _snow(self.later)
        if not snowy.any():
            return self.known
        snow_nearby = box_mean(snowy, _radius(NEAR_METRES, self.metres))
        return np.asarray(self.known & ~snowy & (snow_nearby < 0.1))

    @functools.cached_property
    def rise(self) -> Array:
        """How much bluer than usual."""
        # Where nothing is known, the usual is today's own value, which must not dilute its neighbours' rise.
        return np.asarray(box_mean(self.ground[BLUE] - self.usual(BLUE), 1) / box_mean(self.known, 1).clip(0.1))

    @functools.cached_property
    def nir_ratio(self) -> Array:
        """The near infrared as a share of the usual."""
        return np.asarray(box_mean(self.ground[NIR], 1) / box_mean(self.usual(NIR), 1).clip(1e-3))

    @functools.cached_property
    def hazy(self) -> Array:
        """Bluer than before and than after, like most pixels around it. A lasting change is not."""
        blue_rise = self.ground[BLUE] - self.brighter(BLUE)
        red_rise = self.ground[RED] - self.brighter(RED)
        lifted = self.share_of(_lifted(blue_rise, red_rise, HAZE_RISE), NEAR_METRES) > 0.5
        return np.asarray(self.comparable & (self.rise > HAZE_RISE) & lifted)

    @functools.cached_property
    def veiled(self) -> Array:
        """Faintly lifted or dimmed, over woods and fields alike: too little for a class, too much for a target."""
        blue_rise = self.ground[BLUE] - self.usual(BLUE)
        red_rise = self.ground[RED] - self.usual(RED)
        lifted = _lifted(blue_rise, red_rise, FAINT_RISE)
        dimmed = self.bracketed & ~self.flooded
        for band in (GREEN, NIR):
            dimmed &= self.ground[band] < SHADOW_NIR_RATIO * self.darker(band)
        widely_changed = self.share_of(lifted | dimmed, WIDE_METRES) > 0.6
        return np.asarray(widely_changed | self.whited_out)

    @functools.cached_property
    def passing_snow(self) -> Array:
        """Like snow, but on this date only. Ice cloud looks so."""
        return np.asarray(self.known & self.snow & ~_snow(self.earlier) & ~_snow(self.later))

    @functools.cached_property
    def whited_out(self) -> Array:
        """Passing snow with no tree or roof showing."""
        passing = self.passing_snow
        if not passing.any():
            return np.asarray(passing)
        blue = self.ground[BLUE]
        detail_nearby = box_mean(abs(_texture(blue)), _radius(NEAR_METRES, self.metres))
        return np.asarray(passing & (detail_nearby < 0.01 * blue))

    @functools.cached_property
    def cirrus(self) -> Array:
        """Sen2Cor saw it in the cirrus band, and the series does not speak against it."""
        if self.look.scl is None:
            return np.zeros_like(self.known)
        unlifted = self.comparable & (self.rise < FAINT_RISE)
        return np.asarray((self.look.scl == Scl.CIRRUS) & ~unlifted)

    @functools.cached_property
    def shows_ground(self) -> Array:
        """Whether cloud here would be thin. Without a reference, only its brightness can tell."""
        opacity = self.rise / (CLOUD_BLUE - self.usual(BLUE)).clip(0.2)
        # Near bright cloud, its edges would drown the ground's texture.
        counted = box_mean(~self.comparable | (opacity > THIN_OPACITY), 2) == 0
        texture = _texture(self.ground[NIR])
        usual_texture = _texture(self.usual(NIR))
        radius = _radius(NEAR_METRES, self.metres)
        kept = box_mean(texture * usual_texture * counted, radius)
        contrast = box_mean(usual_texture * usual_texture * counted, radius)
        textureless = (contrast > 1e-5) & (kept < THIN_TRANSMITTANCE * contrast)
        by_series = (opacity < SURELY_THIN_OPACITY) | ((opacity < THIN_OPACITY) & ~textureless)
        by_brightness = box_mean(self.ground[BLUE], 1) < THIN_BLUE
        return np.where(self.comparable, by_series, by_brightness)

    @functools.cached_property
    def flooded(self) -> Array:
        """Water where there was land. A shadow would darken the visible bands too, and leave plants green."""
        green = self.ground[GREEN]
        return np.asarray(self.known & (self.ground[NIR] < green) & (green > 0.8 * self.usual(GREEN)))

    @functools.cached_property
    def darkened(self) -> Array:
        """Much darker in the near infrared than before and after, and no redder, as a harvest would be."""
        nir = self.darker(NIR)
        red = self.darker(RED)
        dark = (self.ground[NIR] < DEEP_SHADOW_NIR_RATIO * nir) & (self.ground[RED] < red) & (nir > 0.1)
        return box_mean(dark & self.bracketed & self.comparable & ~self.flooded, 1) > 0.5


def _texture(band: Array) -> Array:
    return np.asarray(band - box_mean(band, 2))


def _lifted(blue_rise: Array, red_rise: Array, by: float) -> Array:
    """Haze lifts blue about as much as red. Bare soil and ripe crops lift red far more."""
    return np.asarray((blue_rise > by) & (red_rise < 1.5 * blue_rise))


def _snow(ground: Array) -> Array:
    """Bright in the visible but dark in the shortwave infrared, where even ice cloud is bright."""
    if len(ground) <= SWIR:
        return np.zeros(ground.shape[1:], bool)
    green, swir = ground[GREEN], ground[SWIR]
    return np.asarray((green > 1.5 * swir) & (swir < 0.22) & (green > 0.15) & (ground[NIR] > 0.11))


def _radius(side_metres: float, metres: float) -> int:
    return max(round(side_metres / metres / 2 - 0.01), 1)
