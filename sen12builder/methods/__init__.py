"""The ways to fill gaps that need no training. Each takes a `Series` and a day, and gives (band, y, x) reflectance."""

from collections.abc import Callable, Mapping

from sen12builder.bands import Array
from sen12builder.methods.auto import auto
from sen12builder.methods.composites import interpolation, median, mosaic
from sen12builder.methods.from_radar import closest_fit, ihs_wavelet, sparse
from sen12builder.methods.series import Series

METHODS: Mapping[str, Callable[[Series, float], Array]] = {
    "auto": auto,
    "interpolation": interpolation,
    "mosaic": mosaic,
    "median": median,
    "closest-fit": closest_fit,
    "sparse": sparse,
    "ihs-wavelet": ihs_wavelet,
}
