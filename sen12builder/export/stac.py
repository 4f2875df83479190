"""The static STAC catalog of exported series."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import shapely

from sen12builder.bands import DB_SCALE, POLARISATIONS, RADAR_NO_DATA, REFLECTANCE_SCALE, Mask
from sen12builder.sites.site import Site
from sen12builder.store.hierarchy import to_json
from sen12builder.support import antimeridian

_VERSION = "1.0.0"
_EXTENSIONS = [
    f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json" for name in ("projection", "eo", "raster")
]
_RASTERS = {
    "s2": {"data_type": "uint16", "nodata": 0, "scale": 1 / REFLECTANCE_SCALE},
    "s1": {"data_type": "int16", "nodata": RADAR_NO_DATA, "scale": 1 / DB_SCALE, "unit": "dB"},
    "mask": {"data_type": "uint8", "nodata": int(Mask.NO_DATA)},
}


def item(
    name: str, row: Mapping[str, Any], seconds: int, files: Mapping[str, str], bands: Sequence[str], **properties: Any
) -> bytes:
    """One date of one sensor, beside its `files`. `row` is its site's."""
    site, outline = Site.from_json(row), shapely.from_wkb(row["geometry"])
    ring = site.grid.outline(points_per_side=1)
    west, east = (antimeridian.wrapped(lon) for lon in (ring[:, 0].min(), ring[:, 0].max()))
    names = {"s2": bands, "s1": POLARISATIONS, "mask": ["mask"]}
    assets = {
        key: {
            "href": f"./{file}",
            "type": "image/tiff; application=geotiff; profile=cloud-optimized",
            "roles": ["data"],
            "raster:bands": [_RASTERS[key]] * len(names[key]),
            "eo:bands": [{"name": band} for band in names[key]],
        }
        for key, file in files.items()
    }
    place = {"proj:epsg": site.grid.epsg, "proj:shape": site.grid.shape, "proj:transform": site.grid.coefficients}
    return to_json({
        "type": "Feature", "stac_version": _VERSION, "stac_extensions": _EXTENSIONS, "id": name,
        "geometry": shapely.geometry.mapping(shapely.orient_polygons(outline)),
        "bbox": [west, outline.bounds[1], east, outline.bounds[3]],
        "properties": {
            "datetime": f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}",
            "site": site.id, "split": site.split, **place, **properties,
        },
        "assets": assets,
        "links": [_link("root", "../catalog.json"), _link("parent", "./catalog.json")],
    })  # fmt: skip


def site_catalog(site: str, items: Iterable[str]) -> bytes:
    """A site's list of items."""
    links = [_link("root", "../catalog.json"), _link("parent", "../catalog.json")]
    return _catalog(site, f"The series of {site}", links + [_link("item", f"./{name}.json") for name in items])


def root_catalog(sites: Iterable[str]) -> bytes:
    """The list of sites."""
    links = [_link("root", "./catalog.json"), *(_link("child", f"./{site}/catalog.json") for site in sites)]
    return _catalog("sen12builder", "Paired Sentinel-1 and Sentinel-2 series", links)


def _catalog(name: str, description: str, links: list[dict[str, str]]) -> bytes:
    return to_json(
        {"type": "Catalog", "stac_version": _VERSION, "id": name, "description": description, "links": links}
    )


def _link(relation: str, href: str) -> dict[str, str]:
    return {"rel": relation, "href": href, "type": "application/json"}
