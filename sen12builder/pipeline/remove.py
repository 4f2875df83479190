"""`remove`: takes sites out of a dataset."""

import os
from collections.abc import Iterable, Mapping

from sen12builder.errors import InputError
from sen12builder.pipeline.tidying import remark_on_copies, tidy
from sen12builder.sites.site import Site, ids_by_name, resolve_id
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, explained
from sen12builder.store import changes
from sen12builder.store.holdings import Holdings
from sen12builder.store.index import Index, SiteIndex
from sen12builder.store.keys import site_folder
from sen12builder.store.manifest import read_manifest, require_settled_masks, update_manifest
from sen12builder.store.unbuilt import SHORTFALLS, Unbuilt, read_plans, read_unbuilt, remove_notes, save_plan
from sen12builder.support.wording import counted


def remove(dataset: str | os.PathLike[str], sites: str | Iterable[str]) -> str:
    """Delete sites, by id or by name, with all that has been added to them. If one is unknown, none is deleted.

    A site that is empty, failed or not begun is forgotten. Returns a line that says what was done.
    """
    location = locate(dataset)
    manifest = read_manifest(location)
    require_settled_masks(manifest, location)
    with explained(location):
        index = SiteIndex(location)
        known = _half_removed(location, index) | Holdings.of(location, manifest, index).known
        ids = ids_by_name(known.values())
        chosen = {resolve_id(site, ids) for site in ([sites] if isinstance(sites, str) else sites)}
        if not chosen:
            raise InputError("Name at least one site to remove.")
        update_manifest(location)
        _remove(location, {site: known[site] for site in chosen})
        tidy(location)
        remark = remark_on_copies(location, "Their pictures")
    done = f"{location}: {counted(len(chosen), 'site')} removed."
    return f"{done} A build from regions that name one makes it anew.{remark}"


def _half_removed(location: Location, index: SiteIndex) -> dict[str, Site]:
    """In a bucket, a removal that was cut off leaves files."""
    listed_ids = set(index.listed_ids)
    return {note.site.id: note.site for note in read_unbuilt(location, "removed") if note.site.id in listed_ids}


def _remove(location: Location, sites: Mapping[str, Site]) -> None:
    """In an order that leaves each site either whole or gone, wherever it is cut off."""
    changes.finish_all(location)
    for site in sites.values():
        Unbuilt(site, "removed").save(location, "removed")
    for name, planned in read_plans(location).items():
        save_plan(location, name, [site for site in planned if site.id not in sites])
    # First, because a site that the index has and the folders lack counts as missing from a copy.
    Index(location, without=sites).save()
    for site_id in sites:
        location.remove_folder(site_folder(site_id))
        remove_notes(location, site_id, *SHORTFALLS)
    changes.forget_versions(location, set(sites))
