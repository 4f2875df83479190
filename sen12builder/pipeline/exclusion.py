"""The ground that a dataset keeps away from, such as a benchmark's. The dataset remembers it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import PIXEL_METRES
from sen12builder.errors import InputError
from sen12builder.sites.placing import MAX_SITES, place_sites
from sen12builder.sites.regions import read_regions
from sen12builder.sites.site import Site
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import Location, explained
from sen12builder.store import manifest
from sen12builder.store.dataset import Dataset
from sen12builder.store.keys import EXCLUDED
from sen12builder.support import antimeridian
from sen12builder.support.progress import Progress
from sen12builder.support.settings import expanded


@dataclass(frozen=True)
class ExcludedGround:
    """`shapes` are in degrees. It `has_grown` if the dataset does not know them all yet."""

    shapes: Sequence[Any] = ()
    has_grown: bool = False

    def sites_near(self, sites: Sequence[Site], distance_km: float) -> list[Site]:
        """Those that lie on it, or whose edges come within the distance."""
        if not len(self.shapes):
            return []
        tree = shapely.STRtree(self.shapes)
        margin_px = round(1000 * distance_km / PIXEL_METRES)

        def is_near(site: Site) -> bool:
            parts = antimeridian.cut_shape(shapely.Polygon(site.grid.padded(margin_px).outline()))
            return bool(tree.query(parts, "intersects").size)

        return list(filter(is_near, sites))

    def save(self, location: Location) -> None:
        """So that a later build keeps away too, without being told again."""
        if self.has_grown:
            location.write(EXCLUDED, shapely.to_geojson(shapely.GeometryCollection(list(self.shapes))).encode())


def excluded_ground(location: Location, given: Sequence[str], size: int, progress: Progress) -> ExcludedGround:
    """What the dataset has excluded before, with the `given` datasets and regions files."""
    known = _stored_shapes(location)
    new = [shape for address in given for shape in _shapes_of(address, size, progress)]
    distinct = {shape.wkb: shape for shape in (*known, *new)}
    return ExcludedGround(list(distinct.values()), has_grown=len(distinct) > len(known))


def _stored_shapes(location: Location) -> list[Any]:
    with explained(location):
        try:
            return list(shapely.get_parts(shapely.from_geojson(location.read(EXCLUDED))))
        except FileNotFoundError:
            return []
        except shapely.errors.GEOSException:
            raise InputError(f"{location}/{EXCLUDED} is damaged. Delete it, and give `exclude` again.") from None


def _shapes_of(address: str, size: int, progress: Progress) -> list[Any]:
    """A point stands for the site that would be built round it."""
    is_dataset = "://" in address or (expanded(address) / manifest.KEY).is_file()
    if is_dataset:
        outlines = shapely.from_wkb(np.array(Dataset(str(locate(address))).index.sites["geometry"].to_pylist(), object))
        return list(shapely.get_parts(shapely.union_all(outlines)))
    features = read_regions(address, max_rows=MAX_SITES, note=progress.note)
    shapes = [feature.shape for feature in features if feature.shape is not None and feature.grid is None]
    if squares := [feature for feature in features if feature.points or feature.grid]:
        shapes += [shapely.Polygon(site.grid.outline()) for site in place_sites(squares, size)]
    return [part for shape in shapes for part in antimeridian.cut_shape(shape)]
