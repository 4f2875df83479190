"""Reads the windows of picked frames straight from their chunks into a batch's arrays."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sen12builder.bands import DB_SCALE, Array, Mask
from sen12builder.errors import ChangedError, DamagedError
from sen12builder.imaging.registration import Shift
from sen12builder.samples.alignment import read_aligned
from sen12builder.samples.extras import SiteExtras
from sen12builder.samples.overlay import with_clouds
from sen12builder.samples.picks import Step
from sen12builder.samples.protocols import PublishedProtocol
from sen12builder.samples.scaling import Scaling
from sen12builder.storage.location import Location
from sen12builder.store.added import AddedLayer
from sen12builder.store.cache import ChunkCache
from sen12builder.store.changes import require_unchanged
from sen12builder.store.keys import site_folder
from sen12builder.store.layers import LAYERS, SERVED_LAYERS, Axis, Layer
from sen12builder.store.reader import SiteReader
from sen12builder.store.shards import Shard, ShardReader

OPTICAL = LAYERS["s2"]
RADAR = LAYERS["s1"]
MASK = LAYERS["mask"]
PUBLISHED_MASK = LAYERS["published_mask"]
KEPT_INDEXES = 1024
KEPT_RECORDS = 256


class WindowReader:
    """Holds no file open, and pickles without its caches. With no `scaling`, it gives stored integers."""

    def __init__(
        self,
        location: Location,
        sites: pa.Table,
        *,
        stored_bands: Sequence[str],
        bands: Sequence[str],
        patch: int,
        scaling: Scaling | None,
        align: bool = False,
        nbar: bool = False,
        protocol: PublishedProtocol | None = None,
        cache: ChunkCache | None = None,
    ) -> None:
        self._location = location
        self._stored_bands = stored_bands
        self._bands = bands
        self._patch = patch
        self._scaling = scaling
        self._align = align
        self._nbar = nbar
        self._mask = PUBLISHED_MASK if protocol else MASK
        self._absent_radar = (
            RADAR.no_data if protocol is None or protocol.absent_radar is None else protocol.absent_radar
        )
        self._cache = cache
        is_as_stored = list(bands) == list(stored_bands)
        self._band_numbers = None if is_as_stored else [stored_bands.index(band) for band in bands]
        # Arrays, not lists: a forked worker would copy every Python object that it touches.
        self._ids = np.array(sites["site"].to_pylist(), "S")
        self._digests = np.array(sites["digest"].to_pylist(), "S")
        self._sizes = np.array(sites["size"])
        self._chunk_px = np.array(sites["chunk_px"])
        self._frame_counts: dict[Axis | None, Array] = {
            "time": np.array(sites["dates"]),
            "s1_time": np.array(sites["radar_dates"]),
        }
        # For each site and served layer, the length and the stamp of its shard.
        self._shards = np.array(sites["shards"].combine_chunks().flatten()).reshape(len(sites), -1, 2)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_shard_reader", "_extras")}

    def unscaled(self) -> "WindowReader":
        """A reader of the same windows that gives the stored integers."""
        reader = copy.copy(self)
        reader._scaling = None
        return reader

    def site_id(self, site: int) -> str:
        """The id in a row of the site index."""
        return str(self._ids[site].decode())

    def window_shape(self, layer: Layer) -> tuple[int, ...]:
        """The shape of what is read of one frame."""
        return layer.frame_shape(self._bands, self._patch)

    def window_dtype(self, layer: Layer) -> str:
        """The type of what is read. Only the two sensors are scaled."""
        return "float32" if self._scaling and layer in (OPTICAL, RADAR) else layer.dtype

    def optical(self, step: Step | None, out: Array, mask_out: Array) -> None:
        """Fill (band, y, x) and (y, x). Without a step, they are no data."""
        stored = self._room_for_stored(OPTICAL, out)
        if step is None:
            mask_out.fill(MASK.no_data)
            stored.fill(OPTICAL.no_data)
        elif step.clouds_from is None:
            self._read(self._mask, step, step.frame, mask_out)
            self._read(OPTICAL, step, step.frame, stored)
        else:
            self._read_overlaid(step, step.clouds_from, stored, mask_out)
        if self._scaling:
            self._scaling.optical_into(stored, out)

    def radar(self, step: Step | None, out: Array) -> None:
        """Fill (2, y, x)."""
        stored = self._room_for_stored(RADAR, out)
        if step is None or not step.has_radar:
            stored.fill(self._absent_radar)
        else:
            self._read(RADAR, step, step.s1_index, stored)
        if self._scaling:
            self._scaling.radar_into(stored, percentiles_db(step), out)

    def static(self, added: AddedLayer, step: Step, out: Array) -> None:
        """Fill (y, x), or (band, y, x)."""
        site = self._extras(step.site).site
        with site.telling_changes_from_damage():
            held = site.added.get(added.name)
            if held is None or held.added.key != added.key:
                raise ChangedError(f"The layer {added.name} was replaced after the dataset was opened. Open it again.")
            site.layer(added.name).window_into(0, step.row, step.column, out)

    def _room_for_stored(self, layer: Layer, out: Array) -> Array:
        """Where the stored integers go: straight into `out`, unless they are to be scaled."""
        # Gathered before it is scaled, because NumPy is several times slower on the parts of a window.
        return np.empty(out.shape, layer.dtype) if self._scaling else out

    def _read_overlaid(self, step: Step, lender: int, out: Array, mask_out: Array) -> None:
        """The step's own frame under the clouds of the frame `lender`."""
        clear = np.empty_like(out)
        own_mask = np.empty_like(mask_out)
        self._read(OPTICAL, step, step.frame, clear)
        self._read(MASK, step, step.frame, own_mask)
        cloudy = np.empty_like(out)
        self._read(OPTICAL, step, lender, cloudy)
        self._read(MASK, step, lender, mask_out)
        nothing_to_lay = (mask_out == MASK.no_data) | (own_mask == MASK.no_data)
        mask_out[nothing_to_lay] = Mask.CLEAR
        out[:] = with_clouds(clear, cloudy, mask_out)
        np.copyto(mask_out, own_mask, where=mask_out == Mask.CLEAR)

    def _read(self, layer: Layer, step: Step, frame: int, out: Array) -> None:
        """An extension or new masks leave the old bytes in place, so only a site that was made anew fails a check."""
        try:
            self._read_window(layer, step, frame, out)
        except DamagedError:
            require_unchanged(self._location, self.site_id(step.site), self._digests[step.site].decode())
            raise

    def _read_window(self, layer: Layer, step: Step, frame: int, out: Array) -> None:
        bands = self._band_numbers if layer is OPTICAL else None
        read = functools.partial(self._shard_reader(step.site, layer.name).window_into, frame, channels=bands)
        if shift := self._shift(layer, step):
            read_aligned(read, layer, int(self._sizes[step.site]), step.row, step.column, shift, out)
        else:
            read(step.row, step.column, out)
        if self._nbar and layer is OPTICAL:
            self._extras(step.site).correct_to_nadir(out, self._bands, step.time, step.row, step.column)

    def _shift(self, layer: Layer, step: Step) -> Shift | None:
        if not self._align or layer.axis is None:
            return None
        return self._extras(step.site).shifts.get((layer.axis, step.time if layer.axis == "time" else step.s1_time))

    @functools.cached_property
    def _extras(self) -> Callable[[int], SiteExtras]:
        @functools.lru_cache(KEPT_RECORDS)
        def of_site(site: int) -> SiteExtras:
            return SiteExtras(SiteReader.open(self._location, self.site_id(site)))

        return of_site

    @functools.cached_property
    def _shard_reader(self) -> Callable[[int, str], ShardReader]:
        return functools.lru_cache(KEPT_INDEXES)(self._open_shard)

    def _open_shard(self, site: int, name: str) -> ShardReader:
        layer = LAYERS[name]
        digest = self._digests[site].decode()
        if not layer.served:
            stored = SiteReader.open(self._location, self.site_id(site))
            if stored.record.digest != digest:
                raise ChangedError(f"Site {stored.site.id} was changed after the dataset was opened. Open it again.")
            return stored.layer(name)
        frame_count = int(self._frame_counts[layer.axis][site])
        frame_shape = layer.frame_shape(self._stored_bands, int(self._sizes[site]))
        length, stamp = self._shards[site, SERVED_LAYERS.index(layer)].tolist()
        shard = Shard(
            name, (frame_count, *frame_shape), layer.dtype, length, stamp, max_chunk_px=int(self._chunk_px[site])
        )
        cached = functools.partial(self._cache.through, digest) if self._cache else None
        return ShardReader(self._location, site_folder(self.site_id(site)), shard, cached)


def percentiles_db(step: Step | None) -> Array:
    """(2, 2): the 2nd and 98th percentiles of VV and of VH over a step's whole radar frame."""
    if step is None:
        return np.zeros((2, 2), np.float32)
    return np.array(step.percentiles, np.float32).reshape(2, 2) / DB_SCALE
