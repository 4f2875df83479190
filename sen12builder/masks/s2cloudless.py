"""s2cloudless as a detector: the package's own model, on L1C only."""

import functools
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from sen12builder.bands import Array
from sen12builder.imaging.filters import box_mean
from sen12builder.support.bundled import package_folder

if TYPE_CHECKING:
    from sen12builder.masks.forest import Forest

# The threshold of SEN12MS-CR-TS, and about its averaging.
THRESHOLD = 0.4
AVERAGING_RADIUS_PX = 4


@dataclass(frozen=True)
class S2Cloudless:
    """Sinergise's forest, which judges each pixel by its spectrum alone and knows no shadow."""

    name = "s2cloudless"
    bands = ("B01", "B02", "B04", "B05", "B08", "B8A", "B09", "B10", "B11", "B12")
    metres = 10.0

    def __post_init__(self) -> None:
        for package in ("s2cloudless", "numba"):
            package_folder(package, extra="s2cloudless")

    @property
    def version(self) -> str:
        """The package's version."""
        return version("s2cloudless")

    def __call__(self, reflectance: Array) -> Array:
        """Probabilities of clear sky and cloud, bent so that the usual threshold falls at one half."""
        averaged = box_mean(cloud_probability(reflectance), AVERAGING_RADIUS_PX)
        cloud = np.interp(averaged, (0, THRESHOLD, 1), (0, 0.5, 1)).astype(np.float32)
        return np.stack([1 - cloud, cloud])


def cloud_probability(reflectance: Array) -> Array:
    """What the package's `get_cloud_probability_maps` gives, for (band, y, x) reflectance in `S2Cloudless.bands`."""
    from sen12builder.masks.forest import raw_scores

    scores = raw_scores(_forest(), reflectance.reshape(len(S2Cloudless.bands), -1))
    return np.asarray(1 / (1 + np.exp(-scores))).reshape(reflectance.shape[1:])


@functools.cache
def _forest() -> "Forest":
    from sen12builder.masks.forest import load_forest

    return load_forest(package_folder("s2cloudless") / "models" / "pixel_s2_cloud_detector_lightGBM_v0.1.txt")
