"""SEN12MS-CR-TS: 30 dates of 2018 for each patch, each with a radar pass of the same number."""

import re
from collections.abc import Sequence
from pathlib import Path

from sen12builder.bands import Array
from sen12builder.masks.published import s2cloudless_mask
from sen12builder.masks.s2cloudless import S2Cloudless
from sen12builder.sources.benchmarks.benchmark import (
    Benchmark,
    SourceFile,
    SourceSite,
    files_under,
    official_split,
    start_of_day,
)
from sen12builder.store.frames import NO_PARTNER, Acquisition

_NAME = re.compile(
    r"(?P<sensor>s[12])_(?P<group>ROIs\d{4})_(?P<region>\d{1,9})_ImgNo_(?P<number>\d{1,9})"
    r"_(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)_patch_(?P<patch>\d{1,9})\.tif"
)


class Sen12MsCrTs(Benchmark):
    """Its masks are s2cloudless's."""

    name = "sen12ms-cr-ts"
    credit = "Imported from SEN12MS-CR-TS, by Ebel, Xu, Schmitt and Zhu (2022), Technical University of Munich."
    example = "s2_ROIs1970_21_ImgNo_0_2018-01-04_patch_0.tif"

    def find_sites(self, root: Path) -> list[SourceSite]:
        """A site for each patch."""
        sites: dict[str, SourceSite] = {}
        for path, found in files_under(root, _NAME):
            group, region, patch = found["group"], int(found["region"]), int(found["patch"])
            site_id = f"{group}_{region}_p{patch}"
            if site_id not in sites:
                properties = {"roi": f"{group}/{region}", "patch": patch}
                sites[site_id] = SourceSite(site_id, official_split(self.name, group, region), properties)
            file = SourceFile(path, found[0], start_of_day(path, found), int(found["number"]))
            sites[site_id].files["time" if found["sensor"] == "s2" else "s1_time"].append(file)
        return list(sites.values())

    def partners(self, dates: Sequence[Acquisition], passes: Sequence[Acquisition]) -> list[int]:
        """By the number in their names, however many days lie between."""
        position_of = {_image_number(one): position for position, one in enumerate(passes)}
        return [position_of.get(_image_number(date), NO_PARTNER) for date in dates]

    def published_mask(self, file: SourceFile, pixels: Array) -> Array:
        """Its loader works it out anew for every sample."""
        return s2cloudless_mask(pixels)

    def require_packages(self) -> None:
        """Those of the extra `s2cloudless`."""
        S2Cloudless()


def _image_number(frame: Acquisition) -> int:
    found = _NAME.fullmatch(frame.items)
    assert found is not None
    return int(found["number"])
