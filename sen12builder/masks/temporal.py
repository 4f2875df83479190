"""The temporal pass: corrects a detector by what other dates show of the ground. `docs/masks.md` says why."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sen12builder.bands import Array, Mask, Scl
from sen12builder.imaging.filters import box_mean, ramp
from sen12builder.masks.comparison import NEAR_METRES, SEASONS_RISE, Comparison
from sen12builder.masks.haze import CLEAR_AIR_EXCESS
from sen12builder.masks.reference import BLUE, GREEN, NIR, RED, Look, references
from sen12builder.masks.shadows import within_reach

RULES_VERSION = 2

# Rises in blue reflectance: the least that is told from noise, and that which makes thin cloud.
FAINT_RISE = 0.01
HAZE_RISE = 0.022
# On one date alone, the excess of blue over plants that makes thin cloud: near other cloud, and anywhere.
FAINT_EXCESS = 0.026
HAZE_EXCESS = 0.037
CLEAREST_EXCESS = 0.007
# Beside cloud, so low a probability of it already marks its thin edge.
EDGE_PROBABILITY = 0.2
LIKELY = 0.7
SURE = 0.9
# What the detector calls cloud is released if it rises less than this.
RELEASE_RISE = 0.02
CLOUD_BLUE = 0.6
# Thin cloud hides less than this much of the ground. Up to the second, it must let its texture through.
SURELY_THIN_OPACITY = 0.15
THIN_OPACITY = 0.45
THIN_TRANSMITTANCE = 0.3
THIN_BLUE = 0.2
DARK_TREES_BLUE = 0.03
WOODS_RED = 0.035
WISP_RISE = 0.012
SHADOW_NIR_RATIO = 0.85
DEEP_SHADOW_NIR_RATIO = 0.7
WISP_METRES = 100
WIDE_METRES = 700
FAR_METRES = 2800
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
        overcast_share = box_mean(look.valid & ~clear, max(int(WIDE_METRES / metres / 2), 1))
        return np.asarray(clear & (overcast_share < 0.4))

    # Haze that the detector missed would pass into the references and hide itself, so it is taken out first.
    trusted = [
        np.packbits(serving & ~_Date(look, before, after, metres).unfit_to_serve)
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


class _Date(Comparison):
    """The rules. Where the ground changed between the references, the kinder one counts."""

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
        if is_cloud.any():
            is_shadow |= self.darkened & within_reach(is_cloud, self.look.sun, self.metres)

        beside_cloud = self.mean_around(is_cloud & (detected.cloud > LIKELY), WIDE_METRES) > 0
        edge = beside_cloud & (detected.cloud > EDGE_PROBABILITY) & ~released & ~is_shadow
        hazy_alone = self.hazy_alone(is_cloud) & (detected.shadow < SURE)
        cloudy = is_cloud | edge | hazy_alone | self.hazy | self.cirrus | self.ice_cloud(is_cloud)

        mask = np.zeros(is_cloud.shape, np.uint8)
        mask[is_shadow] = Mask.SHADOW
        if cloudy.any():
            thin = self.shows_ground
            if detected.is_thin is not None:
                thin = np.where(is_cloud, detected.is_thin, thin)
            mask[cloudy & thin] = Mask.THIN
            mask[cloudy & ~thin] = Mask.THICK
        return mask

    def doubt(self, detected: _Detected, mask: Array) -> Array:
        """The cautious probability that the sky is not clear."""
        # A pixel that was released stays in doubt unless it looks just as it always does.
        lit = ramp(self.nir_ratio, SHADOW_NIR_RATIO, 1) * self.known
        as_usual = self.comparable * ramp(abs(self.rise), RELEASE_RISE, FAINT_RISE) * lit
        doubt = detected.cloud * (1 - as_usual) + detected.shadow * (1 - lit) * ~self.flooded
        suspect = self.veiled | self.wisps | self.dull_snow | (self.haze > RELEASE_RISE)
        suspect |= self.lone_excess > FAINT_EXCESS
        least = np.maximum(VEILED_DOUBT * suspect, FLAGGED_DOUBT * (mask != int(Mask.CLEAR)))
        return np.asarray(np.maximum(doubt, least))

    def hazy_alone(self, is_cloud: Array) -> Array:
        """Too blue over plants, where the series has nothing to compare with. Near cloud, less is enough."""
        faint = self.lone_excess > FAINT_EXCESS
        if not faint.any():
            return np.asarray(faint)
        cloud_nearby = self.mean_around(is_cloud | self.cirrus, FAR_METRES)
        eased = (HAZE_EXCESS - FAINT_EXCESS) * ramp(cloud_nearby, 0, 0.05)
        return np.asarray(self.lone_excess > HAZE_EXCESS - eased)

    def ice_cloud(self, is_cloud: Array) -> Array:
        """What looks like snow near the cloud that the detector found, but is featureless or soon gone."""
        if not self.snow.any():
            return self.snow
        cloud_nearby = self.mean_around(is_cloud, FAR_METRES)
        amid_cloud = (self.passing_snow | self.featureless_snow) & (cloud_nearby > 0.5)
        return np.asarray(amid_cloud | (self.whited_out & (cloud_nearby > 0)))

    @property
    def unfit_to_serve(self) -> Array:
        """Veiled, or hazy against the darker reference. Hazy dates in a row would else vouch for each other."""
        return np.asarray(self.veiled | (self.haze_at_worst > HAZE_RISE + SEASONS_RISE))

    @functools.cached_property
    def hazy(self) -> Array:
        """Under haze, but for dark ground that looks as it always does, as in a gap with a sharp edge."""
        hazy = self.haze > HAZE_RISE
        widely_risen = self.share_of(self.rise > RELEASE_RISE, NEAR_METRES) > 0.5
        if hazy.any() and not self.look.top_of_atmosphere:
            # Against a reference with shadow in it, even the clearest air would be haze.
            hazy &= (self.excess == 0) | (self.excess > CLEAREST_EXCESS)
        if widely_risen.any():
            # Less is enough where the date shows haze by itself too, as it does beside a hazy reference.
            hazy |= widely_risen & (self.excess > FAINT_EXCESS)
        # Haze is wider than a field: one that brightens alone is none, and one that darkens is no gap.
        share_around = self.mean_around(hazy, WIDE_METRES)
        hazy = (hazy & (share_around > 0.25)) | (share_around > 0.6)
        as_usual = self.comparable & (abs(self.rise) < FAINT_RISE) & (self.usual(BLUE) < THIN_BLUE / 2)
        return np.asarray(hazy & ~as_usual)

    @functools.cached_property
    def veiled(self) -> Array:
        """Faintly lifted or dimmed, over woods and fields alike: too little for a class, too much for a target."""
        blue_rise = self.ground[BLUE] - self.usual(BLUE)
        red_rise = self.ground[RED] - self.usual(RED)
        lifted = _lifted(blue_rise, red_rise, FAINT_RISE)
        dimmed = self.bracketed & ~self.flooded
        for band in (GREEN, NIR):
            dimmed &= self.ground[band] < SHADOW_NIR_RATIO * self.darker(band)
        widely_changed = self.share_of(lifted | dimmed, WIDE_METRES) > 0.65
        return np.asarray(widely_changed | self.whited_out)

    @functools.cached_property
    def wisps(self) -> Array:
        """Small patches over dark woods that are bluer than in both references. Woods do not change so."""
        blue_rise = self.ground[BLUE] - self.brighter(BLUE)
        red_rise = self.ground[RED] - self.brighter(RED)
        over_woods = (self.brighter(RED) < WOODS_RED) & (abs(self.nir_ratio - 1) < 0.15)
        cores = self.share_of(over_woods & _lifted(blue_rise, red_rise, WISP_RISE), WISP_METRES) > 0.6
        return self.mean_around(cores, WISP_METRES) > 0

    @functools.cached_property
    def passing_snow(self) -> Array:
        """Like snow, but on this date only. Ice cloud looks so."""
        return np.asarray(self.known & self.snow & ~self.was_snowy)

    @functools.cached_property
    def featureless_snow(self) -> Array:
        """Like snow, with no tree or roof showing."""
        blue = self.ground[BLUE]
        return np.asarray(self.snow & (self.mean_around(abs(_texture(blue)), NEAR_METRES) < 0.01 * blue))

    @functools.cached_property
    def whited_out(self) -> Array:
        """Both at once."""
        return self.passing_snow & self.featureless_snow if self.passing_snow.any() else self.passing_snow

    @functools.cached_property
    def dull_snow(self) -> Array:
        """Snowy land with trees, none of which is dark. Haze hardly shows on snow itself, but it lifts the trees."""
        blue, red, nir = self.ground[BLUE], self.ground[RED], self.ground[NIR]
        is_snowy = self.mean_around(self.snow & (red > 0.3), FAR_METRES) > 0.1
        if not is_snowy.any():
            return is_snowy
        darkest = DARK_TREES_BLUE + (CLEAR_AIR_EXCESS if self.look.top_of_atmosphere else 0)
        has_trees = self.mean_around(nir > 1.2 * red, FAR_METRES) > 0.1
        has_dark = self.mean_around(blue < darkest, FAR_METRES) > 0.01
        return np.asarray(is_snowy & has_trees & ~has_dark)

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
        kept = self.mean_around(texture * usual_texture * counted, NEAR_METRES)
        contrast = self.mean_around(usual_texture * usual_texture * counted, NEAR_METRES)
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
