"""`Sen12Dataset` in the shapes that published repositories expect. Each takes the same arguments."""

import os
from typing import Any, ClassVar

import numpy as np
import torch

from sen12builder.bands import L1C_BANDS, L2A_BANDS, PIXEL_METRES, Mask
from sen12builder.grid import LONLAT, transformer
from sen12builder.samples.frames import DAY_S
from sen12builder.samples.names import sample_name, stamp
from sen12builder.samples.sampler import DEFAULT_PATCH
from sen12builder.torch.dataset import Sen12Dataset
from sen12builder.torch.stacking import Sample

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
_CLOUD, _SHADOW = (Mask.THICK, Mask.THIN), (Mask.SHADOW,)


class Contract(torch.utils.data.Dataset[Any]):
    """A view of `data`, a `Sen12Dataset` that is opened with `defaults` unless told otherwise."""

    defaults: ClassVar[dict[str, Any]] = {}

    def __init__(self, root: str | os.PathLike[str], split: str, **options: Any) -> None:
        self.transforms = options.pop("transforms", None)
        self.data = Sen12Dataset(root, split, **self.defaults | options)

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
        zero = torch.full_like(optical[..., :1, :, :], 0 if isinstance(offset, tuple) else offset)
        return torch.cat([optical[..., :_CIRRUS, :, :], zero, optical[..., _CIRRUS:, :, :]], -3)


