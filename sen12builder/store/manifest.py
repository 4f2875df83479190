"""`recipe.json`: the format version, the recipe, and what was settled when the dataset began."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Any, Self

from sen12builder.errors import InputError
from sen12builder.recipe import Recipe
from sen12builder.sites.splits import Blocks
from sen12builder.storage.location import Location, contents, explained
from sen12builder.store import format_1
from sen12builder.store.added import AddedLayer
from sen12builder.store.state import NO_DAYS, Days, SiteState
from sen12builder.support.wording import call

FORMAT_VERSION = 2
KEY = "recipe.json"
PACKS = "packs"
"""The folder of archives that stands in place of the sites in a packed dataset."""


@dataclass(frozen=True)
class Manifest:
    """`mask_version` is that of every site. While `switching_masks`, new masks are being moved into place.

    `format_1_searched` are the days that were searched for sites which were stored without a state.
    `format_version` is that of the file as it was read; saving upgrades it.
    """

    recipe: Recipe
    blocks: Blocks
    mask_version: str
    credits: tuple[str, ...] = ()
    switching_masks: bool = False
    format_1_searched: Days = NO_DAYS
    format_version: int = FORMAT_VERSION
    layers: tuple[AddedLayer, ...] = ()

    def save(self, location: Location, *, replace: bool = True) -> bool:
        """Write it. Without `replace`, return False if the dataset has one."""
        values = {
            "format": "sen12builder",
            "format_version": FORMAT_VERSION,
            "recipe": self.recipe.model_dump(mode="json"),
            "blocks": asdict(self.blocks),
            "mask_version": self.mask_version,
            "credits": self.credits,
            "switching_masks": self.switching_masks,
        }
        if self.layers:
            values["layers"] = [added.to_json() for added in self.layers]
        if self.format_1_searched:
            values["format_1_searched"] = self.format_1_searched.to_json()
        return location.write(KEY, json.dumps(values, indent=2).encode() + b"\n", replace=replace)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        """From the values in its file, of any released format."""
        recipe = Recipe.checked(values["recipe"])
        searched = NO_DAYS
        if values["format_version"] == 1:
            searched = format_1.searched_days(recipe)
        elif "format_1_searched" in values:
            searched = Days.from_json(values["format_1_searched"])
        return cls(
            recipe=recipe,
            blocks=Blocks(**values["blocks"]),
            mask_version=values["mask_version"],
            credits=tuple(values["credits"]),
            switching_masks=values["switching_masks"],
            format_1_searched=searched,
            format_version=values["format_version"],
            layers=tuple(map(AddedLayer.from_json, values.get("layers", ()))),
        )

    @property
    def is_simulated(self) -> bool:
        """Whether its catalog says of itself that it is, as the demo's does."""
        return any(credit.startswith("Simulated") for credit in self.credits)

    def covering(self, days: Sequence[date]) -> Self:
        """With its period widened to these days. Its windows stay where they are."""
        recipe = self.recipe
        start = min([recipe.start, *days])
        end = max([recipe.end, *days])
        anchor = recipe.anchor if start == recipe.start else recipe.anchor or recipe.start
        return replace(self, recipe=recipe.model_copy(update={"start": start, "end": end, "anchor": anchor}))

    def with_layer(self, added: AddedLayer) -> Self:
        """In place of any of its name."""
        by_name = {own.name: own for own in (*self.layers, added)}
        return replace(self, layers=tuple(by_name.values()))

    def without_layer(self, name: str) -> Self:
        """For one that no site has."""
        return replace(self, layers=tuple(added for added in self.layers if added.name != name))

    def state_of(self, row: Mapping[str, Any]) -> SiteState:
        """The state of the site in a row of the site index."""
        if row["searched_from"] is not None:
            return SiteState(Days(row["searched_from"], row["searched_to"]), row["frames_lost"])
        return SiteState(self.format_1_searched, row["frames_lost"])


def find_manifest(location: Location) -> Manifest | None:
    """A dataset's manifest, or None where there is nothing yet. Anything else there is refused."""
    with explained(location):
        held = contents(location)
        if not held:
            return None
        if KEY not in held and PACKS in held:
            raise InputError(f"{location} is a packed dataset. First run: {call('unpack', location, out='DATASET')}")
        if KEY not in held:
            raise InputError(
                f"{location} is not a sen12builder dataset: it has no {KEY} but holds {min(held)!r}. "
                "Give a dataset, or a new or empty folder to build into."
            )
        data = location.read(KEY)
    try:
        values = json.loads(data)
        is_newer = values["format"] == "sen12builder" and values["format_version"] > FORMAT_VERSION
        if not is_newer:
            return Manifest.from_json(values)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{location}/{KEY} is damaged or not sen12builder's ({error}). Restore it, or give another path."
        ) from None
    raise InputError(
        f"{location} has format version {values['format_version']}, and this sen12builder reads up to "
        f"{FORMAT_VERSION}. Upgrade sen12builder."
    )


def read_manifest(location: Location) -> Manifest:
    """The manifest of a dataset that must exist."""
    manifest = find_manifest(location)
    if manifest is None:
        raise InputError(f"There is no dataset at {location}. Check the path, or make one with: sen12builder build")
    return manifest


def update_manifest(location: Location, change: Callable[[Manifest], Manifest] = lambda same: same) -> Manifest:
    """Change a dataset's manifest as it is now, and upgrade its format. Do this before any other write."""
    before = read_manifest(location)
    after = replace(change(before), format_version=FORMAT_VERSION)
    if after != before:
        after.save(location)
    return after


def require_settled_masks(manifest: Manifest, location: Location) -> None:
    """Refuse a dataset whose sites are between two mask versions."""
    if manifest.switching_masks:
        raise InputError(f"{location} is changing its masks. Wait, or finish that with: {call('remask', location)}")
