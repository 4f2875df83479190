"""Variables that users have added to a site with xarray. They are never damage, and outlive every change."""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sen12builder.errors import Sen12Error
from sen12builder.storage.location import Location
from sen12builder.store.added import MARK
from sen12builder.store.hierarchy import Additions, to_json
from sen12builder.store.keys import RECORD, ROOT, SOURCES, site_folder
from sen12builder.store.variables import VIEW_ANGLES

Moves = Mapping[str, Sequence[int | None]]
"""For each time axis that has changed: where each of its frames was before, or None for a new one."""

_OUR_GROUPS = {key.partition("/")[0] for key in (RECORD, SOURCES)}


def find_additions(location: Location, site: str, our_arrays: Collection[str]) -> Additions:
    """All that a site's folder holds beside `our_arrays`."""
    folder = site_folder(site)
    root = _json_in(location, f"{folder}/{ROOT}")
    members = {}
    for name in location.names(folder):
        if name in (ROOT, *_OUR_GROUPS, *our_arrays):
            continue
        metadata = _json_in(location, f"{folder}/{name}/{ROOT}")
        # What is left of a layer that was damaged is nobody's.
        if metadata and not is_ours(name, metadata):
            members[name] = metadata
            members |= {path: nested for path, nested in consolidated(root).items() if path.startswith(f"{name}/")}
    return Additions(members, root.get("attributes", {}))


def is_ours(name: str, metadata: Mapping[str, Any]) -> bool:
    """Whether a member of a site's group is, or was, an added layer."""
    attributes = metadata.get("attributes")
    return name == VIEW_ANGLES or (isinstance(attributes, dict) and MARK in attributes)


def is_users(location: Location, site: str, name: str) -> bool:
    """Whether a user has written a variable of this name into a site."""
    metadata = _json_in(location, f"{site_folder(site)}/{name}/{ROOT}")
    return bool(metadata) and not is_ours(name, metadata)


def follow_frames(location: Location, site: str, additions: Additions, moves: Moves, prepared: Path) -> Additions:
    """Write each added array that lies along a changed axis into `prepared`, with no data for the new frames."""
    members = dict(additions.members)
    for name, metadata in additions.members.items():
        group, _, _ = name.rpartition("/")
        # A group with its own coordinate says for itself which frames it means.
        own_moves = {axis: moves[axis] for axis in moves if f"{group}/{axis}" not in members}
        if not own_moves.keys().isdisjoint(metadata.get("dimension_names") or ()):
            source = location.zarr_store(f"{site_folder(site)}/{name}")
            members[name] = _rewrite(name, source, metadata, own_moves, prepared / name)
    return Additions(members, additions.attributes)


def consolidated(root: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata that a group's root holds of its members."""
    return dict((root.get("consolidated_metadata") or {}).get("metadata", {}))


def _rewrite(name: str, source: Any, metadata: Mapping[str, Any], moves: Moves, target: Path) -> dict[str, Any]:
    import zarr

    old = zarr.open_array(source, mode="r")
    origins = [moves.get(dimension) for dimension in metadata["dimension_names"]]
    for length, own in zip(old.shape, origins, strict=True):
        if own is not None and {origin for origin in own if origin is not None} != set(range(length)):
            raise Sen12Error(
                f"Its variable {name} has values that no frame would stand beside. If a damaged frame could not be "
                f"fetched, try later. To go on without it, move the folder {name} out of the site."
            )
    shape = [length if own is None else len(own) for length, own in zip(old.shape, origins, strict=True)]
    target.mkdir(parents=True)
    (target / ROOT).write_bytes(to_json({**metadata, "shape": shape}))
    # An empty chunk is written too, because it has to replace whatever the old array has under its name.
    with zarr.config.set({"array.write_empty_chunks": True}):
        new = zarr.open_array(str(target), mode="r+")
    try:
        _copy_frames(old, new, origins)
    except (RuntimeError, ValueError) as error:
        raise Sen12Error(
            f"Its variable {name} cannot be read ({error}). Restore it, or move it out of the site."
        ) from None
    return {**metadata, "shape": shape}


def _copy_frames(old: Any, new: Any, origins: Sequence[Sequence[int | None] | None]) -> None:
    """One stored block along the first changed axis at a time, so that memory follows the user's own chunks."""
    no_data = _no_data(new)
    axis = next(number for number, own in enumerate(origins) if own is not None)
    step = (new.shards or new.chunks)[axis]
    sources = [range(length) if own is None else own for length, own in zip(old.shape, origins, strict=True)]
    for first in range(0, new.shape[axis], step):
        wanted = [*sources[:axis], sources[axis][first : first + step], *sources[axis + 1 :]]
        block = np.full([len(own) for own in wanted], no_data, new.dtype)
        taken = tuple(np.array([origin for origin in own if origin is not None], int) for own in wanted)
        if all(map(len, taken)):
            placed = [[origin is not None for origin in own] for own in wanted]
            block[np.ix_(*placed)] = old.oindex[taken]
        new[(slice(None),) * axis + (slice(first, first + step),)] = block


def _no_data(array: Any) -> Any:
    """A value that does not pass for a real one. xarray reads the least int64 as no time."""
    if isinstance(stated := array.attrs.get("_FillValue"), int):
        return stated
    kind = "b" if array.attrs.get("dtype") == "bool" else array.dtype.kind
    if kind == "i":
        return np.iinfo(array.dtype).min
    if kind == "u":
        return np.iinfo(array.dtype).max
    return np.nan if kind == "f" else array.fill_value


def _json_in(location: Location, key: str) -> dict[str, Any]:
    try:
        values = json.loads(location.read(key))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return values if isinstance(values, dict) else {}
