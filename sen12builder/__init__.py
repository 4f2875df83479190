"""Paired Sentinel-1 / Sentinel-2 time series for cloud removal and SAR-to-optical translation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sen12builder import masks
    from sen12builder.errors import Sen12Error
    from sen12builder.pipeline.build import build
    from sen12builder.store.dataset import open

__version__ = "0.1.0"
__all__ = ["Sen12Error", "build", "masks", "open"]

# Imported on first use: loading must not pay for the STAC stack, nor `--help` for anything.
_HOMES = {
    "Sen12Error": "errors",
    "build": "pipeline.build",
    "open": "store.dataset",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
