"""The static STAC catalog of exported series. Its links are relative, so that it can be moved."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import pystac
import shapely
from pystac.extensions.eo import Band, EOExtension
from pystac.extensions.projection import ProjectionExtension
from pystac.extensions.raster import DataType, NoDataStrings, RasterBand, RasterExtension

from sen12builder.export.cog import as_exported
from sen12builder.recipe import UNDATED_PERIOD, midnight
from sen12builder.store.hierarchy import to_json
from sen12builder.store.layers import Layer
from sen12builder.store.reader import SiteReader
from sen12builder.support import antimeridian

CATALOG = "catalog.json"


def item(
    name: str,
    stored: SiteReader,
    time: int,
    files: Mapping[Layer, str],
    bands: Sequence[str],
    properties: Mapping[str, Any],
) -> bytes:
    """One frame of a site, beside the `files` of its layers."""
    site = stored.site
    outline = shapely.orient_polygons(shapely.from_wkb(stored.record.site["geometry"]))
    _, south, _, north = outline.bounds
    lon = site.grid.outline(points_per_side=1)[:, 0]
    made = pystac.Item(
        name,
        geometry=shapely.geometry.mapping(outline),
        bbox=[antimeridian.wrapped(lon.min()), south, antimeridian.wrapped(lon.max()), north],
        datetime=datetime.fromtimestamp(time, UTC) if time >= 0 else None,
        start_datetime=None if time >= 0 else midnight(UNDATED_PERIOD[0]),
        end_datetime=None if time >= 0 else midnight(UNDATED_PERIOD[1]),
        properties={"site": site.id, "split": site.split, **properties},
    )
    projection = ProjectionExtension.ext(made, add_if_missing=True)
    projection.epsg = site.grid.epsg
    projection.shape = list(site.grid.shape)
    projection.transform = list(site.grid.coefficients)
    for layer, file in files.items():
        _add_asset(made, as_exported(layer), file, layer.channel_names(bands))
    return _linked(made, [("root", f"../{CATALOG}"), ("parent", f"./{CATALOG}")])


def site_catalog(site: str, items: Iterable[str]) -> bytes:
    """A site's list of items."""
    links = [("root", f"../{CATALOG}"), ("parent", f"../{CATALOG}")]
    links += [("item", f"./{name}.json") for name in items]
    return _linked(pystac.Catalog(site, f"The series of {site}"), links)


def root_catalog(sites: Iterable[str]) -> bytes:
    """The list of sites."""
    links = [("root", f"./{CATALOG}")]
    links += [("child", f"./{site}/{CATALOG}") for site in sites]
    return _linked(pystac.Catalog("sen12builder", "Paired Sentinel-1 and Sentinel-2 series"), links)


def _add_asset(owner: pystac.Item, layer: Layer, file: str, channels: Sequence[str]) -> None:
    asset = pystac.Asset(f"./{file}", media_type=pystac.MediaType.COG, roles=["data"])
    owner.add_asset(layer.name, asset)
    raster = RasterBand.create(
        nodata=NoDataStrings.NAN if math.isnan(layer.no_data) else layer.no_data,
        data_type=DataType(layer.dtype),
        scale=None if layer.scale == 1 else layer.scale,
        unit=layer.unit or None,
    )
    RasterExtension.ext(asset, add_if_missing=True).bands = [raster] * len(channels)
    EOExtension.ext(asset, add_if_missing=True).bands = [Band.create(name) for name in channels]


def _linked(document: pystac.STACObject, links: Iterable[tuple[str, str]]) -> bytes:
    """Each file is written alone, so its links are given and never followed."""
    document.links = [pystac.Link(relation, href, pystac.MediaType.JSON) for relation, href in links]
    return to_json(document.to_dict(include_self_link=False, transform_hrefs=False))
