"""What all the sites of a build share about where their scenes come from."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path

from sen12builder.catalog.products import Profiles
from sen12builder.catalog.provider import Provider
from sen12builder.masks.masker import Masker
from sen12builder.recipe import Recipe
from sen12builder.storage.location import Location
from sen12builder.support.quota import Quota


def needs_l1c_twins(masker: Masker, recipe: Recipe) -> bool:
    """Whether the masker reads L1C where the dataset stores L2A."""
    return masker.needs_l1c and recipe.product != "l1c"


@dataclass(frozen=True)
class StacSource:
    """The catalogs, and what is read from them. With `frozen`, scenes come from that dataset, not from a search.

    With `refresh`, the days that a site has been searched for are searched again.
    """

    recipe: Recipe
    profiles: Profiles
    masker: Masker
    frozen: Location | None = None
    geoid: Path | None = None
    refresh: bool = False
    today: date = field(default_factory=lambda: datetime.now(UTC).date())

    @property
    def reads_l1c_twins(self) -> bool:
        """Whether each date is also fetched as L1C, for the masker."""
        return needs_l1c_twins(self.masker, self.recipe)

    @property
    def max_sites_at_once(self) -> int:
        """Each site in flight needs a connection to each provider."""
        return min(profile.connections for profile in self.profiles.values())

    @property
    def credits(self) -> tuple[str, ...]:
        """What the catalogs ask a dataset to say of them."""
        return tuple(dict.fromkeys(profile.credit for profile in self.profiles.values() if profile.credit))

    def providers(self, quota: Quota) -> dict[str, Provider]:
        """The provider of each product. Products of one catalog share its limits."""
        by_catalog = {(profile.name, profile.url): Provider(profile, quota) for profile in self.profiles.values()}
        return {product: by_catalog[profile.name, profile.url] for product, profile in self.profiles.items()}
