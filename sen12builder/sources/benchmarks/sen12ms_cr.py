"""SEN12MS-CR: a cloudy image, a clear one and radar for each patch, all without dates."""

import re
from collections.abc import Sequence
from pathlib import Path

from sen12builder.bands import Array
from sen12builder.masks.published import threshold_mask
from sen12builder.sites.site import SPLITS
from sen12builder.sources.benchmarks.benchmark import Benchmark, SourceFile, SourceSite, files_under, official_split
from sen12builder.store.frames import NO_PARTNER, Acquisition
from sen12builder.store.layers import Axis
from sen12builder.support.days import undated_time

# GLF-CR and DSen2-CR leave the kind out of the name, and have a folder for each.
_NAME = re.compile(
    r"(?P<group>ROIs\d{4}_(?P<season>spring|summer|fall|winter))_(?:(?P<kind>s1|s2|s2_cloudy)_)?"
    r"(?P<region>\d{1,9})_p(?P<patch>\d{1,9})\.tif"
)
_KIND_OF_FOLDER = {"s1": "s1", "s2_cloudy": "s2_cloudy", "s2_cloudfree": "s2"}
_PLACE_OF_KIND: dict[str, tuple[Axis, int]] = {"s2_cloudy": ("time", 0), "s2": ("time", 1), "s1": ("s1_time", 0)}
_LISTS = ("data.csv", "datasetfilelist.csv")
_SPLIT_OF_NUMBER = {str(number): split for number, split in enumerate(SPLITS, start=1)}


class Sen12MsCr(Benchmark):
    """A site's first frame is the cloudy one, and its second the clear one. Its masks are GLF-CR's."""

    name = "sen12ms-cr"
    credit = "Imported from SEN12MS-CR, by Ebel, Meraner, Schmitt and Zhu (2020), doi:10.14459/2020mp1554803."
    example = "ROIs1158_spring_s2_cloudy_26_p100.tif"
    is_dated = False

    def find_sites(self, root: Path) -> list[SourceSite]:
        """A site for each patch. A list of GLF-CR or DSen2-CR in `root` goes before the official splits."""
        listed_splits = _listed_splits(root)
        sites: dict[str, SourceSite] = {}
        for path, found in files_under(root, _NAME):
            kind = found["kind"] or _KIND_OF_FOLDER.get(Path(path).parent.name.lower())
            if kind is None:
                continue
            group, region, patch = found["group"], int(found["region"]), int(found["patch"])
            site_id = f"{group}_{region}_p{patch}"
            if site_id not in sites:
                split = listed_splits.get(f"{site_id}.tif") or official_split(self.name, group, region)
                properties = {"roi": f"{group}/{region}", "season": found["season"], "patch": patch}
                sites[site_id] = SourceSite(site_id, split, properties)
            axis, position = _PLACE_OF_KIND[kind]
            official_name = f"{group}_{kind}_{region}_p{patch}.tif"
            sites[site_id].files[axis].append(SourceFile(path, official_name, undated_time(position)))
        return list(sites.values())

    def partners(self, dates: Sequence[Acquisition], passes: Sequence[Acquisition]) -> list[int]:
        """The one pass serves both images."""
        return [0 if passes else NO_PARTNER] * len(dates)

    def published_mask(self, file: SourceFile, pixels: Array) -> Array:
        """Cloud and shadow, by thresholds."""
        return threshold_mask(pixels)


def _listed_splits(root: Path) -> dict[str, str]:
    """By file name. A row has the split's number first and the name last, with commas or tabs between."""
    splits = {}
    for path in (root / name for name in _LISTS):
        lines = path.read_text("utf-8-sig", errors="replace").splitlines() if path.is_file() else []
        for cells in (re.findall(r"[\w.]+", line) for line in lines):
            if cells and cells[0] in _SPLIT_OF_NUMBER:
                splits[cells[-1]] = _SPLIT_OF_NUMBER[cells[0]]
    return splits
