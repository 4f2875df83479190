"""`Sen12Dataset` in the shapes that published repositories expect. `docs/drop-ins.md` says how to use each."""

from sen12builder.torch.contracts.allclear import AllClear
from sen12builder.torch.contracts.contract import Contract as Contract
from sen12builder.torch.contracts.pix2pix import CycleGan, Pix2Pix
from sen12builder.torch.contracts.sen12ms import SENTINEL_1_LAUNCH_DAY as SENTINEL_1_LAUNCH_DAY
from sen12builder.torch.contracts.sen12ms import CrTsNet, Sen12MsCr, UnCRtainTS
from sen12builder.torch.contracts.single_date import DSen2Cr, GlfCr
from sen12builder.torch.contracts.torchgeo import TorchGeo
from sen12builder.torch.contracts.utilise import UTilise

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
