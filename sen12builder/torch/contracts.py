"""`Sen12Dataset` in the shapes that published repositories expect. Each takes the same arguments."""

import os
from typing import Any, ClassVar, Unpack

import numpy as np
import torch

from sen12builder.bands import (
    CLOUD_CLASSES,
    DAY_S,
    HIDING_CLASSES,
    L1C_BANDS,
    L2A_BANDS,
    PIXEL_METRES,
    REFLECTANCE_SCALE,
    Mask,
)
from sen12builder.grid import LONLAT, transformer
from sen12builder.samples.names import sample_name, stamp
from sen12builder.samples.sampler import DEFAULT_PATCH
from sen12builder.torch.dataset import DatasetKeywords, Sen12Dataset
from sen12builder.torch.sample import Sample

__all__ = [
    "AllClear",
    "CrTsNet",
    "CycleGan",
    "DSen2Cr",
    "GlfCr",
    "Pix2Pix",
    "Sen12MsCr",
    "TorchGeo",
    "UTilise",
    "UnCRtainTS",
]

SENTINEL_1_LAUNCH_DAY = int(np.datetime64("2014-04-03").astype(int))
_CIRRUS = L1C_BANDS.index("B10")
_CLOUD = tuple(kind.value for kind in CLOUD_CLASSES)
_CLOUD_OR_SHADOW = tuple(kind.value for kind in HIDING_CLASSES)
_SHADOW = tuple(value for value in _CLOUD_OR_SHADOW if value not in _CLOUD)


class Contract(torch.utils.data.Dataset[Any]):
    """A view of `data`, a `Sen12Dataset` that is opened with `defaults` unless told otherwise."""

    defaults: ClassVar[DatasetKeywords] = {}

    def __init__(self, root: str | os.PathLike[str], split: str, **options: Unpack[DatasetKeywords]) -> None:
        self.transforms = options.pop("transforms", None)
        keywords = self.defaults | options
        self.data = Sen12Dataset(root, split, **keywords)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> Any:
        sample = self.convert(self.data[index])
        return self.transforms(sample) if self.transforms else sample

    def set_epoch(self, epoch: int) -> None:
        """Draw other inputs and crops."""
        self.data.set_epoch(epoch)

    def convert(self, sample: Sample) -> Any:
        """One of our samples as one of theirs."""
        raise NotImplementedError

    def _13_bands(self, optical: torch.Tensor) -> torch.Tensor:
        """L2A has no B10, so zero reflectance stands in for it."""
        if self.data.bands != L2A_BANDS:
            return optical
        offset = self.data.scaling.s2_offset
        scaled_zero = 0 if isinstance(offset, tuple) else offset
        cirrus = torch.full_like(optical[..., :1, :, :], scaled_zero)
        before = optical[..., :_CIRRUS, :, :]
        after = optical[..., _CIRRUS:, :, :]
        return torch.cat([before, cirrus, after], -3)


