"""Finds the files that ship with this package and with its dependencies."""

import shlex
from importlib.util import find_spec
from pathlib import Path

from sen12builder.errors import InputError


def bundled(folder: str) -> Path:
    """`catalogs` or `regions`: inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parents[1]
    installed = package / "_bundled" / folder
    return installed if installed.exists() else package.parent / folder


def package_folder(name: str, *, extra: str | None = None) -> Path:
    """Where another package keeps its files, found without the cost of importing it."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        missing = _requirements(extra) or [name]
        raise InputError(f"The package {name} is not installed. Run: pip install {shlex.join(missing)}")
    return Path(spec.origin).parent


def _requirements(extra: str | None) -> list[str]:
    """An extra's own requirements, which can be installed wherever sen12builder came from."""
    from importlib.metadata import PackageNotFoundError, requires

    try:
        lines = requires("sen12builder") or ()
    except PackageNotFoundError:
        return []
    own = []
    for line in lines:
        requirement, _, marker = line.partition(";")
        if marker.replace('"', "'").endswith(f"'{extra}'"):
            own.append(requirement.strip())
    return own
