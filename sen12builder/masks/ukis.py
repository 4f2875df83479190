"""The network of ukis-csmask, run through kept sessions and on windows of any size."""

import functools
import json
import math
import threading
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.support.bundled import package_folder

TRAINED_PX = 256
SMALLEST_PX = 128
LARGEST_PX = 512
OVERLAP_PX = 64
# The network halves its input five times.
SIDE_MULTIPLE = 32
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
        with _opening:
            session = _session(model, any_size=(window_height, window_width) != (TRAINED_PX, TRAINED_PX))

        total = np.zeros((3, *image.shape[1:]), np.float32)
        fade = _fade(window_height)[:, None] * _fade(window_width)
        for top in tops:
            for left in lefts:
                window = np.s_[:, top : top + window_height, left : left + window_width]
                batch = np.ascontiguousarray(image[window][None])
                scores = session.run(None, {"input": batch})[0][0]
                odds = np.exp(scores - scores.max(0))
                total[window] += odds * (fade / odds.sum(0))
        return np.asarray(total / total.sum(0))[:, :height, :width]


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
def _session(model: Path, *, any_size: bool) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Frames run side by side, which also keeps the result the same on any number of cores.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    offered = onnxruntime.get_available_providers()
    providers = [name for name in ("CUDAExecutionProvider", "ROCMExecutionProvider") if name in offered]
    graph = _without_fixed_size(model) if any_size else str(model)
    return onnxruntime.InferenceSession(graph, options, [*providers, "CPUExecutionProvider"])


def _without_fixed_size(model: Path) -> bytes:
    """The network is convolutional throughout: only its declared shapes say 256."""
    import onnx

    loaded = onnx.load(model)
    del loaded.graph.value_info[:]
    for end in (loaded.graph.input[0], loaded.graph.output[0]):
        for dimension, name in zip(end.type.tensor_type.shape.dim[2:], ("y", "x"), strict=True):
            dimension.dim_param = name
    return bytes(loaded.SerializeToString())
