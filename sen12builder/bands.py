"""Band names, mask classes and the units that pixels are stored in."""

from enum import IntEnum
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

BAND_METRES = {
    "B01": 60, "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20,
    "B08": 10, "B8A": 20, "B09": 60, "B10": 60, "B11": 20, "B12": 20,
}  # fmt: skip
L1C_BANDS = tuple(BAND_METRES)
L2A_BANDS = tuple(band for band in L1C_BANDS if band != "B10")
PRODUCT_BANDS = {"l2a": L2A_BANDS, "l1c": L1C_BANDS}
TRUE_COLOUR = ("B04", "B03", "B02")
POLARISATIONS = ("VV", "VH")

PIXEL_METRES = 10
REFLECTANCE_SCALE = 10_000
DB_SCALE = 100
RADAR_NO_DATA = -32768
CLEAR_SKY_PERCENT = 50
"""A pixel counts as clean in a target only from this probability of clear sky."""


class Mask(IntEnum):
    """The values of a dataset's `mask`."""

    CLEAR = 0
    THICK = 1
    THIN = 2
    SHADOW = 3
    NO_DATA = 255


class Scl(IntEnum):
    """The classes of Sen2Cor's scene classification."""

    NO_DATA = 0
    DEFECTIVE = 1
    DARK = 2
    SHADOW = 3
    VEGETATION = 4
    BARE = 5
    WATER = 6
    UNCLASSIFIED = 7
    CLOUD_LIKELY = 8
    CLOUD = 9
    CIRRUS = 10
    SNOW = 11