class UnCRtainTS(Contract):
    """UnCRtainTS and the SEN12MS-CR-TS loader: `input` and `target` hold lists over time of NumPy values."""

    def convert(self, sample: Sample) -> Any:
        """Masks are 1 for cloud, without shadows."""
        inputs = [sample[key] for key in ("s2", "s1", "mask", "time", "s1_time")]
        target = [sample[key][None] for key in ("target", "target_s1", "target_mask", "target_time", "target_s1_time")]
        times = [*sample["time"].tolist(), int(sample["target_time"])]
        *input_ranks, target_rank = np.argsort(np.argsort(times)).tolist()
        return {
            "input": self._dates(sample, *inputs) | {"idx": input_ranks},
            "target": self._dates(sample, *target) | {"idx": target_rank},
            "coverage bin": True,
        }

    def _dates(self, sample: Sample, s2: Any, s1: Any, mask: Any, time: Any, s1_time: Any) -> Sample:
        cloud = _flags(mask, _CLOUD).numpy()
        return {
            "S1": list(s1.numpy()),
            "S2": list(self._13_bands(s2).numpy()),
            "masks": list(cloud),
            "coverage": list(cloud.mean((1, 2))),
            "S1 TD": (s1_time // DAY_S - SENTINEL_1_LAUNCH_DAY).tolist(),
            "S2 TD": (time // DAY_S - SENTINEL_1_LAUNCH_DAY).tolist(),
            "S1 path": [f"S1/{_name(sample, seconds)}" for seconds in s1_time],
            "S2 path": [f"S2/{_name(sample, seconds)}" for seconds in time],
            "coord": [sample["bounds"].double().tolist()] * len(time),
        }


class Sen12MsCr(UnCRtainTS):
    """UnCRtainTS's single-date loader: no lists and no dates."""

    defaults: ClassVar[DatasetKeywords] = {"task": "monotemporal"}

    def convert(self, sample: Sample) -> Any:
        """The target has neither radar nor mask."""
        series = super().convert(sample)
        input_keys = ("S1", "S2", "masks", "coverage", "S1 path", "S2 path", "coord")
        target_keys = ("S2", "S2 path", "coord")
        return {
            "input": {key: series["input"][key][0] for key in input_keys},
            "target": {key: series["target"][key][0] for key in target_keys},
        }


class CrTsNet(Contract):
    """CR-TS Net of SEN12MS-CR-TS: lists over time, from -1 to 1."""

    defaults: ClassVar[DatasetKeywords] = {"scaling": "pix2pix"}

    def convert(self, sample: Sample) -> Any:
        """Masks are (1, H, W)."""
        return {
            "A_S1": list(sample["s1"]),
            "A_S2": list(self._13_bands(sample["s2"])),
            "A_mask": list(_flags(sample["mask"], _CLOUD)[:, None]),
            "B": self._13_bands(sample["target"]),
            "B_S1": sample["target_s1"],
            "B_mask": _flags(sample["target_mask"], _CLOUD)[None],
            "image_path": _name(sample),
            "coverage_bin": True,
        }


class AllClear(Contract):
    """AllClear's `s2p` mode: (C, T, H, W), optical first. It lacks `input_dw` and `target_dw`."""

    defaults: ClassVar[DatasetKeywords] = {"scaling": "allclear"}

    def convert(self, sample: Sample) -> Any:
        """Its masks are cloud, then shadow, and both are 1 where there is no data."""

        def cloud_and_shadow(mask: torch.Tensor) -> torch.Tensor:
            cloud = _flags(mask, (*_CLOUD, Mask.NO_DATA))
            shadow = _flags(mask, (*_SHADOW, Mask.NO_DATA))
            return torch.stack([cloud, shadow])

        corners = sample["bounds"].double().view(2, 2)
        centre_x, centre_y = corners.mean(0).tolist()
        lon, lat = transformer(int(sample["epsg"]), LONLAT).transform(centre_x, centre_y)
        images = torch.cat([self._13_bands(sample["s2"]), sample["s1"]], 1)
        time = sample["time"].double()
        return {
            "input_images": images.transpose(0, 1),
            "target": self._13_bands(sample["target"])[:, None],
            "input_cld_shdw": cloud_and_shadow(sample["mask"]),
            "target_cld_shdw": cloud_and_shadow(sample["target_mask"][None]),
            "timestamps": time,
            "target_timestamps": sample["target_time"].double(),
            "time_differences": ((time - time[0]) / DAY_S).round().float(),
            "data_id": _name(sample),
            "roi": sample["site"],
            "latlong": (lat, lon),
        }


class GlfCr(Contract):
    """GLF-CR: one cloudy date, in patches of 128."""

    defaults: ClassVar[DatasetKeywords] = {
        "task": "monotemporal",
        "scaling": "glfcr",
        "patch": DEFAULT_PATCH // 2,
        "random_crops": True,
    }

    def convert(self, sample: Sample) -> Any:
        """`cloud_mask` is 1 for cloud or shadow."""
        return {
            "cloudy_data": self._13_bands(sample["s2"][0]),
            "cloudfree_data": self._13_bands(sample["target"]),
            "SAR_data": sample["s1"][0],
            "cloud_mask": _flags(sample["mask"][0], _CLOUD_OR_SHADOW),
            "file_name": f"{_name(sample)}.tif",
        }


class DSen2Cr(GlfCr):
    """DSen2-CR: `([cloudy, radar], target)`, with the mask as the target's 14th channel."""

    defaults: ClassVar[DatasetKeywords] = GlfCr.defaults | {"scaling": "dsen2cr"}

    def convert(self, sample: Sample) -> Any:
        """The mask is 1 for cloud or shadow."""
        named = super().convert(sample)
        inputs = [named["cloudy_data"], named["SAR_data"]]
        target = torch.cat([named["cloudfree_data"], named["cloud_mask"][None]])
        return inputs, target


class UTilise(Contract):
    """U-TILISE: a clear series `y`, and `x` with real cloud shapes set to 1 and radar appended."""

    defaults: ClassVar[DatasetKeywords] = {
        "task": "sequence",
        "length": 10,
        "overlay_clouds": True,
        "scaling": "utilise",
    }

    def convert(self, sample: Sample) -> Any:
        """Like its own, a series is as long as it is; its collate function pads."""
        present = sample["present"]
        clear = self._13_bands(sample["target"][present])
        masks = _flags(sample["mask"][present], _CLOUD)[:, None]
        masked = torch.where(masks > 0, 1, clear)
        days = sample["time"][present].numpy().astype("datetime64[s]").astype("datetime64[D]")
        day_of_year = days - days.astype("datetime64[Y]")
        return {
            "x": torch.cat([masked, sample["s1"][present]], 1),
            "y": clear,
            "masks": masks,
            "position_days": torch.from_numpy(day_of_year.astype(np.float32)),
        }


class Pix2Pix(Contract):
    """pix2pix: radar `A` and optical `B` of one place and time, from -1 to 1."""

    defaults: ClassVar[DatasetKeywords] = {"task": "sar2optical", "scaling": "pix2pix"}

    def convert(self, sample: Sample) -> Any:
        """`B` has the dataset's own bands."""
        radar_site = sample.get("s1_site", sample["site"])
        radar_name = f"{radar_site}_{stamp(sample['s1_time'][0])}"
        return {"A": sample["s1"][0], "B": sample["target"], "A_paths": radar_name, "B_paths": _name(sample)}


class CycleGan(Pix2Pix):
    """CycleGAN: as pix2pix, but `A` and `B` are drawn independently."""

    defaults: ClassVar[DatasetKeywords] = {"task": "unpaired", "scaling": "cyclegan"}


class TorchGeo(Contract):
    """torchgeo: only tensors, unscaled. `image` is (T, C, H, W) with radar in dB after the optical bands."""

    defaults: ClassVar[DatasetKeywords] = {"scaling": "physical"}

    def convert(self, sample: Sample) -> Any:
        """Optical values are reflectance x 10000."""
        channels = [sample["s1"]]
        if "s2" in sample:
            channels.insert(0, _as_stored(sample["s2"]))
        left, bottom, right, top = sample["bounds"].tolist()
        times = sample["time"][sample["time"] > 0].tolist()
        affine = [PIXEL_METRES, 0, left, 0, -PIXEL_METRES, top, 0, 0, 1]
        # Start, stop and step along x, y and time.
        bounds = [left, right, PIXEL_METRES, bottom, top, PIXEL_METRES, times[0], times[-1], 1]
        converted = {
            "image": torch.cat(channels, 1),
            "transform": torch.tensor(affine, dtype=torch.float64),
            "bounds": torch.tensor(bounds, dtype=torch.float64),
        }
        if "mask" in sample:
            converted["mask"] = sample["mask"].long()
        if "target" in sample:
            converted["target"] = _as_stored(sample["target"])
        return converted


def _as_stored(reflectance: torch.Tensor) -> torch.Tensor:
    return (reflectance * REFLECTANCE_SCALE).round()


def _name(sample: Sample, seconds: Any = None) -> str:
    if seconds is None:
        seconds = sample["target_time"]
    return sample_name(sample["site"], sample["window"].tolist(), seconds)


def _flags(mask: torch.Tensor, kinds: tuple[Mask, ...]) -> torch.Tensor:
    return torch.isin(mask, torch.tensor(kinds, dtype=mask.dtype)).float()
