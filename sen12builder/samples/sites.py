"""Chooses the sites that samples may come from."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.sites.site import NO_SPLIT, SPLITS, features_of
from sen12builder.support.wording import unknown

Where: TypeAlias = Mapping[str, Any] | Callable[[dict[str, Any]], bool]
_OWN_PROPERTIES = ["site", "name", "split", "lon", "lat", "epsg", "size", "dates"]


def choose_sites(
    sites: pa.Table, split: str, where: Where | None = None, max_sensor_shift: float | None = None
) -> Array:
    """Which rows of the site index are in `split` and pass `where`. Raises if none does.

    `where` maps a property to a value or to several, or is a function of a site's properties.
    """
    chosen = _in_split(sites, split)
    if where is not None:
        before = int(chosen.sum())
        chosen[chosen] = _passing(where, sites, np.flatnonzero(chosen))
        if not chosen.any():
            raise InputError(f"The filter `where` removed all {before:,} sites of the split {split!r}. Loosen it.")
    if max_sensor_shift is not None:
        before = int(chosen.sum())
        chosen &= [_is_within(shift, max_sensor_shift) for shift in sites["sensor_shift"].to_pylist()]
        if not chosen.any():
            raise InputError(f"`max_sensor_shift={max_sensor_shift:g}` removed all {before:,} sites. Raise it.")
    return chosen


def _in_split(sites: pa.Table, split: str) -> Array:
    if split not in (*SPLITS, NO_SPLIT, "all"):
        raise InputError(unknown("split", split, (*SPLITS, "all")))
    if not len(sites):
        raise InputError("The dataset has no sites yet. Build some; sen12builder info says why any were not.")
    splits = sites["split"].to_pylist()
    chosen = np.array([split in (own, "all") for own in splits], bool)
    if not chosen.any():
        held = ", ".join(f"{count:,} in {name}" for name, count in Counter(splits).items())
        raise InputError(
            f"No site is in the split {split!r}; the dataset has {held}. Build more, or take the split 'all'."
        )
    return chosen


def _passing(where: Where, sites: pa.Table, rows: Array) -> list[bool]:
    """Whether any feature of each of these `rows` of the site index passes `where`."""
    described = []
    for own in sites.select([*_OWN_PROPERTIES, "properties"]).to_pylist():
        features = features_of(own.pop("name"), json.loads(own.pop("properties")))
        described.append([_beside(feature, own) for feature in features])
    if callable(where):
        passes = where
    else:
        known = {key for features in described for feature in features for key in feature}
        passes = _matching(where, known)
    return [any(map(passes, described[row])) for row in rows]


def _beside(feature: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A feature's property that has the name of one of the site's own is renamed, as in `Dataset.sites`."""
    renamed = {f"{key}_of_region" if key in own else key: value for key, value in feature.items()}
    return renamed | own


def _is_within(sensor_shift: list[float] | None, most: float) -> bool:
    """A shift that was not measured passes."""
    if not sensor_shift:
        return True
    distance = np.hypot(sensor_shift[0], sensor_shift[1])
    return bool(distance <= most)


def _matching(wanted: Mapping[str, Any], known: set[str]) -> Callable[[dict[str, Any]], bool]:
    if not isinstance(wanted, Mapping):
        raise InputError("Give `where` a dict of properties, or a function such as lambda site: site['lat'] > 0.")
    for key in wanted:
        if key not in known:
            raise InputError(unknown("site property", key, sorted(known)))
    allowed = {key: {value} if value is None or np.isscalar(value) else set(value) for key, value in wanted.items()}
    return lambda site: all(site.get(key) in values for key, values in allowed.items())
