"""Decides which catalog serves which product, and refuses early what cannot be had."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from sen12builder.catalog.credentials import s3_keys
from sen12builder.catalog.profile import Product, Profile, bundled_names, load_profile
from sen12builder.errors import InputError
from sen12builder.recipe import Recipe

Profiles: TypeAlias = Mapping[Product, Profile]


@dataclass(frozen=True)
class Catalogs:
    """The profiles that a build takes optical and radar scenes from, and L1C ones."""

    optical: Profile
    radar: Profile
    l1c: Profile

    @property
    def default_radar(self) -> str:
        """Ready-made RTC where the catalog has it."""
        return "grd" if self.radar.grd and not self.radar.rtc else "rtc"

    def profiles(self, recipe: Recipe, *, l1c_twins: bool) -> Profiles:
        """The profile for each product that `recipe` reads, and for the `l1c_twins` that its masker does."""
        profiles: dict[Product, Profile] = {recipe.product: self.optical, recipe.radar: self.radar}
        if l1c_twins or recipe.product == "l1c":
            profiles["l1c"] = self.l1c
        if recipe.product == "l1c" and self.optical.l2a:
            profiles["l2a"] = self.optical  # Only L2A has the scene classification.
        if recipe.radar == "grd":
            profiles["dem"] = self.radar
        for product, profile in profiles.items():
            if not profile.names(product):
                asker = f"The masker {recipe.masker}" if product == "l1c" and l1c_twins else "This build"
                setting = {"l2a": "`catalog`", "l1c": "`l1c_catalog`"}.get(product, "`radar_catalog`")
                raise InputError(
                    f"{asker} needs {product.upper()}, which the profile {profile.name!r} lacks. "
                    f"Give {setting} one that has it: {', '.join(offering(product))}."
                )
        return profiles


def offering(product: Product) -> list[str]:
    """The bundled profiles that hold `product`."""
    return [name for name in bundled_names() if load_profile(name).names(product)]


def rules(profiles: Profiles) -> dict[str, str]:
    """Each collection with the rule that harmonises it: the part of a profile that decides the pixels."""
    stated = {}
    for product, profile in sorted(profiles.items()):
        for name in profile.names(product):
            collection = profile.collection(name)
            rule = f"offset {collection.offset}" if collection.offset else collection.units
            stated[name] = f"{product}, {rule}" if rule else product
    return stated


def require_access(profiles: Profiles, *, requester_pays: bool) -> None:
    """Refuse a build that lacks credentials, or that would be billed without having asked."""
    for product, profile in profiles.items():
        for name in profile.names(product):
            access = profile.s3_access(name)
            if access.requester_pays and not requester_pays:
                raise InputError(
                    f"{name} of {profile.name} is in a requester-pays bucket: each download is billed to "
                    "your AWS account. Give `requester_pays=True` to accept that, or choose another catalog."
                )
            if access.requester_pays or access.key_variable:
                s3_keys(access, profile.name)
