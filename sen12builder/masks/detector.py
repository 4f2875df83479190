"""What a single-date cloud detector is, and the ones that can be named."""

from collections.abc import Collection, Sequence
from typing import Protocol, runtime_checkable

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.support.wording import unknown

MASKERS = ("ukis", "scl", "s2cloudless", "omnicloudmask")


@runtime_checkable
class Detector(Protocol):
    """Finds cloud on one date. It must pickle, and be safe to call from several threads."""

    @property
    def name(self) -> str:
        """A word for the recipe."""

    @property
    def version(self) -> str:
        """Changes whenever its answers do. A dataset holds masks of one version only."""

    @property
    def bands(self) -> Sequence[str]:
        """The bands that it is given, in order."""

    @property
    def metres(self) -> float:
        """The pixel size that it works at. Finer images are averaged down to about this."""

    def __call__(self, reflectance: Array) -> Array:
        """From float32 (band, y, x) reflectance without gaps, to float32 (class, y, x) probabilities.

        The classes are (clear, cloud), or (clear, cloud, shadow), or (clear, thick, thin, shadow).
        """


def stored_masker(name: str) -> str:
    """The masker that a recipe names, unless it was a user's own detector, which no dataset can hold."""
    if name not in MASKERS:
        raise InputError(f"This dataset's masks are from your own detector, {name!r}. Pass it again, from Python.")
    return name


def named_detector(name: str, bands: Collection[str]) -> Detector:
    """The detector for images with `bands`, among which B10 marks L1C."""
    if name == "ukis":
        from sen12builder.masks.ukis import Ukis

        level = "l1c" if "B10" in bands else "l2a"
        return Ukis(level, with_swir="B11" in bands and "B12" in bands)
    if name == "s2cloudless":
        from sen12builder.masks.s2cloudless import S2Cloudless

        return S2Cloudless()
    if name == "omnicloudmask":
        from sen12builder.masks.omnicloudmask import OmniCloudMask

        return OmniCloudMask.fetched()
    raise InputError(unknown("masker", name, MASKERS))
