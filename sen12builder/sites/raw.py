"""Features as their files have them, before they are checked."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RawFeature:
    """`label` points a user to it, and `crs` is None where none is stated."""

    label: str
    geometry: Any
    properties: dict[str, Any]
    crs: Any = None
