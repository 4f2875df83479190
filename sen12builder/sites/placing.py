"""Places sites on features: one on each point, and a lattice over each shape."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import PIXEL_METRES
from sen12builder.errors import InputError
from sen12builder.grid import Grid
from sen12builder.sites.cover import area_km2, cover
from sen12builder.sites.mgrs import tile_at, to_utm
from sen12builder.sites.regions import Feature
from sen12builder.sites.site import NO_SPLIT, Site, centres, square

MAX_SITES = 250_000
# Up to this many, a draw picks among all the sites. Above it, it picks places on land.
MAX_SITES_TO_LIST = 20_000
SNAP_METRES = 20
# For estimates: a degree of a shape's outline adds about as many sites as a row of this length holds.
ROW_KM_PER_OUTLINE_DEGREE = 25
# Ground that is held out goes before training ground, and any stated split before none.
_SPLIT_PRECEDENCE = ("test", "val", NO_SPLIT, "train", "")


def place_sites(
    features: Sequence[Feature], size: int, *, draw: int | None = None, seed: int = 0, drawn_before: Sequence[Site] = ()
) -> list[Site]:
    """The sites of `features`, in their order, or `draw` of them. Ids may still collide.

    Those that were `drawn_before` stay in the draw as long as the features have them, and count towards it.
    """
    shaped = [feature for feature in features if feature.shape is not None]
    covering = sum(_estimated_cells(feature.shape, size) for feature in shaped)
    single = sum(len(feature.points) + bool(feature.grid) for feature in features)
    count = draw or (covering + single)
    if count > MAX_SITES:
        raise InputError(
            f"These regions make about {count:,.0f} sites, and a build takes at most {MAX_SITES:,}. "
            "Give `sites=N` to draw fewer from them."
        )
    if draw and covering > MAX_SITES_TO_LIST and any(feature.shape.area for feature in shaped):
        without_shapes = [replace(feature, shape=None) for feature in features]
        sites = _listed(without_shapes, size) + _drawn(shaped, size, draw, seed, drawn_before)
    else:
        sites = _listed(features, size)
    if not sites:
        raise InputError("These regions hold no ground that Sentinel-2 has tiles for. Check their coordinates.")
    if draw is None or draw >= len(sites):
        return sites
    # Sorted first, so that the file's order does not matter.
    sites.sort(key=lambda site: (site.id, site.grid.epsg, site.grid.bounds))
    shuffled = [sites[number] for number in np.random.default_rng(seed).permutation(len(sites))]
    grids_before = {site.grid for site in drawn_before}
    kept = [site for site in shuffled if site.grid in grids_before]
    others = [site for site in shuffled if site.grid not in grids_before]
    return kept + others[: max(draw - len(kept), 0)]


def _estimated_cells(shape: Any, size: int) -> float:
    side_km = size * PIXEL_METRES / 1000
    inside = area_km2(shape) / side_km**2
    along_outline = shape.length * ROW_KM_PER_OUTLINE_DEGREE / side_km
    return float(inside + along_outline)


def _listed(features: Sequence[Feature], size: int) -> list[Site]:
    """Every site of the features."""
    centred = _centred_grids([point for feature in features for point in feature.points], size)
    sites: dict[tuple[str, Grid], Site] = {}
    for feature in features:
        grids = [feature.grid] if feature.grid else [next(centred) for _ in feature.points]
        ids_and_grids = [(feature.name or _id_from_corner(grid), grid) for grid in grids]
        if feature.shape is not None:
            for tile, row, column in cover(feature.shape, size):
                ids_and_grids.append((tile.cell_id(row, column), tile.cell(row, column, size)))
        for site_id, grid in ids_and_grids:
            site = Site(site_id, grid, feature.name, feature.split, feature.properties)
            # Where shapes share a cell, its owner must not depend on their order.
            rival = sites.setdefault((site_id, grid), site)
            if rival is not site:
                sites[site_id, grid] = min(site, rival, key=_precedence)
    return list(sites.values())


def _centred_grids(points: Sequence[tuple[float, float]], size: int) -> Iterator[Grid]:
    """A grid round each point in degrees, with its corner on the pixels of the 20 m bands."""
    epsg, xy = to_utm(np.array(points).reshape(-1, 2))
    half_side = size * PIXEL_METRES / 2
    top_left = xy + np.array([-half_side, half_side])
    snapped = np.rint(top_left / SNAP_METRES).astype(int) * SNAP_METRES
    for code, (left, top) in zip(epsg.tolist(), snapped.tolist(), strict=True):
        yield square(code, left, top, size)


def _id_from_corner(grid: Grid) -> str:
    tile = tile_at(grid.epsg, grid.left, grid.top)
    return f"{tile.name}-{grid.left:.0f}-{grid.top:.0f}"


def _cell_id(grid: Grid) -> str:
    """The id of the lattice's site at a grid's top left corner."""
    x, y = grid.left + PIXEL_METRES, grid.top - PIXEL_METRES
    tile = tile_at(grid.epsg, x, y)
    return tile.cell_id(*tile.cell_at(x, y, grid.width))


def _precedence(owner: Site | Feature) -> tuple[int, str]:
    """Of several that share ground, the lowest owns it."""
    return _SPLIT_PRECEDENCE.index(owner.split), owner.name


def _cells_on(shapes: Any, sites: Sequence[Site]) -> list[Site]:
    """The sites of the lattice that meet a tree of shapes."""
    cells = [site for site in sites if site.id == _cell_id(site.grid)]
    outlines = [shapely.Polygon(site.grid.outline(points_per_side=1)) for site in cells]
    meeting, _ = shapes.query(np.array(outlines, object), "intersects")
    return [cells[number] for number in np.unique(meeting)]


def _drawn(features: Sequence[Feature], size: int, count: int, seed: int, before: Sequence[Site]) -> list[Site]:
    """Sites at random on the shapes' land, each with the name and split of the nearest shape."""
    from sen12builder.sites.sampling import sample_sites

    features = sorted(features, key=_precedence)
    shapes = [feature.shape for feature in features]
    sites = sample_sites(count, seed=seed, size=size, balanced=False, min_distance_km=0, within=shapes)
    tree = shapely.STRtree(shapes)
    sites = list({site.grid: site for site in (*sites, *_cells_on(tree, before))}.values())
    site_numbers, nearest = tree.query_nearest(shapely.points(centres(sites)))
    # Of several shapes that are equally near, the first has precedence.
    owner_numbers = np.full(len(sites), len(features))
    np.minimum.at(owner_numbers, site_numbers, nearest)
    owners = [features[number] for number in owner_numbers]
    return [
        replace(site, name=owner.name, split=owner.split, properties={**site.properties, **owner.properties})
        for site, owner in zip(sites, owners, strict=True)
    ]
