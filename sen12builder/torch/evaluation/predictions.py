"""A folder of a model's predictions, one file a sample."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import torch
from sen12builder.bands import L1C_BANDS, L2A_BANDS, REFLECTANCE_SCALE, Array
from sen12builder.errors import InputError
from sen12builder.samples.names import sample_name
from sen12builder.support.wording import counted
from sen12builder.torch.stacking import Sample
from torch import Tensor


def sample_names(batch: Sample) -> list[str]:
    """The name of each sample of a batch, under which `evaluate` looks for its prediction."""
    return list(map(sample_name, batch["site"], batch["window"].tolist(), batch["target_time"].tolist()))


def read_predictions(folder: Path, batch: Sample, bands: Sequence[str]) -> Tensor:
    """(B, C, H, W) reflectance from `.npy` or `.tif` files: floats from 0 to 1, or integers x 10000."""
    return torch.stack([_read(folder, name, bands, batch["target"].shape[-1]) for name in sample_names(batch)])


def _read(folder: Path, name: str, bands: Sequence[str], side: int) -> Tensor:
    path = next(filter(Path.is_file, (folder / f"{name}{suffix}" for suffix in (".npy", ".tif", ".tiff"))), None)
    if path is None:
        raise InputError(f"{folder} lacks {name}.npy or .tif. Predict every sample of the same split, task and patch.")
    try:
        if path.suffix == ".npy":
            values = np.load(path)
        else:
            import tifffile

            values = tifffile.imread(path)
    except (EOFError, OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it again.") from None
    values = _of_bands(values, bands, side, path)
    if values.dtype.itemsize == 1 or (values.dtype.kind == "f" and not -0.05 < np.median(values) < 2):
        raise InputError(f"{path} is on another scale. Save floats from 0 to 1, or 16-bit reflectance x 10000.")
    return torch.from_numpy(values.astype(np.float32) / (1 if values.dtype.kind == "f" else REFLECTANCE_SCALE))


def _of_bands(values: Array, bands: Sequence[str], side: int, path: Path) -> Array:
    """A file may hold just `bands`, or all of a product's: published models give 13 whatever they were trained on."""
    values = np.atleast_3d(values)
    values = np.moveaxis(values, -1, 0) if values.shape[1:] != (side, side) == values.shape[:-1] else values
    if values.shape[1:] != (side, side):
        raise InputError(
            f"{path} has the shape {values.shape}, not (band, {side}, {side}). Give the patch that it was made with."
        )
    for held in (bands, L2A_BANDS, L1C_BANDS):
        if len(held) == len(values) and set(bands) <= set(held):
            return values[[held.index(band) for band in bands]]
    raise InputError(f"{path} has {counted(len(values), 'band')}, not {len(bands)}. Name them with `bands`, in order.")
