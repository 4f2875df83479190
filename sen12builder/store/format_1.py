"""What format 1 lacks, and what stands in for it.

Its sites stay as they are until they change, so a dataset may hold sites of both formats for good.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date

import pyarrow as pa

from sen12builder.recipe import Recipe
from sen12builder.storage.location import Location
from sen12builder.store.keys import RECORD, ROOT, listed_sites, site_folder
from sen12builder.store.shards import FORMAT_1_CHUNK_PX
from sen12builder.store.state import Days

# No site of format 1 was searched before the day of its release.
RELEASED = date(2027, 1, 2)
NEW_MASKS = "new-masks"
_LOST = "file lost"


def searched_days(recipe: Recipe) -> Days:
    """The days that were surely searched for each site of a format 1 dataset with this recipe."""
    return Days.settled_by(recipe, RELEASED)


def frames_lost(left_out: Iterable[Mapping[str, str]]) -> int:
    """From a record's entries."""
    return sum(entry["reason"] == _LOST for entry in left_out)


def with_new_columns(sites: pa.Table) -> pa.Table:
    """Its site index, with the columns that format 2 added. The searched days are the manifest's."""
    lost = [json.loads(reasons).get(_LOST, 0) for reasons in sites["left_out"].to_pylist()]
    unknown = pa.nulls(len(sites), pa.date32())
    sites = sites.append_column("searched_from", unknown).append_column("searched_to", unknown)
    sites = sites.append_column("frames_lost", pa.array(lost, pa.int32()))
    sites = sites.append_column("chunk_px", pa.array([FORMAT_1_CHUNK_PX] * len(sites), pa.int32()))
    sites = sites.append_column("snow", pa.nulls(len(sites), pa.float32()))
    sites = sites.append_column("layers", pa.array([[]] * len(sites), pa.list_(pa.string())))
    return sites.append_column("transform", pa.nulls(len(sites), pa.list_(pa.float64())))


def with_unknown_columns(frames: pa.Table, wanted: pa.Schema) -> pa.Table:
    """Part of its frame index, with nulls in the `wanted` columns that format 2 added."""
    held = frames.column_names
    columns = [frames[field.name] if field.name in held else pa.nulls(len(frames), field.type) for field in wanted]
    return pa.Table.from_arrays(columns, schema=wanted)


def move_in_new_masks(location: Location, mask_version: str) -> None:
    """Finish a change of masks that was cut off. Its indexes are gone by then, or about to go."""
    staging = f"{NEW_MASKS}/{hashlib.sha256(mask_version.encode()).hexdigest()[:12]}"
    for site in set(location.names(staging)).intersection(listed_sites(location)):
        for key in ("mask/c/0/0/0", "clear_sky/c/0/0/0", RECORD, ROOT):
            with suppress(FileNotFoundError):
                location.move(f"{staging}/{site}/{key}", f"{site_folder(site)}/{key}")
