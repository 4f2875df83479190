"""Band names, mask classes and the units that pixels are stored in."""

from dataclasses import dataclass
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
CONTEXT_BANDS = ("B02", "B03", "B04", "B08", "B11", "B12")
"""What is kept of a small site's surroundings, for masking."""
DEM_CREDIT = (
    "the Copernicus WorldDEM-30: © DLR e.V. 2010-2014 and © Airbus Defence and Space GmbH 2014-2018, "
    "provided under COPERNICUS by the European Union and ESA; all rights reserved."
)

PIXEL_METRES = 10
DAY_S = 86_400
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


CLOUD_AND_SHADOW = 4
"""Only in the published masks of AllClear, which flag the two apart."""


@dataclass(frozen=True)
class MaskClass:
    """A value of the mask. `meaning` is its CF flag, and `colour` is red, green, blue and opacity."""

    value: Mask
    meaning: str
    colour: tuple[int, int, int, int]
    is_cloud: bool = False
    hides_ground: bool = False

    @property
    def name(self) -> str:
        """Its name in the indexes and in scores, such as `no_data`."""
        return self.value.name.lower()

    @property
    def label(self) -> str:
        """Its name for people, such as `no data`."""
        return self.name.replace("_", " ")


MASK_CLASSES = (
    MaskClass(Mask.CLEAR, "clear", (0, 0, 0, 0)),
    MaskClass(Mask.THICK, "thick_cloud", (230, 97, 1, 255), is_cloud=True, hides_ground=True),
    MaskClass(Mask.THIN, "thin_cloud", (253, 224, 71, 255), is_cloud=True, hides_ground=True),
    MaskClass(Mask.SHADOW, "shadow", (94, 60, 153, 255), hides_ground=True),
    MaskClass(Mask.NO_DATA, "no_data", (128, 128, 128, 255)),
)
CLOUD_CLASSES = tuple(kind for kind in MASK_CLASSES if kind.is_cloud)
HIDING_CLASSES = tuple(kind for kind in MASK_CLASSES if kind.hides_ground)
"""Cloud and shadow, the worst first."""
FLAGGED_CLASSES = tuple(kind for kind in MASK_CLASSES if kind.value != Mask.CLEAR)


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
