"""`verify`: checks every byte of a dataset, and with `repair`, sets damaged sites aside for the next build."""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from sen12builder.errors import ChangedError, DamagedError
from sen12builder.sites.site import Site
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import REQUESTS_AT_ONCE, Location, explained
from sen12builder.store.index import ABSENT, Index
from sen12builder.store.keys import ROOT, site_folder
from sen12builder.store.manifest import read_manifest, require_settled_masks, update_manifest
from sen12builder.store.reader import SiteReader
from sen12builder.store.unbuilt import Unbuilt, remove_notes
from sen12builder.store.verification import check_site, identify, index_fault, refuse_sources_alone
from sen12builder.support.progress import Progress
from sen12builder.support.runtime import cores
from sen12builder.support.wording import counted

INDEXES = "the indexes"


@dataclass
class Verdict:
    """`damaged` maps a site, or the indexes, to what is wrong.

    `set_aside` are the sites that an earlier repair left for the next build. `strays` are folders among the sites
    that are none, and that nothing touches.
    """

    dataset: str
    whole: int = 0
    damaged: dict[str, str] = field(default_factory=dict)
    repaired: bool = False
    set_aside: list[str] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)

    @property
    def damaged_sites(self) -> list[str]:
        """The ids of the sites among those that are damaged."""
        return [name for name in self.damaged if name != INDEXES]

    def __str__(self) -> str:
        lines = [f"{name}: {fault}" for name, fault in self.damaged.items()]
        lines += [f"{site}: set aside, until the next build restores it" for site in self.set_aside]
        lines += [f"{site_folder(name)} is no site of this dataset. Move it elsewhere." for name in self.strays]
        lines.append(f"{self.dataset}: {counted(self.whole, 'site')} whole, {len(self.damaged_sites):,} damaged.")
        if self.repaired and self.damaged_sites:
            lines.append("Nothing was deleted. The damaged sites are set aside; run the build again to restore them.")
        elif self.repaired:
            lines.append("The indexes are rebuilt.")
        elif self.damaged:
            lines.append("Run this with `repair=True`, and then the build again.")
        return "\n".join(lines)


@dataclass(frozen=True)
class _Finding:
    """A whole site has a `digest`, a damaged one a `fault`, and one that is being uploaded neither."""

    digest: str | None = None
    fault: str | None = None


def verify(dataset: str | os.PathLike[str], *, repair: bool = False, quiet: bool = False) -> Verdict:
    """Name what is damaged. With `repair`, set those sites aside, so that the next build restores them.

    A repair deletes nothing. The build takes every frame that is intact from the site itself, and fetches the rest.
    """
    location = locate(dataset)
    require_settled_masks(read_manifest(location), location)
    with explained(location):
        index = Index(location)
        refuse_sources_alone(location, index.listed_ids)
        findings = _examine_all(location, index, Progress(quiet=quiet))
        digests = {site: finding.digest for site, finding in findings.items() if finding.digest}
        faults = {site: finding.fault for site, finding in findings.items() if finding.fault}
        noted = set(index.damaged)
        sites = _identified(location, index, faults.keys() - noted)
        mended = sorted(digests.keys() & noted)
        verdict = Verdict(str(location), len(digests), set_aside=sorted(noted - digests.keys()))
        verdict.damaged = {site: fault for site, fault in faults.items() if site in sites}
        verdict.strays = [name for name in faults if name not in sites and name not in noted]
        if mended:
            verdict.damaged[INDEXES] = f"they leave out {mended[0]}, which is whole again"
        elif fault := index_fault(location, index, digests):
            verdict.damaged[INDEXES] = fault
        if repair and verdict.damaged:
            update_manifest(location)
            for site in sites.keys() & set(index.listed_ids):
                Unbuilt(sites[site], faults[site]).save(location, "damaged")
                remove_notes(location, site, "failed")
            for site in mended:
                remove_notes(location, site, "damaged", "failed")
            Index(location, rebuild=True).save()
            verdict.repaired = True
    return verdict


def _identified(location: Location, index: Index, ids: Collection[str]) -> dict[str, Site]:
    """The sites among these folders, as the index or their own files describe them."""
    indexed = {site.id: site for site in (*index.stored_sites(set(ids)), *index.absent)}
    found = {name: identify(location, name) or indexed.get(name) for name in ids}
    return {name: site for name, site in found.items() if site}


def _examine_all(location: Location, index: Index, progress: Progress) -> dict[str, _Finding]:
    indexed = {*index.stored_ids, *(site.id for site in index.absent)}
    sites = sorted(indexed.union(index.listed_ids))
    findings = {}
    threads = cores() if location.is_local else REQUESTS_AT_ONCE
    with ThreadPoolExecutor(threads) as pool, progress.counting("Verifying", len(sites)):
        examined = pool.map(lambda site: _examine(location, site, site in indexed), sites)
        for site, finding in zip(sites, examined, strict=True):
            findings[site] = finding
            progress.advance(f"{site} checked", rarely=True)
    return findings


def _examine(location: Location, site: str, is_indexed: bool) -> _Finding:
    try:
        stored = SiteReader.find(location, site)
        if stored is None:
            if not is_indexed and not location.is_local:
                return _Finding()
            return _Finding(fault=f"{ROOT} is missing" if location.names(site_folder(site)) else ABSENT)
        check_site(stored)
    except ChangedError:
        return _examine(location, site, is_indexed)
    except DamagedError as error:
        return _Finding(fault=error.fault)
    return _Finding(digest=stored.record.digest)