class UnCRtainTS(Contract):
    """UnCRtainTS and the SEN12MS-CR-TS loader: `input` and `target` hold lists over time of NumPy values."""

    def convert(self, sample: Sample) -> Any:
        """Masks are 1 for cloud, without shadows."""
        target = [sample[f"target{key}"][None] for key in ("", "_s1", "_mask", "_time", "_s1_time")]
        inputs = [sample[key] for key in ("s2", "s1", "mask", "time", "s1_time")]
        numbers = np.argsort(np.argsort([*sample["time"].tolist(), int(sample["target_time"])])).tolist()
        return {
            "input": self._dates(sample, *inputs) | {"idx": numbers[:-1]},
            "target": self._dates(sample, *target) | {"idx": numbers[-1]},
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

    defaults: ClassVar = {"task": "monotemporal"}

    def convert(self, sample: Sample) -> Any:
        """The target has neither radar nor mask."""
        series = super().convert(sample)
        kept = {
            "input": ("S1", "S2", "masks", "coverage", "S1 path", "S2 path", "coord"),
            "target": ("S2", "S2 path", "coord"),
        }
        return {side: {key: series[side][key][0] for key in keys} for side, keys in kept.items()}


class CrTsNet(Contract):
    """CR-TS Net of SEN12MS-CR-TS: lists over time, from -1 to 1."""

    defaults: ClassVar = {"scaling": "pix2pix"}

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

    defaults: ClassVar = {"scaling": "allclear"}

    def convert(self, sample: Sample) -> Any:
        """Its masks are cloud, then shadow, and both are 1 where there is no data."""

        def cloud_and_shadow(mask: torch.Tensor) -> torch.Tensor:
            return torch.stack([_flags(mask, (*kinds, Mask.NO_DATA)) for kinds in (_CLOUD, _SHADOW)])

        lon, lat = transformer(int(sample["epsg"]), LONLAT).transform(
            *sample["bounds"].double().view(2, 2).mean(0).tolist()
        )
        time = sample["time"].double()
        return {
            "input_images": torch.cat([self._13_bands(sample["s2"]), sample["s1"]], 1).transpose(0, 1),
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

    defaults: ClassVar = {"task": "monotemporal", "scaling": "glfcr", "patch": DEFAULT_PATCH // 2, "random_crops": True}

    def convert(self, sample: Sample) -> Any:
        """`cloud_mask` is 1 for cloud or shadow."""
        return {
            "cloudy_data": self._13_bands(sample["s2"][0]),
            "cloudfree_data": self._13_bands(sample["target"]),
            "SAR_data": sample["s1"][0],
            "cloud_mask": _flags(sample["mask"][0], _CLOUD + _SHADOW),
            "file_name": f"{_name(sample)}.tif",
        }


class DSen2Cr(GlfCr):
    """DSen2-CR: `([cloudy, radar], target)`, with the mask as the target's 14th channel."""

    defaults: ClassVar = GlfCr.defaults | {"scaling": "dsen2cr"}

    def convert(self, sample: Sample) -> Any:
        """The mask is 1 for cloud or shadow."""
        named = super().convert(sample)
        return [named["cloudy_data"], named["SAR_data"]], torch.cat(
            [named["cloudfree_data"], named["cloud_mask"][None]]
        )


class UTilise(Contract):
    """U-TILISE: a clear series `y`, and `x` with real cloud shapes set to 1 and radar appended."""

    defaults: ClassVar = {"task": "sequence", "length": 10, "overlay_clouds": True, "scaling": "utilise"}

    def convert(self, sample: Sample) -> Any:
        """Like its own, a series is as long as it is; its collate function pads."""
        present = sample["present"]
        clear, masks = (self._13_bands(sample["target"][present]), _flags(sample["mask"][present], _CLOUD)[:, None])
        days = sample["time"][present].numpy().astype("datetime64[s]").astype("datetime64[D]")
        return {
            "x": torch.cat([torch.where(masks > 0, 1, clear), sample["s1"][present]], 1),
            "y": clear,
            "masks": masks,
            "position_days": torch.from_numpy((days - days.astype("datetime64[Y]")).astype(np.float32)),
        }


class Pix2Pix(Contract):
    """pix2pix: radar `A` and optical `B` of one place and time, from -1 to 1."""

    defaults: ClassVar = {"task": "sar2optical", "scaling": "pix2pix"}

    def convert(self, sample: Sample) -> Any:
        """`B` has the dataset's own bands."""
        radar_name = f"{sample.get('s1_site', sample['site'])}_{stamp(sample['s1_time'][0])}"
        return {"A": sample["s1"][0], "B": sample["target"], "A_paths": radar_name, "B_paths": _name(sample)}


class CycleGan(Pix2Pix):
    """CycleGAN: as pix2pix, but `A` and `B` are drawn independently."""

    defaults: ClassVar = {"task": "unpaired", "scaling": "cyclegan"}


class TorchGeo(Contract):
    """torchgeo: only tensors, unscaled. `image` is (T, C, H, W) with radar in dB after the optical bands."""

    defaults: ClassVar = {"scaling": "physical"}

    def convert(self, sample: Sample) -> Any:
        """Optical values are reflectance x 10000."""
        left, bottom, right, top = sample["bounds"].tolist()
        optical = [(sample["s2"] * 10_000).round()] if "s2" in sample else []
        times = sample["time"][sample["time"] > 0].tolist()
        converted = {
            "image": torch.cat([*optical, sample["s1"]], 1),
            "transform": torch.tensor([PIXEL_METRES, 0, left, 0, -PIXEL_METRES, top, 0, 0, 1], dtype=torch.float64),
            "bounds": torch.tensor(
                [left, right, PIXEL_METRES, bottom, top, PIXEL_METRES, times[0], times[-1], 1], dtype=torch.float64
            ),
        }
        converted |= {"mask": sample["mask"].long()} if "mask" in sample else {}
        return converted | ({"target": (sample["target"] * 10_000).round()} if "target" in sample else {})


def _name(sample: Sample, seconds: Any = None) -> str:
    return sample_name(sample["site"], sample["window"].tolist(), sample["target_time"] if seconds is None else seconds)


def _flags(mask: torch.Tensor, kinds: tuple[Mask, ...]) -> torch.Tensor:
    return torch.isin(mask, torch.tensor(kinds, dtype=mask.dtype)).float()
