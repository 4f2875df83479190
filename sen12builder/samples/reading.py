"""Reads the windows of picked frames straight from their chunks into a batch's arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sen12builder.bands import POLARISATIONS, RADAR_NO_DATA, Array, Mask
from sen12builder.samples.overlay import with_clouds
from sen12builder.samples.sampler import Step
from sen12builder.samples.scaling import Scaling
from sen12builder.storage.location import Location
from sen12builder.store.cache import ChunkCache
from sen12builder.store.index import INDEXED_SHARDS
from sen12builder.store.record import site_folder
from sen12builder.store.shards import Shard, ShardReader

KEPT_INDEXES = 1024


class WindowReader:
    """Holds no file open, and pickles without its caches. With no `scaling`, it gives stored integers."""

    def __init__(
        self,
        location: Location,
        sites: pa.Table,
        band_count: int,
        bands: Sequence[int],
        patch: int,
        scaling: Scaling | None,
        cache: ChunkCache | None = None,
    ) -> None:
        self._location, self._patch, self._scaling, self._cache = location, patch, scaling, cache
        self._band_count = band_count
        self._bands = None if list(bands) == list(range(band_count)) else list(bands)
        # Arrays, not lists: a forked worker would copy every Python object that it touches.
        self.ids, self._digests = (np.array(sites[name].to_pylist(), "S") for name in ("site", "digest"))
        self._shapes = np.stack([sites[name].to_numpy() for name in ("size", "dates", "radar_dates")], 1)
        self._shards = np.array(sites["shards"].combine_chunks().flatten()).reshape(len(sites), -1, 2)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_reader"}

    def optical(self, step: Step | None, out: Array, mask_out: Array) -> None:
        """Fill (band, y, x) and (y, x). Without a step, they are no data."""
        if step is None:
            mask_out.fill(Mask.NO_DATA)
            self._put_optical(np.zeros(out.shape, np.uint16), out)
        elif step.clouds_from is None:
            self._read(step, "mask", step.frame, mask_out)
            # Gathered before it is scaled, because NumPy is several times slower on the parts of a window.
            stored = np.empty(out.shape, np.uint16) if self._scaling else out
            self._read(step, "s2", step.frame, stored)
            if self._scaling:
                self._scaling.optical_into(stored, out)
        else:
            clear, cloudy = np.empty((2, *out.shape), np.uint16)
            own = np.empty_like(mask_out)
            for frame, pixels, mask in ((step.frame, clear, own), (step.clouds_from, cloudy, mask_out)):
                self._read(step, "s2", frame, pixels)
                self._read(step, "mask", frame, mask)
            mask_out[(mask_out == Mask.NO_DATA) | (own == Mask.NO_DATA)] = Mask.CLEAR
            self._put_optical(with_clouds(clear, cloudy, mask_out), out)
            np.copyto(mask_out, own, where=mask_out == Mask.CLEAR)

    def radar(self, step: Step | None, out: Array) -> None:
        """Fill (2, y, x)."""
        stored = np.empty(out.shape, np.int16) if self._scaling else out
        if step is None or step.s1_index < 0:
            stored.fill(RADAR_NO_DATA)
        else:
            self._read(step, "s1", step.s1_index, stored)
        if self._scaling:
            out[:] = self._scaling.radar(stored, percentiles_db(step))

    def _put_optical(self, stored: Array, out: Array) -> None:
        if self._scaling:
            self._scaling.optical_into(stored, out)
        else:
            out[:] = stored

    def _read(self, step: Step, name: str, time: int, out: Array) -> None:
        reader, bands = self._reader(step.site, name), self._bands if name == "s2" else None
        shard = reader.shard
        on_chunk = not step.row % shard.chunk_px and not step.column % shard.chunk_px and out.shape == shard.chunk_shape
        if on_chunk and bands is None:
            reader.chunk(time, step.row // shard.chunk_px, step.column // shard.chunk_px, out)
            return
        chunk = np.empty(shard.chunk_shape, shard.dtype)
        for down, across, taken, placed in reader.pieces(step.row, step.column, self._patch, self._patch):
            part = reader.chunk(time, down, across, chunk)[taken]
            out[placed] = part if bands is None else part[bands]

    @functools.cached_property
    def _reader(self) -> Callable[[int, str], ShardReader]:
        @functools.lru_cache(KEPT_INDEXES)
        def opened(site: int, name: str) -> ShardReader:
            size, dates, radar_dates = self._shapes[site].tolist()
            shape, dtype = {
                "s2": ((dates, self._band_count), "uint16"),
                "s1": ((radar_dates, len(POLARISATIONS)), "int16"),
                "mask": ((dates,), "uint8"),
            }[name]
            shard = Shard(name, (*shape, size, size), dtype, *self._shards[site, INDEXED_SHARDS.index(name)].tolist())
            cached = functools.partial(self._cache.through, self._digests[site].decode()) if self._cache else None
            return ShardReader(self._location, site_folder(self.ids[site].decode()), shard, cached)

        return opened


def percentiles_db(step: Step | None) -> Array:
    """(2, 2): the 2nd and 98th percentiles of VV and of VH over a step's whole radar frame."""
    return np.array(step.percentiles if step else (0,) * 4, np.float32).reshape(2, 2) / 100
