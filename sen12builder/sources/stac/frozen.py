"""A site's `sources`: the scenes that were found for it, from which it can be made again without a search."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sen12builder.catalog.reasons import LeftOut
from sen12builder.catalog.scene import Overpass, Scene
from sen12builder.errors import InputError
from sen12builder.sites.site import Site, is_safe_id
from sen12builder.sources.stac.candidates import Candidates
from sen12builder.storage.location import Location, in_threads
from sen12builder.store.hierarchy import group, to_json
from sen12builder.store.keys import SOURCES, listed_sites, site_folder
from sen12builder.store.manifest import read_manifest
from sen12builder.store.state import NO_DAYS, Days

_UNREADABLE = (FileNotFoundError, KeyError, TypeError, ValueError)


def freeze(site: Site, candidates: Candidates) -> bytes:
    """The file of a site's sources."""
    values = {
        "site": site.to_json(),
        "optical": [_overpass_to_json(overpass) for overpass in candidates.optical if overpass.first.hrefs],
        "radar": [_overpass_to_json(overpass) for overpass in candidates.radar if overpass.first.hrefs],
        "terrain": _scenes_to_json(candidates.terrain),
        "left_out": [entry.to_json() for entry in candidates.left_out],
        "searched": candidates.searched.to_json(),
        "main_orbit": candidates.main_orbit,
        "kept": sorted(candidates.kept),
    }
    return to_json(group(values))


def thaw(data: bytes) -> Candidates:
    """The inverse of `freeze`. A file of format 1 ends after `left_out`."""
    values = json.loads(data)["attributes"]
    return Candidates(
        optical=tuple(map(_overpass_from_json, values["optical"])),
        radar=tuple(map(_overpass_from_json, values["radar"])),
        left_out=tuple(map(LeftOut.from_json, values["left_out"])),
        terrain=_scenes_from_json(values["terrain"]),
        searched=Days.from_json(values["searched"]) if "searched" in values else NO_DAYS,
        main_orbit=values.get("main_orbit"),
        kept=frozenset(values.get("kept", ())),
    )


def frozen_candidates(dataset: Location, site: str) -> Candidates:
    """What was found for a site of `dataset`."""
    key = f"{site_folder(site)}/{SOURCES}"
    try:
        found = thaw(dataset.read(key))
    except _UNREADABLE as error:
        raise InputError(f"{dataset}/{key} is missing or damaged ({error!r}). Build from `regions`.") from None
    is_format_1 = found.main_orbit is None
    return replace(found, searched=read_manifest(dataset).format_1_searched) if is_format_1 else found


def frozen_sites(dataset: Location) -> list[Site]:
    """The sites that `dataset` has the sources of."""

    def read(site: str) -> Site:
        try:
            return Site.from_json(json.loads(dataset.read(f"{site_folder(site)}/{SOURCES}"))["attributes"]["site"])
        except _UNREADABLE:
            fault = f"The sources of site {site} in {dataset} are missing or damaged."
            raise InputError(f"{fault} Remove that site.") from None

    sites = [site for site in in_threads(dataset, read, listed_sites(dataset)) if is_safe_id(site.id)]
    if not sites:
        raise InputError(f"{dataset} holds no sites to make again. Build from `regions`.")
    return sites


def _overpass_to_json(overpass: Overpass) -> list[Any]:
    return [_scenes_to_json(overpass.scenes), _scenes_to_json(overpass.twins)]


def _overpass_from_json(values: Sequence[Any]) -> Overpass:
    scenes, twins = values
    return Overpass(_scenes_from_json(scenes), _scenes_from_json(twins))


def _scenes_to_json(scenes: Sequence[Scene]) -> list[dict[str, Any]]:
    return [scene.to_json() for scene in scenes]


def _scenes_from_json(values: Sequence[dict[str, Any]]) -> tuple[Scene, ...]:
    return tuple(map(Scene.from_json, values))
