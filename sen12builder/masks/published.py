"""The masks that published repositories work out for SEN12MS, so that their samples can be chosen again."""

import numpy as np

from sen12builder.bands import L1C_BANDS, REFLECTANCE_SCALE, Array, Mask
from sen12builder.masks.s2cloudless import AVERAGING_RADIUS_PX, THRESHOLD, S2Cloudless, cloud_probability

DILATION_RADIUS_PX = 2
CLOUDY_SCORE = 0.2
CLOSING_PX = 5
SMOOTHING_PX = 7
MEDIAN_PX = 5


def s2cloudless_mask(pixels: Array) -> Array:
    """That of SEN12MS-CR-TS and UnCRtainTS, for 13 bands of reflectance x 10000. A blank image is all cloud."""
    from scipy import ndimage

    if not pixels.any():
        return np.full(pixels.shape[1:], Mask.THICK, np.uint8)
    used = pixels[[L1C_BANDS.index(band) for band in S2Cloudless.bands]]
    reflectance = used.clip(max=REFLECTANCE_SCALE).astype(np.float32) / REFLECTANCE_SCALE
    disk = _disk(AVERAGING_RADIUS_PX)
    averaged = ndimage.convolve(cloud_probability(reflectance), disk / disk.sum(), mode="reflect")
    cloud = ndimage.binary_dilation(averaged > THRESHOLD, _disk(DILATION_RADIUS_PX))
    return np.where(cloud, Mask.THICK, Mask.CLEAR).astype(np.uint8)


def threshold_mask(pixels: Array) -> Array:
    """That of DSen2-CR and GLF-CR. It finds shadow in the darker ground of every image, also of a clear one."""
    bands = dict(zip(L1C_BANDS, pixels.astype(np.float32) / REFLECTANCE_SCALE, strict=True))
    return np.select([_looks_cloudy(bands), _looks_shaded(bands)], [Mask.THICK, Mask.SHADOW]).astype(np.uint8)


def _disk(radius: int) -> Array:
    offsets = np.arange(-radius, radius + 1)
    return np.asarray(np.hypot(offsets[:, None], offsets) <= radius)


def _looks_cloudy(bands: dict[str, Array]) -> Array:
    """Cloud passes every test: it is bright in several sums of bands, and no snow."""
    from scipy import ndimage

    green_and_swir = bands["B03"] + bands["B11"]
    snow_index = (bands["B03"] - bands["B11"]) / np.where(green_and_swir == 0, 1, green_and_swir)
    # Each measure, with the values that score 0 and 1.
    tests = [
        (bands["B02"], 0.1, 0.5),
        (bands["B01"], 0.1, 0.3),
        (bands["B01"] + bands["B10"], 0.15, 0.2),
        (bands["B04"] + bands["B03"] + bands["B02"], 0.2, 0.8),
        (snow_index, 0.8, 0.6),
    ]
    score = np.min([(measure - zero) / (one - zero) for measure, zero, one in tests], 0).clip(max=1)
    closed = ndimage.grey_closing(score, CLOSING_PX).astype(np.float64)
    return np.asarray(ndimage.uniform_filter(closed, SMOOTHING_PX, mode="constant") >= CLOUDY_SCORE)


def _looks_shaded(bands: dict[str, Array]) -> Array:
    from scipy import ndimage

    def is_below(image: Array, share_to_mean: float) -> Array:
        return np.asarray(image < image.min() + share_to_mean * (image.mean() - image.min()))

    dark = is_below((bands["B08"] + bands["B11"]) / 2, 3 / 4) & is_below(bands["B02"], 5 / 6)
    return np.asarray(ndimage.uniform_filter(dark.astype(np.float32), MEDIAN_PX, mode="constant") > 0.5)
