"""AllClear: every date of 2022 for each region, with masks as files, and lists of samples."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sen12builder.bands import CLOUD_AND_SHADOW, DAY_S, Array, Mask
from sen12builder.errors import InputError
from sen12builder.sites.site import NO_SPLIT, SPLITS
from sen12builder.sources.benchmarks.benchmark import Benchmark, SourceFile, SourceSite, files_under, start_of_day
from sen12builder.sources.benchmarks.files import read_file
from sen12builder.store.frames import NO_PARTNER, Acquisition
from sen12builder.store.sample_lists import ListedSample, SampleList

_NAME = re.compile(
    r"(?P<region>roi\d{1,12})_(?P<kind>s2_toa|s1)_(?P<year>\d{4})_(?P<month>\d\d?)_(?P<day>\d\d?)_median\.tif"
)
_LIST_NAME = re.compile(r"(?:train|val|test)_tx(?P<inputs>\d{1,3})_[\w.-]+\.json")
_MASK_BANDS = 5
_CLOUD_BAND = 1
_SHADOW_BAND = 4
MAX_GAP_DAYS = 2


class AllClear(Benchmark):
    """Its Landsat images and its land cover are left out."""

    name = "allclear"
    credit = "Imported from AllClear, by Zhou, Kao, Phoo, Mall, Hariharan and Bala (2024), Cornell University."
    example = "roi1234_s2_toa_2022_1_5_median.tif"
    crop_px = 256

    def find_sites(self, root: Path) -> list[SourceSite]:
        """A site for each region."""
        splits = _listed_splits(_metadata(root))
        sites: dict[str, SourceSite] = {}
        for path, found in files_under(root, _NAME):
            region = found["region"]
            if region not in sites:
                sites[region] = SourceSite(region, splits.get(region, NO_SPLIT), {"roi": region})
            file = SourceFile(path, found[0], start_of_day(path, found))
            sites[region].files["time" if found["kind"] == "s2_toa" else "s1_time"].append(file)
        return list(sites.values())

    def partners(self, dates: Sequence[Acquisition], passes: Sequence[Acquisition]) -> list[int]:
        """As its loader pairs them."""
        return _joined([date.time for date in dates], [one.time for one in passes])

    def published_mask(self, file: SourceFile, pixels: Array) -> Array:
        """From the date's `cld_shdw` file, in which NaN stands for cloud and shadow."""
        optical = Path(file.path)
        path = optical.parent.with_name("cld_shdw") / optical.name.replace("s2_toa", "cld_shdw")
        flags, _ = read_file(str(path), _MASK_BANDS, crop_px=self.crop_px, side=pixels.shape[-1])
        cloud = flags[_CLOUD_BAND] != 0
        shadow = flags[_SHADOW_BAND] != 0
        return np.select([cloud & shadow, cloud, shadow], [CLOUD_AND_SHADOW, Mask.THICK, Mask.SHADOW]).astype(np.uint8)

    def sample_lists(self, root: Path) -> Iterator[tuple[str, SampleList]]:
        """Those with one target a sample."""
        for path in sorted((_metadata(root) / "datasets").glob("*.json")):
            if named := _LIST_NAME.fullmatch(path.name):
                try:
                    entries = json.loads(path.read_bytes()).values()
                    samples = [_sample(entry) for entry in entries if "target" in entry]
                except (AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError) as error:
                    raise InputError(f"{path} is no list of AllClear's ({error!r}). Download it again.") from None
                if samples:
                    yield path.stem, SampleList(shape={"inputs": int(named["inputs"])}, samples=samples)


def _metadata(root: Path) -> Path:
    """Its download script puts `metadata` beside `data`, and either folder may have been given."""
    inside = root / "metadata"
    return inside if inside.is_dir() else root.resolve().parent / "metadata"


def _listed_splits(metadata: Path) -> dict[str, str]:
    """The split of each region. One that is in several lists is kept out of training."""
    splits: dict[str, str] = {}
    for split in SPLITS:
        for path in sorted(metadata.glob(f"rois/{split}_rois*.txt")):
            splits |= dict.fromkeys(path.read_text("utf-8-sig", errors="replace").split(), split)
    return splits


def _joined(date_times: Sequence[int], pass_times: Sequence[int]) -> list[int]:
    """Each pass joins its nearest date, if that is near enough, and takes the place of an earlier pass."""
    partners = [NO_PARTNER] * len(date_times)
    for position, time in enumerate(pass_times):
        gaps_s = [abs(date_time - time) for date_time in date_times]
        if min(gaps_s) // DAY_S <= MAX_GAP_DAYS:
            partners[gaps_s.index(min(gaps_s))] = position
    return partners


def _sample(entry: Mapping[str, Any]) -> ListedSample:
    """Its frames go by the days in their files' names."""

    def times(key: str) -> list[int]:
        return sorted(_time_in_name(path) for _, path in entry.get(key, ()))

    inputs = times("s2_toa")
    passes = times("s1")
    radar = [0 if partner == NO_PARTNER else passes[partner] for partner in _joined(inputs, passes)]
    return {"site": entry["roi"][0], "window": (0, 0), "inputs": inputs, "radar": radar, "target": times("target")[0]}


def _time_in_name(path: str) -> int:
    found = _NAME.search(path)
    if found is None:
        raise ValueError(f"{path} is not the name of an image")
    return start_of_day(path, found)
