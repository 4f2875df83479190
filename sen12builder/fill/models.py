"""A user's callable or torch module as a method. It runs in windows that overlap and fade into each other."""

import copy
import itertools
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.fill.batches import TRAINING_ONLY_LIMITS, batch_of, input_dates
from sen12builder.methods.series import Series
from sen12builder.samples.batches import DEFAULT_SCALING
from sen12builder.samples.sampler import DEFAULT_PATCH
from sen12builder.samples.scaling import Scaling, is_possible_level
from sen12builder.samples.selection import Selection
from sen12builder.store.added import stored_name
from sen12builder.store.keys import fingerprint
from sen12builder.support.settings import listed

WINDOWS_AT_ONCE = 4
_CHANGES_TO_PIXELS = ("align", "nbar")
MODEL_OPTIONS = (*Selection.model_fields, "scaling", "layers", "device", "raw", *_CHANGES_TO_PIXELS)
# A model need not be safe on threads.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Model:
    """`call` maps a batch to a prediction in the same `scaling`, as `evaluate` has it."""

    call: Callable[[dict[str, Any]], Any]
    selection: Selection
    scaling: Scaling
    layers: tuple[str, ...]
    device: str | None
    """None where torch is not installed."""
    weights_key: str

    @classmethod
    def of(
        cls,
        call: Callable[[dict[str, Any]], Any],
        options: Mapping[str, Any],
        resolve_scaling: Callable[[str | Scaling], Scaling],
    ) -> Self:
        """`options` are those of the `Sen12Dataset` that it was trained on, and a `device`."""
        if isinstance(call, type):
            raise InputError(f"{call.__name__} is a class. Give a model, such as {call.__name__}().")
        settings = dict(options)
        device = settings.pop("device", None)
        scaling = resolve_scaling(settings.pop("scaling", None) or DEFAULT_SCALING)
        layers = tuple(map(stored_name, listed(settings.pop("layers", ()))))
        for name in _CHANGES_TO_PIXELS:
            if settings.pop(name, False):
                raise InputError(
                    f"A model fills in pixels as they are stored, to match the ground that is kept. Leave out `{name}`."
                )
        if settings.pop("raw", False):
            raise InputError("A model gets scaled floats, which `Scale` passes on unchanged. Leave out `raw`.")
        selection = Selection.checked(settings)
        if ignored := [name for name in TRAINING_ONLY_LIMITS if name in selection.changed]:
            raise InputError(f"`{ignored[0]}` chooses training samples, and has no effect on filling. Leave it out.")
        if not find_spec("torch"):
            return cls(call, selection, scaling, layers, device=None, weights_key="")
        from sen12builder.torch.modules import device_of, weights_key

        own_device = device_of(call)
        if device is not None and own_device is not None and str(own_device) != str(device):
            # The user's own stays where it is, and each worker moves this one.
            call = copy.deepcopy(call)
        return cls(call, selection, scaling, layers, str(device or own_device or "cpu"), weights_key(call))

    @property
    def name(self) -> str:
        """That of the function, or of the module's class."""
        return str(getattr(self.call, "__name__", type(self.call).__name__))

    @property
    def key(self) -> str:
        """The same for the same predictions, or empty if nobody can tell."""
        if not self.weights_key:
            return ""
        return fingerprint(repr((self.weights_key, self.selection, self.scaling, self.layers)).encode())

    def __call__(self, series: Series, day: float) -> Array:
        """(band, y, x) reflectance."""
        dates = input_dates(series, day, self.selection)
        sample = batch_of(series, day, dates, self.selection, self.scaling)
        height, width = series.has_data.shape
        patch = self.selection.patch or DEFAULT_PATCH
        image_keys = {"s2", "mask", "s1", "target_s1", *self.layers} & sample.keys()
        for key in image_keys:
            sample[key] = _mirrored_to(sample[key], patch)
        shape = sample["s1"].shape[-2:]
        step = dates.index(series.own_date(day)) if self.selection.task == "sequence" else None

        fade = np.hanning(patch + 2)[1:-1].astype(np.float32)
        fade = fade[:, None] * fade
        total = np.zeros((len(series.optical(0)), *shape), np.float32)
        weights = np.zeros(shape, np.float32)
        corners = itertools.product(*(_window_starts(side, patch) for side in shape))
        windows = [np.s_[..., top : top + patch, left : left + patch] for top, left in corners]
        for first in range(0, len(windows), WINDOWS_AT_ONCE):
            some = windows[first : first + WINDOWS_AT_ONCE]
            batch = {
                key: np.stack([values[window] if key in image_keys else values for window in some])
                for key, values in sample.items()
            }
            wanted = (len(some), *([] if step is None else [len(dates)]), len(total), patch, patch)
            for window, image in zip(some, self._predicted(batch, wanted), strict=True):
                total[window] += fade * (image if step is None else image[step])
                weights[window] += fade
        return self._reflectance((total / weights)[:, :height, :width])

    def _predicted(self, batch: dict[str, Array], wanted: tuple[int, ...]) -> Array:
        with _one_at_a_time:
            made = self._called(batch)
        if getattr(made, "shape", None) != wanted:
            given = f"the shape {tuple(made.shape)}" if hasattr(made, "shape") else f"a {type(made).__name__}"
            raise InputError(f"{self.name} gives {given}, not {wanted}. Give the `bands` that it was trained on.")
        return np.asarray(made, np.float32)

    def _called(self, batch: dict[str, Array]) -> Any:
        if self.device is None:
            return self.call(batch)
        from sen12builder.torch.modules import predicted_from_arrays

        return predicted_from_arrays(self.call, batch, self.device)

    def _reflectance(self, scaled: Array) -> Array:
        reflectance: Array = self.scaling.reflectance(scaled)
        level = reflectance.mean()
        if not np.isfinite(level):
            raise InputError(f"{self.name} predicts NaN or infinity. Mend the model.")
        if not is_possible_level(level):
            raise InputError(
                f"{self.name} predicts a mean reflectance of {level:.3g}. Give the `scaling` of its training."
            )
        return reflectance


def _mirrored_to(images: Array, side: int) -> Array:
    """A model may need the very size that it was trained on."""
    lacking = [(0, max(side - length, 0)) for length in images.shape[-2:]]
    return np.pad(images, [(0, 0)] * (images.ndim - 2) + lacking, "symmetric")


def _window_starts(side: int, patch: int) -> list[int]:
    """Windows overlap by half or more."""
    steps = math.ceil((side - patch) / (patch / 2))
    return list(np.linspace(0, side - patch, steps + 1).round().astype(int).tolist())
