"""The temporal pass: corrects a detector by what other dates show of the ground. `docs/masks.md` says why."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from sen12builder.bands import REFLECTANCE_SCALE, Array, Mask, Scl
from sen12builder.imaging.filters import box_mean, ramp
from sen12builder.masks.reference import Look, Reference, references
from sen12builder.masks.shadows import within_reach

RULES_VERSION = 1
BLUE, GREEN, RED, NIR, SWIR = range(5)

# Rises in blue reflectance: the least that is told from noise, and that which makes thin cloud.
FAINT_RISE, HAZE_RISE = 0.01, 0.03
CLOUD_BLUE = 0.6
# Thin cloud hides less than this much of the ground. Up to the second, it must let its texture through.
SURELY_THIN_OPACITY, THIN_OPACITY, THIN_TRANSMITTANCE = 0.15, 0.45, 0.3
THIN_BLUE = 0.2
SHADOW_NIR_RATIO, DEEP_SHADOW_NIR_RATIO = 0.85, 0.7
RECENT_WEIGHT = 0.2
NEAR_METRES, WIDE_METRES = 300, 700


def judge_series(look_at: Callable[[int], Look], count: int, metres: float) -> Iterator[tuple[Array, Array]]:
    """The uint8 mask and percent of clear sky for each of `count` looks in time order."""

    def called_clear(_: int, look: Look) -> Array:
        clear = look.valid & (look.probabilities[0] >= 128)
        if look.scl is not None:
            clear &= (look.scl != Scl.CLOUD) & (look.scl != Scl.CIRRUS)
        # Gaps in an overcast sky are seldom really clear.
        return np.asarray(clear & (box_mean(look.valid & ~clear, _radius(WIDE_METRES, metres)) < 0.4))

    # Haze that the detector missed would pass into the references and hide itself, so it is taken out first.
    trusted = [
        np.packbits(serving & ~_Date(look, before, after, metres).veiled)
        for look, serving, before, after in references(look_at, count, called_clear)
    ]

    def unveiled(number: int, look: Look) -> Array:
        return np.unpackbits(trusted[number], count=look.valid.size).reshape(look.valid.shape).view(bool)

    for look, _, before, after in references(look_at, count, unveiled):
        yield _Date(look, before, after, metres).judge()


class _Date:
    """One date against its references. Where the ground changed between them, the kinder one counts."""

    def __init__(self, look: Look, before: Reference, after: Reference, metres: float) -> None:
        self.look, self.metres = look, metres
        self.ground = ground = look.ground / np.float32(REFLECTANCE_SCALE)
        self.known = (before.known | after.known) & look.valid
        self.earlier = np.where(before.known, before.ground, np.where(after.known, after.ground, ground))
        self.later = np.where(after.known, after.ground, self.earlier)
        self.later_share = after.weight / np.maximum(before.weight + after.weight, 1e-9)
        # Leaves fall and the sun sinks, so darkening shows only against a recent view, or one on each side.
        self.bracketed = (before.known & after.known) | (before.weight + after.weight > RECENT_WEIGHT)
        self.snow = _snow(ground)

    def judge(self) -> tuple[Array, Array]:
        """The mask, and the percent of clear sky."""
        clear, *others = self.look.probabilities / np.float32(255)
        cloud = others[0] + others[1] if len(others) == 3 else others[0]
        shadow = others[-1] if len(others) > 1 else np.zeros_like(cloud)
        is_cloud = (cloud > clear) & (cloud >= shadow)
        is_shadow = (shadow > clear) & ~is_cloud

        unlifted = self.comparable & (self.rise < HAZE_RISE / 1.5)
        dim = self.nir_ratio < SHADOW_NIR_RATIO
        is_shadow |= is_cloud & unlifted & dim
        is_cloud &= ~unlifted
        is_shadow &= (dim | ~self.known) & ~self.flooded
        is_shadow |= self.darkened & within_reach(is_cloud, self.look.sun, self.metres)
        haze = self.hazy | self.cirrus
        if self.passing_snow.any() and is_cloud.any():
            cloud_nearby = box_mean(is_cloud, _radius(4 * WIDE_METRES, self.metres))
            haze |= (self.whited_out & (cloud_nearby > 0)) | (self.passing_snow & (cloud_nearby > 0.5))
        thin = others[1] > others[0] if len(others) == 3 else self.shows_ground
        thin = np.where(is_cloud, thin, self.shows_ground)
        mask = np.zeros(cloud.shape, np.uint8)
        mask[is_shadow] = Mask.SHADOW
        mask[(is_cloud | haze) & thin] = Mask.THIN
        mask[(is_cloud | haze) & ~thin] = Mask.THICK

        # A pixel that was released stays in doubt unless it looks just as it always does.
        lit = ramp(self.nir_ratio, SHADOW_NIR_RATIO, 1) * self.known
        usual = self.comparable * ramp(abs(self.rise), HAZE_RISE / 1.5, FAINT_RISE) * lit
        doubt = cloud * (1 - usual) + shadow * (1 - lit) * ~self.flooded
        doubt = np.maximum(doubt, np.maximum(np.float32(0.6) * self.veiled, np.float32(0.51) * (mask != 0)))
        return mask, (100.001 - 100 * doubt.clip(0, 1)).astype(np.uint8)

    def usual(self, band: int) -> Array:
        """What a band would be today under a clear sky."""
        return np.asarray(self.earlier[band] + self.later_share * (self.later[band] - self.earlier[band]))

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
        return np.asarray(self.known & ~snowy & (box_mean(snowy, _radius(NEAR_METRES, self.metres)) < 0.1))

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
        blue, red = (self.ground[band] - np.maximum(self.earlier[band], self.later[band]) for band in (BLUE, RED))
        lifted = self.share_of(_lifted(blue, red, HAZE_RISE), NEAR_METRES) > 0.5
        return np.asarray(self.comparable & (self.rise > HAZE_RISE) & lifted)

    @functools.cached_property
    def veiled(self) -> Array:
        """Faintly lifted or dimmed, over woods and fields alike: too little for a class, too much for a target."""
        blue, red = (self.ground[band] - self.usual(band) for band in (BLUE, RED))
        dimmed = self.bracketed & ~self.flooded
        for band in (GREEN, NIR):
            dimmed &= self.ground[band] < SHADOW_NIR_RATIO * np.minimum(self.earlier[band], self.later[band])
        return np.asarray(self.share_of(_lifted(blue, red, FAINT_RISE) | dimmed, WIDE_METRES) > 0.6) | self.whited_out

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
        detail = abs(self.ground[BLUE] - box_mean(self.ground[BLUE], 2))
        return np.asarray(passing & (box_mean(detail, _radius(NEAR_METRES, self.metres)) < 0.01 * self.ground[BLUE]))

    @functools.cached_property
    def cirrus(self) -> Array:
        """Sen2Cor saw it in the cirrus band, and the series does not speak against it."""
        if self.look.scl is None:
            return np.zeros_like(self.known)
        return np.asarray((self.look.scl == Scl.CIRRUS) & ~(self.comparable & (self.rise < FAINT_RISE)))

    @functools.cached_property
    def shows_ground(self) -> Array:
        """Whether cloud here would be thin. Without a reference, only its brightness can tell."""
        opacity = self.rise / (CLOUD_BLUE - self.usual(BLUE)).clip(0.2)
        # Near bright cloud, its edges would drown the ground's texture.
        counted = box_mean(~self.comparable | (opacity > THIN_OPACITY), 2) == 0
        now, then = (band - box_mean(band, 2) for band in (self.ground[NIR], self.usual(NIR)))
        radius = _radius(NEAR_METRES, self.metres)
        kept, contrast = (box_mean(product * counted, radius) for product in (now * then, then * then))
        textureless = (contrast > 1e-5) & (kept < THIN_TRANSMITTANCE * contrast)
        by_series = (opacity < SURELY_THIN_OPACITY) | ((opacity < THIN_OPACITY) & ~textureless)
        return np.where(self.comparable, by_series, box_mean(self.ground[BLUE], 1) < THIN_BLUE)

    @functools.cached_property
    def flooded(self) -> Array:
        """Water where there was land. A shadow would darken the visible bands too, and leave plants green."""
        green = self.ground[GREEN]
        return np.asarray(self.known & (self.ground[NIR] < green) & (green > 0.8 * self.usual(GREEN)))

    @functools.cached_property
    def darkened(self) -> Array:
        """Much darker in the near infrared than before and after, and no redder, as a harvest would be."""
        nir, red = (np.minimum(self.earlier[band], self.later[band]) for band in (NIR, RED))
        dark = (self.ground[NIR] < DEEP_SHADOW_NIR_RATIO * nir) & (self.ground[RED] < red) & (nir > 0.1)
        return box_mean(dark & self.bracketed & self.comparable & ~self.flooded, 1) > 0.5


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
