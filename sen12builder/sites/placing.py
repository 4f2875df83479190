"""Places sites on features: one on each point, and a lattice over each shape."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from sen12builder.bands import PIXEL_METRES
from sen12builder.errors import InputError
from sen12builder.sites.cover import area_km2, cover
from sen12builder.sites.mgrs import tile_at, to_utm
from sen12builder.sites.regions import Feature
from sen12builder.sites.site import NO_SPLIT, Site, centres, square

MAX_SITES = 250_000
# Up to this many, a draw picks among all the sites. Above it, it picks places on land.
MAX_SITES_TO_LIST = 20_000
SNAP_METRES = 20


def place_sites(features: Sequence[Feature], size: int, *, draw: int | None = None, seed: int = 0) -> list[Site]:
    """The sites of `features`, in their order, or `draw` of them. Ids are still only wishes."""
    shapes = [feature for feature in features if feature.shape is not None]
    side_km = size * PIXEL_METRES / 1000
    covering = sum(area_km2(f.shape) / side_km**2 + f.shape.length * 25 / side_km for f in shapes)
    count = draw or covering + sum(len(feature.points) + bool(feature.grid) for feature in features)
    if count > MAX_SITES:
        raise InputError(
            f"These regions make about {count:,.0f} sites, and a build takes at most {MAX_SITES:,}. "
            "Give `sites=N` to draw fewer from them."
        )
    if draw and covering > MAX_SITES_TO_LIST and any(feature.shape.area for feature in shapes):
        sites = _listed([replace(f, shape=None) for f in features], size) + _drawn(shapes, size, draw, seed)
    else:
        sites = _listed(features, size)
    if not sites:
        raise InputError("These regions hold no ground that Sentinel-2 has tiles for. Check their coordinates.")
    if draw is None or draw >= len(sites):
        return sites
    # Sorted first, so that the file's order does not matter.
    sites.sort(key=lambda site: (site.id, site.grid.epsg, site.grid.bounds))
    return [sites[number] for number in np.random.default_rng(seed).permutation(len(sites))[:draw]]


def _listed(features: Sequence[Feature], size: int) -> list[Site]:
    epsg, xy = to_utm(np.array([point for feature in features for point in feature.points]).reshape(-1, 2))
    corners = np.rint((xy + np.array([-1, 1]) * size * PIXEL_METRES / 2) / SNAP_METRES).astype(int) * SNAP_METRES
    centred = (square(code, x, y, size) for code, (x, y) in zip(epsg.tolist(), corners.tolist(), strict=True))
    sites: dict[object, Site] = {}
    for feature in features:
        grids = [feature.grid] if feature.grid else [next(centred) for _ in feature.points]
        wishes = [(feature.name or f"{tile_at(g.epsg, g.left, g.top).name}-{g.left:.0f}-{g.top:.0f}", g) for g in grids]
        if feature.shape is not None:
            cells = cover(feature.shape, size)
            wishes += [(tile.cell_id(row, column), tile.cell(row, column, size)) for tile, row, column in cells]
        for wish in wishes:
            site = Site(*wish, feature.name, feature.split, feature.properties)
            # Where shapes share a cell, its owner must not depend on their order.
            sites[wish] = min(site, sites.get(wish, site), key=_claim)
    return list(sites.values())


def _claim(owner: Site | Feature) -> tuple[int, str]:
    """Ground that is held out goes before training ground, and any stated split before none."""
    return ("test", "val", NO_SPLIT, "train", "").index(owner.split), owner.name


def _drawn(features: Sequence[Feature], size: int, count: int, seed: int) -> list[Site]:
    from sen12builder.sites.sampling import sample_sites

    features = sorted(features, key=_claim)
    shapes = [feature.shape for feature in features]
    sites = sample_sites(count, seed=seed, size=size, balanced=False, min_distance_km=0, within=shapes)
    asking, nearest = shapely.STRtree(shapes).query_nearest(shapely.points(centres(sites)))
    owners = np.full(len(sites), len(features))
    np.minimum.at(owners, asking, nearest)
    return [
        replace(site, name=owner.name, split=owner.split, properties={**site.properties, **owner.properties})
        for site, owner in zip(sites, (features[number] for number in owners), strict=True)
    ]
