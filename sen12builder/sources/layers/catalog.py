"""Static layers from a catalog: its tiles, put together on each site's grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sen12builder.bands import Array
from sen12builder.catalog.products import require_access
from sen12builder.catalog.profile import LayerRule, Profile, bundled_names, load_profile
from sen12builder.catalog.provider import Provider
from sen12builder.errors import InputError, Sen12Error
from sen12builder.grid import Grid
from sen12builder.read import tiled
from sen12builder.read.frames import Reader
from sen12builder.read.regrid import Piece
from sen12builder.sources.layers.angles import ViewAngles
from sen12builder.sources.layers.source import LayerSource, LayerTask
from sen12builder.sources.stac.neighbours import lonlat_box
from sen12builder.store.added import AddedLayer, Held, layer_name, stored_name
from sen12builder.store.layers import Category
from sen12builder.store.variables import VIEW_ANGLES
from sen12builder.store.writer import SiteWriter
from sen12builder.support import runtime
from sen12builder.support.quota import Quota
from sen12builder.support.wording import unknown

# A tile that ends just outside a site still bears on its interpolated edge.
MARGIN_PX = 16


def catalog_layer(name: str, profiles: Sequence[Profile], *, requester_pays: bool) -> LayerSource:
    """The layer of this name, from the first of the `profiles` that has it."""
    name = stored_name(name)
    if name == VIEW_ANGLES:
        return ViewAngles.of(profiles, requester_pays=requester_pays)
    for profile in profiles:
        if rule := _rules(profile).get(name):
            serving = profile.serving(rule)
            require_access({"dem": serving}, requester_pays=requester_pays)
            return CatalogLayer(_described(layer_name(name), rule), rule, serving)
    if others := [other for other in bundled_names() if name in _rules(load_profile(other))]:
        raise InputError(f"{profiles[0].name} has no layer {name}. Add it with `catalog={others[0]!r}`.")
    offered = dict.fromkeys([*(own for profile in profiles for own in profile.static_layers), "view-angles"])
    raise InputError(f"{unknown('layer', name, offered)} For a file of your own, run sen12builder add with `source`.")


def is_in_catalog(name: str, profiles: Sequence[Profile]) -> bool:
    """Whether any of them has a static layer of this name."""
    return any(name in _rules(profile) for profile in profiles)


def _rules(profile: Profile) -> dict[str, LayerRule]:
    return {stored_name(name): rule for name, rule in profile.static_layers.items()}


def _described(name: str, rule: LayerRule) -> AddedLayer:
    origin = {"collection": rule.collection, "band": rule.band}
    credit = rule.credit or f"the collection {rule.collection}."
    if rule.kind == "values":
        return AddedLayer(name, origin, unit=rule.unit, credit=credit)
    classes = tuple(Category(kind.value, kind.name, _opaque(kind.colour)) for kind in rule.classes)
    fits_a_byte = bool(classes) and all(0 < kind.value < 256 for kind in classes)
    dtype, no_data = ("uint8", 0) if fits_a_byte else ("int32", -1)
    return AddedLayer(name, origin, dtype, no_data, categorical=True, classes=classes, credit=credit)


def _opaque(colour: str) -> tuple[int, int, int, int]:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return red, green, blue, 255


@dataclass(frozen=True)
class CatalogLayer:
    """A collection that its `profile` is `serving`."""

    added: AddedLayer
    rule: LayerRule
    profile: Profile

    async def fill(self, writer: SiteWriter, task: LayerTask, quota: Quota) -> bool:
        """A tile that cannot be read fails the site. Where there is none, there is sea or no data."""
        grid = writer.site.grid
        provider = Provider(self.profile, quota)
        found = await provider.find("dem", lonlat_box(grid.padded(MARGIN_PX)), None)
        if found.left_out:
            entry, _ = found.left_out[0]
            raise Sen12Error(
                f"The tile {entry.id} cannot be used: {entry.reason.value} {entry.detail}. Check the profile."
            )
        # Of several editions of one tile, the newest counts.
        newest = {
            tile.footprint.normalize().wkb: tile for tile in sorted(found.scenes, key=lambda tile: (tile.time, tile.id))
        }
        tiles = sorted(newest.values(), key=lambda tile: (tile.time, tile.id), reverse=True)
        reader = Reader({"dem": provider})
        pieces = await runtime.together(reader.piece(tile, "height", grid) for tile in tiles)
        image, whole = await runtime.compute(self._mosaic, [piece for piece in pieces if piece], grid)
        await runtime.compute(writer.add_static, Held(self.added, whole), image)
        return whole

    def _mosaic(self, pieces: Sequence[Piece], grid: Grid) -> tuple[Array, bool]:
        if self.added.categorical:
            values = tiled.nearest(pieces, grid)
        else:
            values, weights = tiled.blended(pieces, grid)
            values[weights < 0.5] = np.nan
        absent = np.isnan(values)
        lacks_land = self.rule.covers_all_land and tiled.is_on_land(absent, grid)
        at_sea = self.rule.sea is not None and not lacks_land
        values[absent] = self.rule.sea if at_sea else self.added.layer.no_data
        image = values.astype(self.added.dtype)
        if self.added.categorical and (image != values).any():
            raise Sen12Error(
                f"{self.rule.collection} holds other values than its classes. Correct those in the profile."
            )
        return image, not lacks_land
