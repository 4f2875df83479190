"""The frame index as arrays, and what it says of any window."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sen12builder.bands import HIDING_CLASSES, Array
from sen12builder.store.cells import cell_px
from sen12builder.store.index import Index

# Arrow's allocator would otherwise hold on to what it has decoded.
RELEASE_EVERY_SITES = 5000
_OPTICAL_COLUMNS = ("frame", "time", "shift", "cells_no_data", "cells_unclean")
_RADAR_COLUMNS = ("s1_index", "s1_time", "s1_orbit", "s1_percentiles", "s1_shift", "cells_no_radar")
_HIDING_COLUMNS = tuple(f"cells_{kind.name}" for kind in HIDING_CLASSES)
# Whole-number weights keep the sums exact, so that a window gets the same answer alone as among many.
_WEIGHT_STEPS = 4096


@dataclass(frozen=True)
class Frames:
    """The frames of some sites of one `size`, in order of site and time. `site` is a row of the site index.

    `hidden`, `unclean`, `no_data` and `no_radar` are (frame, cell) counts of pixels. Times are in seconds.
    """

    size: int
    site: Array
    frame: Array
    time: Array
    s1_index: Array
    s1_time: Array
    orbit: Array
    percentiles: Array
    shift: Array
    hidden: Array
    unclean: Array
    no_data: Array
    no_radar: Array

    def of_site(self, position: int) -> slice:
        """The frames of the site that the frame at `position` belongs to."""
        first = position - int(self.frame[position])
        stop = int(self.site.searchsorted(self.site[position], "right"))
        return slice(first, stop)


def load_frames(index: Index, chosen: Array, *, with_cloud: bool = True) -> Iterator[Frames]:
    """The frames of the `chosen` rows of the site index, a few hundred sites at a time.

    Without `with_cloud`, nothing counts as `hidden`, which saves a third of the memory.
    """
    columns = [*_OPTICAL_COLUMNS, *_RADAR_COLUMNS]
    if with_cloud:
        columns += _HIDING_COLUMNS
    sites_seen = 0
    for sites, table in index.frames(columns):
        rows = np.arange(sites_seen, sites_seen + len(sites), dtype=np.int32)
        sizes = sites["size"].to_numpy()
        dates = sites["dates"].to_numpy()
        sites_seen += len(sites)
        if sites_seen % RELEASE_EVERY_SITES == 0:
            pa.default_memory_pool().release_unused()
        is_chosen = chosen[rows]
        for size in np.unique(sizes[is_chosen]).tolist():
            kept_sites = is_chosen & (sizes == size)
            kept_frames = kept_sites.repeat(dates)
            site_of_frame = rows.repeat(dates)[kept_frames]
            yield _frames(size, site_of_frame, table if kept_frames.all() else table.filter(kept_frames))


def _frames(size: int, site: Array, table: pa.Table) -> Frames:
    def scalars(name: str) -> Array:
        return np.array(table[name].to_numpy())

    def lists(name: str) -> Array:
        values = pc.list_flatten(table[name]).to_numpy().reshape(len(table), -1)
        # Most sites lack no pixel at all.
        return np.array(values) if values.any() else _weightless_zeros(values)

    def seconds(name: str) -> Array:
        milliseconds = table[name].cast(pa.int64()).fill_null(0).to_numpy()
        return np.asarray(milliseconds // 1000)

    unclean = lists("cells_unclean")
    hidden = _weightless_zeros(unclean)
    for name in _HIDING_COLUMNS:
        if name in table.column_names:
            hidden = hidden + lists(name)
    return Frames(
        size=size,
        site=site,
        frame=scalars("frame"),
        time=seconds("time"),
        s1_index=scalars("s1_index"),
        s1_time=seconds("s1_time"),
        orbit=scalars("s1_orbit"),
        percentiles=lists("s1_percentiles"),
        shift=np.fmax(scalars("shift"), scalars("s1_shift")),
        hidden=hidden,
        unclean=unclean,
        no_data=lists("cells_no_data"),
        no_radar=lists("cells_no_radar"),
    )


def _weightless_zeros(like: Array) -> Array:
    """Read-only zeros that take no memory."""
    return np.broadcast_to(like.dtype.type(0), like.shape)


class Windows:
    """Square windows of `patch` pixels at `corners`, which are rows of (row, column)."""

    def __init__(self, size: int, patch: int, corners: Array) -> None:
        cell_starts = np.arange(0, size, cell_px(size))
        cell_stops = np.minimum(cell_starts + cell_px(size), size)
        # Along each axis, how much of each cell lies in each window: (axis, window, cell).
        window_starts = corners.T[..., None]
        inside_px = np.minimum(window_starts + patch, cell_stops) - np.maximum(window_starts, cell_starts)
        down, across = inside_px.clip(0) / (cell_stops - cell_starts)
        overlap = (down[:, :, None] * across[:, None, :]).reshape(len(corners), -1).T
        self._weights = np.rint(overlap * _WEIGHT_STEPS)
        self._touched = (overlap > 0).astype(float)
        self._pixels = patch**2

    def share(self, counts: Array) -> Array:
        """(frame, window) shares: exact for windows of whole cells, and otherwise by the area of overlap."""
        shares = counts @ self._weights / (_WEIGHT_STEPS * self._pixels)
        return np.asarray(shares.clip(0, 1))

    def at_most(self, counts: Array) -> Array:
        """(frame, window) shares that the true ones cannot exceed."""
        return np.asarray(counts @ self._touched / self._pixels)


def lattice(size: int, patch: int, stride: int) -> Array:
    """The corners of the windows that fit in a site, row by row."""
    starts = np.arange(0, size - patch + 1, stride)
    return np.stack(np.meshgrid(starts, starts, indexing="ij"), -1).reshape(-1, 2)
