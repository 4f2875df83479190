"""The network of ukis-csmask, run through kept sessions and on windows of any size."""

import functools
import json
import math
import runpy
import threading
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.imaging.filters import block_sums, box_mean, enlarge
from sen12builder.support.bundled import package_folder

SMALLEST_PX = 128
LARGEST_PX = 512
OVERLAP_PX = 64
# The network halves its input five times.
SIDE_MULTIPLE = 32
# Of the coarse look's probabilities of clear sky: the least of a clear window, and the mean of a covered one.
SURELY_CLEAR = 0.7
MOSTLY_COVERED = 1 / 3
_opening = threading.Lock()


@dataclass(frozen=True)
class Ukis:
    """A U-Net by the German Aerospace Center that tells clear sky, cloud and shadow apart."""

    level: str = "l2a"
    with_swir: bool = True
    name = "ukis"
    metres = 20.0

    @property
    def version(self) -> str:
        """The package's version, and which of its four networks."""
        return f"{version('ukis-csmask')}-{len(self.bands)}b-{self.level}"

    @property
    def bands(self) -> tuple[str, ...]:
        """Blue, green, red, near infrared, and the two shortwave bands if there are any."""
        swir = ("B11", "B12") if self.with_swir else ()
        return ("B02", "B03", "B04", "B08", *swir)

    def __call__(self, reflectance: Array) -> Array:
        """Probabilities of clear sky, cloud and shadow. Overlapping windows fade into each other."""
        model = package_folder("ukis_csmask") / f"model_{len(self.bands)}b_{self.level}.onnx"
        mean, deviation = _statistics(model)
        height, width = reflectance.shape[1:]
        tops, window_height = _windows(height)
        lefts, window_width = _windows(width)
        padding = (0, 0), (0, max(window_height - height, 0)), (0, max(window_width - width, 0))
        image = np.pad((reflectance - mean) / deviation, padding, "symmetric")

        total = np.zeros((3, *image.shape[1:]), np.float32)
        fade = _fade(window_height)[:, None] * _fade(window_width)
        for top in tops:
            for left in lefts:
                window = np.s_[:, top : top + window_height, left : left + window_width]
                total[window] += fade * _probabilities(model, image[window])
        return np.asarray(total / total.sum(0))[:, :height, :width]


def _probabilities(model: Path, window: Array) -> Array:
    """A look at half the resolution costs a quarter, and is enough where the sky is plainly clear or mostly covered.

    Small clouds and their shadows need the full one.
    """
    height, width = window.shape[1:]
    if min(height, width) < 2 * SMALLEST_PX:
        return _network(model, window)
    halved = block_sums(window, 2) / 4
    padding = (0, 0), (0, -(height // 2) % SIDE_MULTIPLE), (0, -(width // 2) % SIDE_MULTIPLE)
    coarse = enlarge(_network(model, np.pad(halved, padding, "symmetric")), 2, window.shape)
    clear = coarse[0]
    if clear.min() > SURELY_CLEAR or clear.mean() < MOSTLY_COVERED:
        return np.stack([box_mean(probability, 1) for probability in coarse])
    return _network(model, window)


def _network(model: Path, window: Array) -> Array:
    with _opening:
        session = _session(model)
    scores = session.run(None, {"input": np.ascontiguousarray(window[None])})[0][0]
    odds = np.exp(scores - scores.max(0))
    return np.asarray(odds / odds.sum(0))


def _windows(length: int) -> tuple[list[int], int]:
    """The starts and the common side of the fewest windows that cover `length` with overlaps."""
    count = max(math.ceil((length - OVERLAP_PX) / (LARGEST_PX - OVERLAP_PX)), 1)
    with_overlaps = length + (count - 1) * OVERLAP_PX
    side = math.ceil(with_overlaps / (count * SIDE_MULTIPLE)) * SIDE_MULTIPLE
    side = max(side, SMALLEST_PX)
    starts = np.linspace(0, max(length - side, 0), count).astype(int)
    return starts.tolist(), side


def _fade(side: int) -> Array:
    inwards = np.minimum(np.arange(1, side + 1), np.arange(side, 0, -1))
    return np.minimum(inwards / OVERLAP_PX, 1).astype(np.float32) ** 2


@functools.cache
def _statistics(model: Path) -> Array:
    described = json.loads(model.with_suffix(".json").read_text())
    return np.array(described["data"]["dataset_statistics"]["img"], np.float32)[..., None, None]


@functools.cache
def _session(model: Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Frames run side by side, which also keeps the result the same on any number of cores.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    offered = onnxruntime.get_available_providers()
    providers = [name for name in ("CUDAExecutionProvider", "ROCMExecutionProvider") if name in offered]
    return onnxruntime.InferenceSession(_without_fixed_size(model), options, [*providers, "CPUExecutionProvider"])


def _without_fixed_size(model: Path) -> bytes:
    """The network is convolutional throughout: only its declared shapes say 256."""
    # Importing all of onnx takes twice as long as opening the network, and this one file describes its format.
    loaded = runpy.run_path(str(package_folder("onnx") / "onnx_ml_pb2.py"))["ModelProto"].FromString(model.read_bytes())
    del loaded.graph.value_info[:]
    for end in (loaded.graph.input[0], loaded.graph.output[0]):
        for dimension, name in zip(end.type.tensor_type.shape.dim[2:], ("y", "x"), strict=True):
            dimension.dim_param = name
    return bytes(loaded.SerializeToString())
