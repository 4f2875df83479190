"""A folder of a model's predictions, one file a sample."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sen12builder.bands import L1C_BANDS, L2A_BANDS, REFLECTANCE_SCALE, Array
from sen12builder.errors import InputError
from sen12builder.samples.names import sample_name
from sen12builder.support.wording import counted
from sen12builder.torch.sample import Sample

SUFFIXES = (".npy", ".tif", ".tiff")
# Floats whose median lies outside this are not reflectance from 0 to 1.
LEAST_MEDIAN = -0.05
MOST_MEDIAN = 2


def sample_names(batch: Sample) -> list[str]:
    """The name of each sample of a batch, under which `evaluate` looks for its prediction."""
    keys = set(batch) if isinstance(batch, Mapping) else set()
    if any(isinstance(batch[key], str) for key in keys & {"sample_name", "site"}):
        raise InputError("That is one sample. Give sample_names a batch, as a DataLoader makes it.")
    if "sample_name" in keys:
        return list(batch["sample_name"])
    if not keys >= {"site", "window", "target_time"}:
        raise InputError(
            "This batch does not name its targets. Those of DSen2Cr and TorchGeo cannot: batch the drop-in's `data` "
            "in the same order, and give that. A plain sequence has no target to name."
        )
    return list(map(sample_name, batch["site"], batch["window"].tolist(), batch["target_time"].tolist()))


def read_predictions(folder: Path, batch: Sample, bands: Sequence[str]) -> Tensor:
    """(B, C, H, W) reflectance from `.npy` or `.tif` files: floats from 0 to 1, or integers x 10000."""
    side = batch["target"].shape[-1]
    images = []
    for name in sample_names(batch):
        path = _find(folder, name)
        values = _bands_first(_load(path), side, path)
        values = _of_bands(values, bands, path)
        images.append(torch.from_numpy(_as_reflectance(values, path)))
    return torch.stack(images)


def _find(folder: Path, name: str) -> Path:
    for suffix in SUFFIXES:
        path = folder / f"{name}{suffix}"
        if path.is_file():
            return path
    raise InputError(f"{folder} lacks {name}.npy or .tif. Predict every sample of the same split, task and patch.")


def _load(path: Path) -> Array:
    try:
        if path.suffix == ".npy":
            return np.asarray(np.load(path))
        import tifffile

        return tifffile.imread(path)
    except (EOFError, OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it again.") from None


def _bands_first(values: Array, side: int, path: Path) -> Array:
    values = np.atleast_3d(values)
    has_bands_last = values.shape[:-1] == (side, side) and values.shape[1:] != (side, side)
    if has_bands_last:
        values = np.moveaxis(values, -1, 0)
    if values.shape[1:] != (side, side):
        raise InputError(
            f"{path} has the shape {values.shape}, not (band, {side}, {side}). Give the patch that it was made with."
        )
    return values


def _of_bands(values: Array, bands: Sequence[str], path: Path) -> Array:
    """A file may hold just `bands`, or all of a product's: published models give 13 whatever they were trained on."""
    for held in (bands, L2A_BANDS, L1C_BANDS):
        if len(held) == len(values) and set(bands) <= set(held):
            return values[[held.index(band) for band in bands]]
    raise InputError(f"{path} has {counted(len(values), 'band')}, not {len(bands)}. Name them with `bands`, in order.")


def _as_reflectance(values: Array, path: Path) -> Array:
    is_float = values.dtype.kind == "f"
    is_8_bit = values.dtype.itemsize == 1
    if is_8_bit or (is_float and not LEAST_MEDIAN < np.median(values) < MOST_MEDIAN):
        raise InputError(f"{path} is on another scale. Save floats from 0 to 1, or 16-bit reflectance x 10000.")
    floats = values.astype(np.float32)
    return floats if is_float else floats / REFLECTANCE_SCALE
