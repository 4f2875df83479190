"""Decides which catalog serves which product, and refuses early what cannot be had."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from sen12builder.catalog.profile import PRODUCTS, Product, Profile, bundled_names, load_profile
from sen12builder.errors import InputError
from sen12builder.recipe import Recipe

Sources: TypeAlias = Mapping[Product, Profile]


@dataclass(frozen=True)
class Catalogs:
    """The profiles that a build takes optical and radar scenes from."""

    optical: Profile
    radar: Profile

    @property
    def default_radar(self) -> str:
        """Ready-made RTC where the catalog has it."""
        return "grd" if self.radar.grd and not self.radar.rtc else "rtc"

    def sources(self, recipe: Recipe, *, masker_needs_l1c: bool) -> Sources:
        """The profile for each product that `recipe` reads."""
        sources: dict[Product, Profile] = {recipe.product: self.optical, recipe.radar: self.radar}
        if masker_needs_l1c:
            sources["l1c"] = self.optical
        if recipe.product == "l1c" and self.optical.l2a:
            sources["l2a"] = self.optical  # Only L2A has the scene classification.
        if recipe.radar == "grd":
            sources["dem"] = self.radar
        for product, profile in sources.items():
            if not profile.names(product):
                option = "--catalog" if product in ("l2a", "l1c") else "--radar-catalog"
                asker = f"The masker {recipe.masker}" if product != recipe.product == "l2a" else "This build"
                raise InputError(
                    f"{asker if product == 'l1c' else 'This build'} needs {product.upper()}, which the profile "
                    f"{profile.name!r} lacks. Give {option} one that has it: {', '.join(offering(product))}."
                )
        return sources


def offering(product: Product) -> list[str]:
    """The bundled profiles that hold `product`."""
    return [name for name in bundled_names() if load_profile(name).names(product)]


def rules(sources: Sources) -> dict[str, str]:
    """Each collection with the rule that harmonises it: the part of a profile that decides the pixels."""
    stated = {}
    for product, profile in sorted(sources.items()):
        for name in profile.names(product):
            collection = profile.collection(name)
            rule = f"offset {collection.offset}" if collection.offset else collection.units
            stated[name] = f"{product}, {rule}" if rule else product
    return stated


def require_access(sources: Sources, *, requester_pays: bool) -> None:
    """Refuse a build that lacks credentials, or that would be billed without having asked."""
    from sen12builder.catalog.credentials import s3_keys

    for product, profile in sources.items():
        for name in profile.names(product):
            access = profile.s3_access(name)
            if access.requester_pays and not requester_pays:
                raise InputError(
                    f"{name} of {profile.name} is in a requester-pays bucket: each download is billed to "
                    "your AWS account. Give --requester-pays to accept that, or choose another catalog."
                )
            if access.requester_pays or access.key_variable:
                s3_keys(access, profile.name)


def describe_catalogs() -> str:
    """Each bundled profile's products, with what they need."""
    lines = []
    for profile in map(load_profile, bundled_names()):
        lines.append(f"{profile.name}: {profile.description}")
        for product in PRODUCTS:
            if names := profile.names(product):
                lines.append(f"  {product.upper():<5}{', '.join(names):<36}{_needs(profile, names[0])}")
    return "\n".join([*lines, "", "Try one with: sen12builder catalogs check NAME"])


def _needs(profile: Profile, collection: str) -> str:
    access = profile.s3_access(collection)
    if access.requester_pays:
        return "AWS credentials and --requester-pays; you are billed"
    return f"{access.key_variable} and {access.secret_variable}" if access.key_variable else "no account"
