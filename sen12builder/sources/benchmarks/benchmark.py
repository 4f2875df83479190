"""What a published dataset has to say of itself to be imported."""

import functools
import os
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.recipe import midnight
from sen12builder.sites.site import NO_SPLIT
from sen12builder.store.frames import Acquisition
from sen12builder.store.layers import AXES, Axis
from sen12builder.store.sample_lists import SampleList


class SourceFile(NamedTuple):
    """One frame. `name` is its file's in the official layout, and `order` ranks the frames of one day."""

    path: str
    name: str
    time: int
    order: int = 0


@dataclass
class SourceSite:
    """The files of one patch."""

    id: str
    split: str
    properties: Mapping[str, Any]
    files: dict[Axis, list[SourceFile]] = field(default_factory=lambda: {axis: [] for axis in AXES})


class Benchmark(ABC):
    """A layout of files, with the pairing and the masks of its own repository."""

    name: ClassVar[str]
    credit: ClassVar[str]
    example: ClassVar[str]
    """The name of one of its optical files."""
    is_dated: ClassVar[bool] = True
    crop_px: ClassVar[int | None] = None
    """The side of the middle that its loader takes of larger files."""

    @abstractmethod
    def find_sites(self, root: Path) -> list[SourceSite]:
        """Those of which any file lies anywhere under `root`."""

    @abstractmethod
    def partners(self, dates: Sequence[Acquisition], passes: Sequence[Acquisition]) -> list[int]:
        """The position of each date's pass, or `NO_PARTNER`. The `items` of each is its file's name."""

    @abstractmethod
    def published_mask(self, file: SourceFile, pixels: Array) -> Array:
        """The mask that its repository gives an optical frame."""

    def require_packages(self) -> None:  # noqa: B027
        """Refuse to begin without what its masks need."""

    def sample_lists(self, root: Path) -> Iterator[tuple[str, SampleList]]:
        """The lists of samples that come with it, by name."""
        return iter(())


def files_under(root: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, re.Match[str]]]:
    """The path of each file whose whole name matches. Links are followed, because archives often lie on other disks."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}. Mend that, or move it out of {root}.")

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        real_folder = os.path.realpath(folder)
        if real_folder in visited:
            subfolders.clear()
            continue
        visited.add(real_folder)
        subfolders.sort()
        for found in filter(None, map(pattern.fullmatch, sorted(names))):
            yield f"{folder}{os.sep}{found[0]}", found


def start_of_day(path: str, found: re.Match[str]) -> int:
    """POSIX seconds, from the groups `year`, `month` and `day` of a file's name."""
    try:
        day = date(int(found["year"]), int(found["month"]), int(found["day"]))
    except ValueError:
        raise InputError(f"{path} is named after no real day. Rename it, or move it away.") from None
    return int(midnight(day).timestamp())


def official_split(benchmark: str, group: str, region: int) -> str:
    """That of a region of interest, or `none` if no list has it."""
    for split, by_group in _official_splits()[benchmark].items():
        if region in by_group.get(group, ()):
            return str(split)
    return NO_SPLIT


@functools.cache
def _official_splits() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("splits.toml").read_text("utf-8"))
