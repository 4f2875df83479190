"""Places sites on features: one on each point, and a lattice over each shape."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import PIXEL_METRES, Array
from sen12builder.errors import InputError
from sen12builder.grid import Grid
from sen12builder.sites.cover import area_km2, cover
from sen12builder.sites.mgrs import tile_at, to_utm
from sen12builder.sites.regions import Feature
from sen12builder.sites.site import NO_SPLIT, OTHER_FEATURES, Site, square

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
    sharing: dict[tuple[str, Grid], list[Feature]] = defaultdict(list)
    for feature in features:
        grids = [feature.grid] if feature.grid else [next(centred) for _ in feature.points]
        ids_and_grids = [(feature.name or _id_from_corner(grid), grid) for grid in grids]
        if feature.shape is not None:
            for tile, row, column in cover(feature.shape, size):
                ids_and_grids.append((tile.cell_id(row, column), tile.cell(row, column, size)))
        for id_and_grid in ids_and_grids:
            sharing[id_and_grid].append(feature)
    return [_with_features(Site(site_id, grid), own) for (site_id, grid), own in sharing.items()]


def _with_features(site: Site, features: Sequence[Feature]) -> Site:
    """A site takes the name, split and properties of the feature with precedence, and lists all others."""
    if len(features) > 1:
        # By all that they say, so that the file's order does not matter, and a repeated row counts once.
        distinct = {(*_precedence(one), json.dumps(one.properties, sort_keys=True)): one for one in features}
        features = [distinct[key] for key in sorted(distinct)]
    owner, *others = features
    properties = {**site.properties, **owner.properties} if site.properties else owner.properties
    if others:
        properties = properties | {OTHER_FEATURES: [{"name": other.name} | other.properties for other in others]}
    return Site(site.id, site.grid, owner.name, owner.split, properties)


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


def _precedence(owner: Feature) -> tuple[int, str]:
    """Of several that share ground, the lowest owns it."""
    return _SPLIT_PRECEDENCE.index(owner.split), owner.name


def _outlines(sites: Sequence[Site]) -> Array:
    return np.array([shapely.Polygon(site.grid.outline(points_per_side=1)) for site in sites], object)


def _cells_on(shapes: Any, sites: Sequence[Site]) -> list[Site]:
    """The sites of the lattice that meet a tree of shapes."""
    cells = [site for site in sites if site.id == _cell_id(site.grid)]
    meeting, _ = shapes.query(_outlines(cells), "intersects")
    return [_without_other_features(cells[number]) for number in np.unique(meeting)]


def _without_other_features(site: Site) -> Site:
    return replace(site, properties={key: value for key, value in site.properties.items() if key != OTHER_FEATURES})


def _drawn(features: Sequence[Feature], size: int, count: int, seed: int, before: Sequence[Site]) -> list[Site]:
    """Sites at random on the shapes' land, each with the shapes that it meets or is nearest to."""
    from sen12builder.sites.sampling import sample_sites

    shapes = [feature.shape for feature in sorted(features, key=_precedence)]
    sites = sample_sites(count, seed=seed, size=size, balanced=False, min_distance_km=0, within=shapes)
    tree = shapely.STRtree([feature.shape for feature in features])
    sites = list({site.grid: site for site in (*sites, *_cells_on(tree, before))}.values())
    meeting = defaultdict(list)
    for site_number, feature_number in tree.query_nearest(_outlines(sites)).T:
        meeting[site_number].append(features[feature_number])
    return [_with_features(site, meeting[number]) for number, site in enumerate(sites)]
