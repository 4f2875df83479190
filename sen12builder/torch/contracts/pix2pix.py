"""pix2pix and CycleGAN, which translate radar into optical images."""

from typing import Any, ClassVar

from sen12builder.samples.names import stamp
from sen12builder.samples.selection import Task
from sen12builder.torch.contracts.contract import Contract, name_of
from sen12builder.torch.dataset import DatasetKeywords
from sen12builder.torch.sample import Sample


class Pix2Pix(Contract):
    """pix2pix: radar `A` and optical `B` of one place and time, from -1 to 1."""

    defaults: ClassVar[DatasetKeywords] = {"task": "sar2optical", "scaling": "pix2pix"}
    tasks: ClassVar[tuple[Task, ...]] = ("sar2optical", "unpaired")
    has_13_bands = False

    def convert(self, sample: Sample) -> Any:
        """`B` has the dataset's own bands."""
        radar_site = sample.get("s1_site", sample["site"])
        radar_name = f"{radar_site}_{stamp(sample['s1_time'][0])}"
        return {"A": sample["s1"][0], "B": sample["target"], "A_paths": radar_name, "B_paths": name_of(sample)}


class CycleGan(Pix2Pix):
    """CycleGAN: as pix2pix, but `A` and `B` are drawn independently."""

    defaults: ClassVar[DatasetKeywords] = {"task": "unpaired", "scaling": "cyclegan"}
