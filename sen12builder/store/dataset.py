"""A built dataset, opened for reading."""

import functools
import json
import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from sen12builder.bands import Array
from sen12builder.errors import DatasetWarning, InputError, StorageError
from sen12builder.recipe import Recipe
from sen12builder.sites.site import ids_by_name, resolve_id, resolve_ids
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import explained
from sen12builder.store.added import AddedLayer, has_layer
from sen12builder.store.changes import finish_all, require_same_frames
from sen12builder.store.index import Index
from sen12builder.store.manifest import read_manifest, require_settled_masks
from sen12builder.store.reader import SiteReader
from sen12builder.store.tables import FRAMES, SITE_COLUMNS, STRATA, site_of
from sen12builder.support.wording import call, counted

if TYPE_CHECKING:
    import xarray


class Dataset:
    """The sites that were whole when it was opened. Make one with `sen12builder.open`."""

    def __init__(self, address: str | os.PathLike[str], *, warn: bool = True) -> None:
        self.location = locate(address)
        self.manifest = read_manifest(self.location)
        require_settled_masks(self.manifest, self.location)
        # A reader who may not write can still use the other sites.
        with suppress(OSError, StorageError):
            finish_all(self.location)
        with explained(self.location):
            self.index = Index(self.location)
        if warn:
            self._warn_of_sites_left_out()
        mask_versions = self.index.sites["mask_version"].unique().to_pylist()
        if any(version != self.manifest.mask_version for version in mask_versions):
            raise InputError(
                f"{self.location} has sites with masks of another version. "
                f"Bring them in line with: {call('remask', self.location)}"
            )

    def __len__(self) -> int:
        return len(self.index.sites)

    def __fspath__(self) -> str:
        return str(self.location)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens it anew."""
        return Dataset, (os.fspath(self),)

    def __repr__(self) -> str:
        return f"<sen12builder dataset at {self.location}: {counted(len(self), 'site')}>"

    @property
    def name(self) -> str:
        """That of its folder."""
        return PurePath(str(self.location)).name

    @property
    def recipe(self) -> Recipe:
        """The settings that it was built with."""
        return self.manifest.recipe

    @property
    def layers(self) -> dict[str, AddedLayer]:
        """The layers that were added beside the series, by name. Each has its `classes` and its `no_data`."""
        return {added.name: added for added in self.manifest.layers}

    def lacking(self, added: AddedLayer, *, whole: bool = False) -> Array:
        """Which rows of the site index do not have a layer, or not all of it."""
        return np.array(
            [not has_layer(tags, added, whole=whole) for tags in self.index.sites["layers"].to_pylist()], bool
        )

    @functools.cached_property
    def site_ids(self) -> list[str]:
        """The ids of its sites, sorted."""
        return list(self.index.sites["site"].to_pylist())

    @functools.cached_property
    def sites(self) -> Any:
        """A GeoDataFrame with one row a site, and a column for each property of the regions."""
        import geopandas
        import pandas

        table = self.index.sites.drop_columns(["shards", "chunk_px", "digest", "layers"]).to_pandas()
        properties = pandas.DataFrame([json.loads(text) for text in table.pop("properties")])
        properties = properties.drop(columns=list(STRATA), errors="ignore")
        properties = properties.rename(columns={name: f"{name}_of_region" for name in table})
        table = table.join(properties).set_index("site")
        return geopandas.GeoDataFrame(table, geometry=geopandas.GeoSeries.from_wkb(table["geometry"]), crs=4326)

    @functools.cached_property
    def frames(self) -> Any:
        """A DataFrame with one row for each optical date of each site."""
        return pa.concat_tables([FRAMES.empty_table(), *(frames for _, frames in self.index.frames())]).to_pandas()

    def site(self, site: str) -> "xarray.Dataset":
        """A site by its id, or by a feature's name if only one site has it. Pixels are read when they are used."""
        import rioxarray  # noqa: F401
        import xarray

        from sen12builder.store.guard import GuardedStore

        site_id = self.resolve(site)
        with explained(self.location):
            # This finishes a change that is under way, in which the files would not fit together.
            record = SiteReader.open(self.location, site_id).record
            require_same_frames(self.location, site_id, record, self._frame_counts[site_id])
            store = GuardedStore(self.location, record)
        opened: xarray.Dataset = xarray.open_zarr(store, chunks=None, zarr_format=3)
        return opened

    def resolve_all(self, sites: str | Iterable[str]) -> list[str]:
        """The ids of all the sites with one id or name, or with any of several."""
        given = [sites] if isinstance(sites, str) else sites
        return list(dict.fromkeys(site for name in given for site in resolve_ids(name, self._ids_by_name)))

    def resolve(self, site: str) -> str:
        """The id of the one site with this id or name."""
        return site if site in self._frame_counts else resolve_id(site, self._ids_by_name)

    def knows(self, site: str) -> bool:
        """Whether any site has this id or name."""
        return site in self._ids_by_name

    @functools.cached_property
    def _ids_by_name(self) -> dict[str, list[str]]:
        return ids_by_name(map(site_of, self.index.sites.select(SITE_COLUMNS).to_pylist()))

    @functools.cached_property
    def _frame_counts(self) -> dict[str, tuple[int, int]]:
        rows = self.index.sites.select(["site", "dates", "radar_dates"]).to_pylist()
        return {row["site"]: (row["dates"], row["radar_dates"]) for row in rows}

    def _warn_of_sites_left_out(self) -> None:
        index = self.index
        absent = [site.id for site in index.absent]
        for sites, why in (
            (absent, "Each is missing from this copy. Copy or build it again, or run sen12builder remove."),
            (index.damaged, "Each is damaged, and the next build restores it."),
            (index.unreadable, "Each is damaged, or no site at all; sen12builder verify says which."),
        ):
            if sites:
                lacking = f"{self.location} is opened without {counted(len(sites), 'site')}, such as {min(sites)}."
                warnings.warn(f"{lacking} {why}", DatasetWarning, stacklevel=4)
