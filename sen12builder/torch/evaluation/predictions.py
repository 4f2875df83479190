"""A folder of a model's predictions, one file a sample."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sen12builder.bands import L1C_BANDS, L2A_BANDS, REFLECTANCE_SCALE, Array
from sen12builder.errors import InputError
from sen12builder.samples.names import INPUT_TIMES, INPUTS_MARK, sample_name, with_inputs
from sen12builder.support.wording import counted
from sen12builder.torch.sample import Sample

SUFFIXES = (".npy", ".tif", ".tiff")


def sample_names(batch: Sample) -> list[str]:
    """The name of each sample of a batch, under which `evaluate` looks for its prediction.

    It says the site, the window and the target's time, and ends in a hash of the inputs' times.
    """
    keys = set(batch) if isinstance(batch, Mapping) else set()
    if any(isinstance(batch[key], str) for key in keys & {"sample_name", "site"}):
        raise InputError("That is one sample. Give sample_names a batch, as a DataLoader makes it.")
    if "sample_name" in keys:
        return list(batch["sample_name"])
    if not keys >= {"site", "window", "time", "target"}:
        raise InputError(
            "This batch does not name its targets. Those of DSen2Cr and TorchGeo cannot: batch the drop-in's `data` "
            "in the same order, and give that. A sequence has targets only with `overlay_clouds=True`."
        )
    times = batch["target_time"] if "target_time" in keys else batch["time"][:, 0]
    names = map(sample_name, batch["site"], batch["window"].tolist(), times.tolist())
    inputs = {key: batch[key] for key in INPUT_TIMES if key in keys}
    return [with_inputs(name, {key: own[row] for key, own in inputs.items()}) for row, name in enumerate(names)]


class PredictionFolder:
    """A file whose name has no hash of its inputs is taken on trust."""

    def __init__(self, folder: Path, bands: Sequence[str], stored_bands: Sequence[str]) -> None:
        self._folder = folder
        self._bands = bands
        self._stored_bands = stored_bands
        self._paths = {path.stem: path for path in sorted(folder.iterdir(), reverse=True) if path.suffix in SUFFIXES}

    def read(self, batch: Sample) -> Tensor:
        """Like the batch's target. Integers are divided by 10000, and floats are as they were saved."""
        shape = batch["target"].shape[1:]
        return torch.stack([torch.from_numpy(self._read(self._find(name), shape)) for name in sample_names(batch)])

    def _find(self, name: str) -> Path:
        plain, _, _ = name.rpartition(INPUTS_MARK)
        if path := self._paths.get(name) or self._paths.get(plain):
            return path
        if others := [path.name for stem, path in self._paths.items() if stem.startswith(plain + INPUTS_MARK)]:
            raise InputError(
                f"{self._folder} was made for other samples: {others[0]} has the same target as {name}, but other "
                "inputs. Give the `inputs`, `seed` and limits that it was made with, or its saved `samples`."
            )
        raise InputError(
            f"{self._folder} lacks {name}.npy or .tif, so it is unfinished or was made for other samples. "
            "Predict every sample of the same split, task, patch and limits."
        )

    def _read(self, path: Path, shape: Sequence[int]) -> Array:
        values = _load(path)
        is_sequence = len(shape) == 4
        if is_sequence and (values.ndim != 4 or len(values) > shape[0]):
            raise InputError(f"{path} has the shape {values.shape}, not {tuple(shape)}. Save each date's prediction.")
        images = values if is_sequence else [values]
        bands_first = (_bands_first(image, shape[-1], path) for image in images)
        stacked = np.stack([_of_bands(image, self._bands, self._stored_bands, path) for image in bands_first])
        if values.dtype.itemsize == 1 or values.dtype.kind not in "fiu":
            raise InputError(f"{path} holds {values.dtype}. Save floats from 0 to 1, or 16-bit reflectance x 10000.")
        floats = stacked.astype(np.float32) / (1 if values.dtype.kind == "f" else REFLECTANCE_SCALE)
        # A short sequence may have been saved without its padding.
        return np.pad(floats, [(0, shape[0] - len(floats)), *[(0, 0)] * 3]) if is_sequence else floats[0]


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


def _of_bands(values: Array, bands: Sequence[str], stored_bands: Sequence[str], path: Path) -> Array:
    """A file may also hold all bands of the dataset or of a product. Published models always give 13."""
    for held in (bands, stored_bands, L2A_BANDS, L1C_BANDS):
        if len(held) == len(values) and set(bands) <= set(held):
            return values[[held.index(band) for band in bands]]
    raise InputError(f"{path} has {counted(len(values), 'band')}, not {len(bands)}. Name them with `bands`, in order.")
