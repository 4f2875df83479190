"""Finds the files that ship with this package and with its dependencies."""

from importlib.util import find_spec
from pathlib import Path

from sen12builder.errors import InputError


def bundled(folder: str) -> Path:
    """`catalogs` or `regions`: inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parent
    installed = package / "_bundled" / folder
    return installed if installed.exists() else package.parent / folder


def package_folder(name: str, *, extra: str | None = None) -> Path:
    """Where another package keeps its files, found without the cost of importing it."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        command = f'pip install ".[{extra}]"' if extra else "pip install ."
        raise InputError(f"The package {name} is not installed. In the sen12builder checkout, run: {command}")
    return Path(spec.origin).parent
