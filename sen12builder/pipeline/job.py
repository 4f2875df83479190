"""What a worker is told, and what it answers. Both are small: no pixel passes through Dask."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sen12builder.catalog.products import Sources
from sen12builder.catalog.provider import Provider
from sen12builder.masks.masker import Masker
from sen12builder.recipe import Recipe
from sen12builder.sites.site import Site
from sen12builder.storage.location import Location
from sen12builder.support.antimeridian import Box
from sen12builder.support.quota import Quota
from sen12builder.support.version import __version__


@dataclass(frozen=True)
class Job:
    """What all the sites of a build share. With `frozen`, their scenes come from there, not from a search."""

    recipe: Recipe
    sources: Sources
    masker: Masker
    location: Location
    frozen: Location | None = None
    geoid: Path | None = None
    export_to: Location | None = None
    software: str = __version__

    def providers(self, quota: Quota) -> dict[str, Provider]:
        """The provider of each product. Products of one catalog share its limits."""
        by_catalog = {(p.name, p.url): Provider(p, quota) for p in self.sources.values()}
        return {product: by_catalog[profile.name, profile.url] for product, profile in self.sources.items()}

    @property
    def max_sites_at_once(self) -> int:
        """Each site in flight needs a connection to each provider."""
        return min(profile.connections for profile in self.sources.values())


@dataclass(frozen=True)
class Task:
    """A site, with the `box` that its neighbours search too. `crowded` means that they share source tiles."""

    site: Site
    box: Box
    crowded: bool = False

    @property
    def id(self) -> str:
        """The site's id."""
        return self.site.id


@dataclass(frozen=True)
class Outcome:
    """How a site ended. `fatal` names a fault that every other site would meet too.

    In an `outage`, a provider served it nothing of some kind.
    """

    site: str
    status: Literal["built", "empty", "failed"]
    detail: str = ""
    dropped: int = 0
    outage: bool = False
    fatal: bool = False
