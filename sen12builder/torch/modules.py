"""A user's model, which may be a torch module, a method of one, or a plain function."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.torch.devices import usable_device
from sen12builder.torch.sample import Sample


def module_of(model: object) -> torch.nn.Module | None:
    """None for a plain function."""
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, torch.nn.Module) else None


def device_of(model: object) -> torch.device | None:
    """That of its first weights, if it is known to have any."""
    module = module_of(model)
    weights = None if module is None else next(module.parameters(), None)
    return None if weights is None else weights.device


def common_device(models: Mapping[str, object], given: str | torch.device | None) -> torch.device:
    """The one that was given, or else that of the models, or else the processor. No model is moved."""
    own_devices = {name: own for name, model in models.items() if (own := device_of(model))}
    device = usable_device(given or next(iter(own_devices.values()), "cpu"))
    for name, own in own_devices.items():
        if own != device:
            raise InputError(f"{name} is on the device {own}, and its batches on {device}. Move it with `.to`.")
    return device


def weights_key(model: object) -> str:
    """A hash of a module's weights, attributes and source. What a function does cannot be told, so it has none."""
    if not isinstance(model, torch.nn.Module):
        return ""
    try:
        sources = sorted(map(inspect.getsource, {type(layer) for layer in model.modules()}))
    except (OSError, TypeError):
        return ""
    attributes = [
        {name: value for name, value in vars(layer).items() if not name.startswith("_") and name != "training"}
        for layer in model.modules()
    ]
    digest = hashlib.sha256(repr((sources, attributes)).encode())
    for value in model.state_dict().values():
        digest.update(value.cpu().double().numpy().tobytes() if torch.is_tensor(value) else repr(value).encode())
    return digest.hexdigest()


@contextmanager
def evaluating(models: Iterable[object]) -> Iterator[None]:
    """Turn off dropout, and keep test samples out of the models' running statistics."""
    modules = [module for module in map(module_of, models) if module is not None]
    was_training = {layer: layer.training for module in modules for layer in module.modules()}
    try:
        for module in modules:
            module.eval()
        yield
    finally:
        for layer, training in was_training.items():
            layer.training = training


def predicted_from_arrays(model: Callable[[Sample], Any], batch: Mapping[str, Array], device: str) -> Any:
    """What it makes of a batch as tensors on a device, to which it is moved. A tensor comes back as an array."""
    chosen = usable_device(device)
    if (module := module_of(model)) is not None:
        module.to(chosen)
    with torch.no_grad(), evaluating([model]):
        made = model({key: torch.from_numpy(values).to(chosen) for key, values in batch.items()})
    return made.float().cpu().numpy() if torch.is_tensor(made) else made
