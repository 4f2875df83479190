"""A folder of a model's predictions, one file a sample."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sen12builder.bands import L1C_BANDS, L2A_BANDS, REFLECTANCE_SCALE
from sen12builder.errors import InputError
from sen12builder.samples.names import sample_name
from sen12builder.torch.stacking import Sample


def sample_names(batch: Sample) -> list[str]:
    """The name of each sample of a batch, under which `evaluate` looks for its prediction."""
    return list(map(sample_name, batch["site"], batch["window"].tolist(), batch["target_time"].tolist()))


def read_predictions(folder: Path, batch: Sample) -> Tensor:
    """(B, C, H, W) reflectance from `.npy` or `.tif` files: floats from 0 to 1, or integers x 10000."""
    return torch.stack([_read(folder, name, tuple(batch["target"].shape[1:])) for name in sample_names(batch)])


def _read(folder: Path, name: str, shape: tuple[int, ...]) -> Tensor:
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
    values = np.moveaxis(values, -1, 0) if values.shape == (*shape[1:], shape[0]) != shape else values
    if values.shape == (len(L1C_BANDS), *shape[1:]) and shape[0] == len(L2A_BANDS):
        # Published models give 13 bands, whatever they were trained on.
        values = np.delete(values, L1C_BANDS.index("B10"), 0)
    if values.shape != shape:
        raise InputError(f"{path} has the shape {values.shape}, not {shape}. Save (band, y, x), or give --bands.")
    if values.dtype.itemsize == 1 or (values.dtype.kind == "f" and not -0.05 < np.median(values) < 2):
        raise InputError(f"{path} is on another scale. Save floats from 0 to 1, or 16-bit reflectance x 10000.")
    return torch.from_numpy(values.astype(np.float32) / (1 if values.dtype.kind == "f" else REFLECTANCE_SCALE))
