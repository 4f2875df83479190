"""Each date's angles of sun and view, from the metadata of its Sentinel-2 tile."""

import functools
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Self
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from sen12builder.bands import L1C_BANDS, Array
from sen12builder.catalog.products import require_access
from sen12builder.catalog.profile import Product, Profile
from sen12builder.catalog.provider import Provider
from sen12builder.catalog.scene import Scene
from sen12builder.errors import InputError, SourceLostError
from sen12builder.grid import Grid, transformer
from sen12builder.imaging.nadir import CORRECTED_BANDS, angle_nodes
from sen12builder.imaging.resampling import Bilinear
from sen12builder.net.fetch import UndecodableError
from sen12builder.read.frames import Reader
from sen12builder.sources.layers.source import LayerTask
from sen12builder.sources.stac.neighbours import lonlat_box
from sen12builder.store.added import AddedLayer
from sen12builder.store.frames import Acquisition
from sen12builder.store.variables import VIEW_ANGLES
from sen12builder.store.writer import SiteWriter
from sen12builder.support import runtime
from sen12builder.support.quota import Quota

_PRODUCTS: tuple[Product, ...] = ("l2a", "l1c")


@dataclass(frozen=True)
class TileAngles:
    """(who, 3, y, x) unit vectors towards the sun and to the satellite in each band, on a `grid` of 5 km.

    Vectors, unlike azimuths, can be averaged and interpolated straight under the satellite.
    """

    vectors: Array
    grid: Grid

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """From a tile's `MTD_TL.xml`. Where two detectors overlap, their views are averaged."""
        try:
            root = fromstring(data)
            views = root.findall(".//Viewing_Incidence_Angles_Grids")
            by_band = [
                [one for one in views if L1C_BANDS[int(one.attrib["bandId"])] == band] for band in CORRECTED_BANDS
            ]
            vectors = np.stack([_mean_vectors(grids) for grids in (root.findall(".//Sun_Angles_Grid"), *by_band)])
            epsg = int(root.findtext(".//HORIZONTAL_CS_CODE", "").removeprefix("EPSG:"))
            left, top, step = (float(root.findtext(f".//{name}", "")) for name in ("ULX", "ULY", "COL_STEP"))
        except (IndexError, KeyError, ParseError, ValueError) as error:
            raise UndecodableError(f"it holds no grids of angles ({error})") from None
        return cls(vectors, Grid(epsg, left, top, vectors.shape[-1], vectors.shape[-2], step, step))

    def at_site(self, site: Grid) -> Array:
        """float32 (angle, y, x) degrees at a site's nodes."""
        left, bottom, right, top = site.bounds
        nodes = angle_nodes(site.width)
        x, y = np.meshgrid(np.linspace(left, right, nodes), np.linspace(top, bottom, nodes))
        x, y = transformer(site.epsg, self.grid.epsg).transform(x, y)
        rows = (self.grid.top - y) / self.grid.step_y - 0.5
        columns = (x - self.grid.left) / self.grid.step_x - 0.5
        sample = Bilinear(rows, columns, self.grid.shape)
        east, north, up = np.array([[sample.blend(part) for part in vector] for vector in self.vectors]).swapaxes(0, 1)
        zenith = np.arctan2(np.hypot(east, north), up)
        azimuth = np.arctan2(east, north) % (2 * np.pi)
        return np.asarray(np.degrees(np.stack([zenith, azimuth], 1)), np.float32).reshape(-1, nodes, nodes)


def _mean_vectors(grids: Sequence[Element]) -> Array:
    """(3, y, x). Beyond the swath, the nearest value goes on."""
    from scipy.ndimage import distance_transform_edt

    def radians(name: str) -> Array:
        rows = [[(row.text or "").split() for row in grid.findall(f"{name}//VALUES")] for grid in grids]
        return np.asarray(np.radians(np.array(rows, float)))

    zenith, azimuth = radians("Zenith"), radians("Azimuth")
    vectors = np.stack([np.sin(zenith) * np.sin(azimuth), np.sin(zenith) * np.cos(azimuth), np.cos(zenith)])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        mean = np.nanmean(vectors, 1)
    absent = np.isnan(mean).any(0)
    if absent.ndim != 2 or absent.all():
        raise ValueError("a band has none")
    rows, columns = distance_transform_edt(absent, return_distances=False, return_indices=True)
    return np.asarray(mean[:, rows, columns])


_tiles: runtime.Shared[TileAngles] = runtime.Shared(512)


@dataclass(frozen=True)
class ViewAngles:
    """The angles from a `product` of one catalog. Both levels of a date have the same."""

    product: Product
    profile: Profile
    added = AddedLayer(VIEW_ANGLES, {"collection": "Sentinel-2"}, unit="degree")

    @classmethod
    def of(cls, profiles: Sequence[Profile], *, requester_pays: bool) -> Self:
        """From the first of the `profiles` that has optical scenes."""
        for product in _PRODUCTS:
            for profile in profiles:
                if profile.names(product):
                    require_access({product: profile}, requester_pays=requester_pays)
                    return cls(product, profile)
        raise InputError(f"{profiles[0].name} has no Sentinel-2, and so no view angles. Give another `catalog`.")

    async def fill(self, writer: SiteWriter, task: LayerTask, quota: Quota) -> bool:
        """Only dates without angles are looked for. One whose metadata is gone stays without."""
        assert writer.stored is not None
        grid = writer.site.grid
        known = await runtime.compute(writer.stored.view_angles)
        dates = [date for date in writer.stored.acquisitions("time") if date.time not in known]
        if not dates:
            return True
        provider = Provider(self.profile, quota)
        first, last = (datetime.fromtimestamp(date.time, UTC) for date in (dates[0], dates[-1]))
        found = await provider.find(self.product, lonlat_box(grid), (first, last + timedelta(days=1)))
        reader = Reader({self.product: provider})

        async def angles(date: Acquisition) -> Array | None:
            scenes = [
                scene for scene in found.scenes if int(scene.time.timestamp()) == date.time and scene.granule_href
            ]
            # The tile that gave the date's pixels comes first.
            for scene in sorted(scenes, key=lambda scene: (scene.id not in date.items.split()[:1], scene.id)):
                with suppress(SourceLostError):
                    tile = await _tiles.get((quota.run, scene.id), functools.partial(_fetch, reader, scene))
                    return await runtime.compute(tile.at_site, grid)
            return None

        answers = await runtime.together(map(angles, dates))
        by_time = {date.time: own for date, own in zip(dates, answers, strict=True) if own is not None}
        if not by_time and not known:
            raise SourceLostError(
                "The catalog has the angles of none of its dates. Give the `catalog` that it was built from"
            )
        writer.add_view_angles(self.added, by_time)
        return len(by_time) == len(dates)


async def _fetch(reader: Reader, scene: Scene) -> TileAngles:
    file = reader.file(replace(scene, hrefs={"angles": scene.granule_href}), "angles")
    return await file.fetch(lambda body: runtime.compute(TileAngles.parse, body.data))
