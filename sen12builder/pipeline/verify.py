"""`verify`: checks every byte of a dataset, and with `repair`, clears the way for the next build."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from sen12builder.errors import DamagedError
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import REQUESTS_AT_ONCE, Location, explained
from sen12builder.store.index import Index
from sen12builder.store.keys import ROOT, site_folder
from sen12builder.store.manifest import read_manifest, require_settled_masks
from sen12builder.store.reader import SiteReader
from sen12builder.store.record import read_record
from sen12builder.store.verification import check_site, index_fault, refuse_sources_alone
from sen12builder.support.progress import Progress
from sen12builder.support.runtime import cores
from sen12builder.support.wording import counted

INDEXES = "the indexes"


@dataclass
class Verdict:
    """`damaged` maps a site, or the indexes, to what is wrong."""

    dataset: str
    whole: int = 0
    damaged: dict[str, str] = field(default_factory=dict)
    repaired: bool = False

    @property
    def damaged_sites(self) -> list[str]:
        """The ids of the sites among them."""
        return [name for name in self.damaged if name != INDEXES]

    def __str__(self) -> str:
        lines = [f"{name}: {fault}" for name, fault in self.damaged.items()]
        lines.append(f"{self.dataset}: {counted(self.whole, 'site')} whole, {len(self.damaged_sites):,} damaged.")
        if self.repaired and self.damaged_sites:
            lines.append("The indexes are rebuilt. Run the build again to make the damaged sites anew.")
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
    """Name what is damaged. With `repair`, remove those sites, so that the next build makes them anew."""
    location = locate(dataset)
    require_settled_masks(read_manifest(location), location)
    with explained(location):
        index = Index(location, tolerant=True)
        refuse_sources_alone(location, index.listed_ids)
        findings = _examine_all(location, index, Progress(quiet=quiet))
        digests = {site: finding.digest for site, finding in findings.items() if finding.digest}
        damaged = {site: finding.fault for site, finding in findings.items() if finding.fault}
        if fault := index_fault(location, index, digests):
            damaged[INDEXES] = fault
        verdict = Verdict(str(location), len(digests), damaged)
        if repair and damaged:
            for site in verdict.damaged_sites:
                location.remove_folder(site_folder(site))
            Index(location, rebuild=True).save()
            verdict.repaired = True
    return verdict


def _examine_all(location: Location, index: Index, progress: Progress) -> dict[str, _Finding]:
    indexed = set(index.stored_ids)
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
        record = read_record(location, site)
        if record is None:
            may_be_uploading = not is_indexed and not location.is_local
            return _Finding() if may_be_uploading else _Finding(fault=f"{ROOT} is missing")
        check_site(SiteReader(location, record))
    except DamagedError as error:
        return _Finding(fault=error.fault)
    return _Finding(digest=record.digest)
