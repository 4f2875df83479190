"""Layers that are added beside the series: from a catalog, or from a user's file."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from sen12builder.errors import InputError
from sen12builder.sites.site import is_safe_id
from sen12builder.store.keys import fingerprint
from sen12builder.store.layers import LAYERS, Category, Layer
from sen12builder.store.variables import OUR_NAMES, VIEW_ANGLES

MAX_CLASSES = 1000
CLASSES_NAMED = 8
MARK = "sen12builder_layer"
"""An attribute that tells an added layer from a variable which a user wrote."""
_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")
# A sample has these keys beside its layers, and a site's folder these groups.
_OTHER_NAMES = (
    *("site", "window", "epsg", "bounds", "days", "present", "has_radar", "orientation", "prediction", "sample_name"),
    *("image", "transform"),
    *("s1_site", "s1_percentiles", "target", "record", "sources", "filled", "days_to_clear", "clouds_time"),
)


@dataclass(frozen=True)
class AddedLayer:
    """A static layer over (y, x), or over (band, y, x) if it has `labels`; or the view angles.

    `origin` says what it is made from, so that new sites can be given it. A `no_data` of None stands for NaN.
    """

    name: str
    origin: Mapping[str, Any]
    dtype: str = "float32"
    no_data: int | None = None
    labels: tuple[str, ...] = ()
    unit: str = ""
    categorical: bool = False
    classes: tuple[Category, ...] = field(default=(), repr=False)
    credit: str = ""

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`. A dataset may come from anywhere, and the name goes into paths."""
        classes = tuple(Category(value, name, tuple(colour)) for value, name, colour in values["classes"])
        return cls(
            **{**values, "name": layer_name(values["name"]), "labels": tuple(values["labels"]), "classes": classes}
        )

    def to_json(self) -> dict[str, Any]:
        """Plain values."""
        return asdict(self)

    @property
    def is_static(self) -> bool:
        """Whether it is an image on the site's grid."""
        return self.name != VIEW_ANGLES

    @property
    def contents(self) -> str:
        """In words, such as `the classes 1 maize, 2 rye`."""
        if self.classes:
            shown = (
                f"{kind.value} {kind.name}".removesuffix(f" {kind.value}") for kind in self.classes[:CLASSES_NAMED]
            )
            more = ", ..." if len(self.classes) > CLASSES_NAMED else ""
            return f"the classes {', '.join(shown)}{more}"
        numbers = "whole numbers" if self.categorical else "floats"
        return f"{len(self.labels)} bands of {numbers}" if self.labels else numbers

    @property
    def key(self) -> str:
        """The same for the same pixels."""
        return origin_key(self.origin)

    @property
    def layer(self) -> Layer:
        """Its row for the table of layers."""
        attributes: dict[str, Any] = {MARK: True}
        if self.no_data is not None:
            # rioxarray reads this. With `_FillValue`, xarray would turn the classes into floats.
            attributes["nodata"] = self.no_data
        if self.unit:
            attributes["units"] = self.unit
        if self.classes:
            attributes["flag_values"] = [kind.value for kind in self.classes]
            attributes["flag_meanings"] = " ".join("_".join(kind.name.split()) for kind in self.classes)
            attributes["class_names"] = [kind.name for kind in self.classes]
        return Layer(
            name=self.name,
            axis=None,
            dtype=self.dtype,
            no_data=math.nan if self.no_data is None else self.no_data,
            channels=f"{self.name}_band" if self.labels else None,
            labels=self.labels or None,
            unit=self.unit,
            categorical=self.categorical,
            classes=self.classes,
            attributes=attributes,
        )


@dataclass(frozen=True)
class Held:
    """A layer as one site has it. Unless it is `whole`, its source lacked a part that it should have had."""

    added: AddedLayer
    whole: bool = True

    @classmethod
    def all_in(cls, row: Mapping[str, Any]) -> dict[str, Self]:
        """Those that a site's record lists."""
        held = (cls(AddedLayer.from_json(values["added"]), values["whole"]) for values in row.get("layers", ()))
        return {one.added.name: one for one in held}

    def to_json(self) -> dict[str, Any]:
        """Plain values. Where its file lay is the dataset's business, so that moving the file changes no site."""
        values = self.added.to_json()
        return {"added": values | {"origin": _without_address(self.added.origin)}, "whole": self.whole}

    @property
    def tag(self) -> str:
        """Its entry in the site index."""
        return f"{self.added.name} {self.added.key}{'' if self.whole else ' in part'}"


def origin_key(origin: Mapping[str, Any]) -> str:
    """A fingerprint of what a layer is made from, wherever that lies."""
    return fingerprint(json.dumps(_without_address(origin), sort_keys=True).encode())


def _without_address(origin: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in origin.items() if key != "file"}


def has_layer(tags: Iterable[str] | None, added: AddedLayer, *, whole: bool = False) -> bool:
    """Whether a site with these entries in the index has a layer as it is now defined."""
    wanted = {Held(added, True).tag}
    if not whole:
        wanted.add(Held(added, False).tag)
    return not wanted.isdisjoint(tags or ())


def stored_name(name: str) -> str:
    """A layer's name as a variable."""
    if not isinstance(name, str):
        raise InputError(f"Give the name of one layer, and not {name!r}.")
    return name.strip().lower().replace("-", "_")


def layer_name(given: str) -> str:
    """The stored name for a new layer, if it is safe and free."""
    name = stored_name(given)
    if not (_NAME.fullmatch(name) and is_safe_id(name)):
        raise InputError(f"{given!r} cannot name a layer. Give up to 40 letters, digits, - and _, with a letter first.")
    is_ours = name in (*LAYERS, *OUR_NAMES, *_OTHER_NAMES) or name.startswith("target_") or name.endswith("_band")
    if is_ours and name != VIEW_ANGLES:
        raise InputError(f"The name {name} is taken by sen12builder itself. Give the layer another.")
    return name
