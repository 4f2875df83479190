"""Paired Sentinel-1 / Sentinel-2 time series for cloud removal and SAR-to-optical translation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sen12builder.support.version import __version__

if TYPE_CHECKING:
    from sen12builder import fill, masks
    from sen12builder.errors import DatasetWarning, InputError, Sen12Error
    from sen12builder.pipeline.add import add
    from sen12builder.pipeline.build import build
    from sen12builder.pipeline.importing import import_dataset
    from sen12builder.pipeline.mask import remask
    from sen12builder.pipeline.opening import open
    from sen12builder.pipeline.plan import survey
    from sen12builder.pipeline.remove import remove
    from sen12builder.pipeline.verify import verify
    from sen12builder.publishing.packing import pack, unpack

__all__ = [
    "DatasetWarning",
    "InputError",
    "Sen12Error",
    "__version__",
    "add",
    "build",
    "fill",
    "import_dataset",
    "masks",
    "open",
    "pack",
    "remask",
    "remove",
    "survey",
    "unpack",
    "verify",
]

# Imported on first use: loading must not pay for the STAC stack, nor `--help` for anything.
_HOMES = {
    "DatasetWarning": "errors",
    "InputError": "errors",
    "Sen12Error": "errors",
    "add": "pipeline.add",
    "build": "pipeline.build",
    "import_dataset": "pipeline.importing",
    "open": "pipeline.opening",
    "pack": "publishing.packing",
    "unpack": "publishing.packing",
    "remask": "pipeline.mask",
    "remove": "pipeline.remove",
    "survey": "pipeline.plan",
    "verify": "pipeline.verify",
}


def _imported(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# Hidden from type checkers, which would otherwise take any name for one that exists.
if not TYPE_CHECKING:
    __getattr__ = _imported
