"""The loader of the AllClear benchmark."""

import os
from typing import Any, ClassVar, Unpack

import torch

from sen12builder.bands import DAY_S, Mask
from sen12builder.grid import LONLAT, transformer
from sen12builder.samples.selection import Task
from sen12builder.store.dataset import Dataset
from sen12builder.torch.contracts.contract import CLOUD, SHADOW, WITH_OPTICAL_INPUTS, Contract, flags, name_of
from sen12builder.torch.dataset import DatasetKeywords
from sen12builder.torch.sample import Sample

_LAND_COVER = "land_cover"
# From WorldCover: water, trees, grass and moss, wetland and mangroves, crops, shrubs, built-up, bare ground, snow.
_DYNAMIC_WORLD = {80: 0, 10: 1, 30: 2, 100: 2, 90: 3, 95: 3, 40: 4, 20: 5, 50: 6, 60: 7, 70: 8}


class AllClear(Contract):
    """AllClear's `s2p` mode: (C, T, H, W), optical first.

    `input_dw` and `target_dw` are the layer `land-cover`, turned from WorldCover's classes into Dynamic World's,
    and -1 where it has none of those.
    """

    defaults: ClassVar[DatasetKeywords] = {"scaling": "allclear"}
    tasks: ClassVar[tuple[Task, ...]] = WITH_OPTICAL_INPUTS

    def __init__(self, root: str | os.PathLike[str], split: str, **options: Unpack[DatasetKeywords]) -> None:
        if "layers" not in options and _LAND_COVER in Dataset(root, warn=False).layers:
            options["layers"] = [_LAND_COVER]
        super().__init__(root, split, **options)

    def convert(self, sample: Sample) -> Any:
        """Its masks are cloud, then shadow, and both are 1 where there is no data."""

        def cloud_and_shadow(mask: torch.Tensor) -> torch.Tensor:
            cloud = flags(mask, (*CLOUD, Mask.NO_DATA))
            shadow = flags(mask, (*SHADOW, Mask.NO_DATA))
            return torch.stack([cloud, shadow])

        corners = sample["bounds"].double().view(2, 2)
        centre_x, centre_y = corners.mean(0).tolist()
        lon, lat = transformer(int(sample["epsg"]), LONLAT).transform(centre_x, centre_y)
        images = torch.cat([self._13_bands(sample["s2"]), sample["s1"]], 1)
        time = sample["time"].double()
        cover = torch.full(sample["target_mask"].shape, -1.0)
        if _LAND_COVER in sample:
            for worldcover, dynamic_world in _DYNAMIC_WORLD.items():
                cover[sample[_LAND_COVER] == worldcover] = dynamic_world
        return {
            "input_images": images.transpose(0, 1),
            "target": self._13_bands(sample["target"])[:, None],
            "input_cld_shdw": cloud_and_shadow(sample["mask"]),
            "target_cld_shdw": cloud_and_shadow(sample["target_mask"][None]),
            "input_dw": cover.repeat(1, len(time), 1, 1),
            "target_dw": cover[None, None],
            "timestamps": time,
            "target_timestamps": sample["target_time"].double(),
            "time_differences": ((time - time[0]) / DAY_S).round().float(),
            "data_id": name_of(sample),
            "roi": sample["site"],
            "latlong": (lat, lon),
        }
