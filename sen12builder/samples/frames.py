"""The frame index as arrays, and what it says of any window."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sen12builder.bands import Array
from sen12builder.store.cells import cell_px
from sen12builder.store.index import Index

DAY_S = 86_400
# Arrow's allocator would otherwise hold on to what it has decoded.
RELEASE_EVERY_SITES = 5000
_COLUMNS = (
    "frame", "time", "s1_index", "s1_time", "s1_orbit", "s1_percentiles", "shift", "s1_shift",
    "cells_no_data", "cells_unclean", "cells_no_radar",
)  # fmt: skip
_HIDING_COLUMNS = ("cells_thick", "cells_thin", "cells_shadow")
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
        return slice(first, int(self.site.searchsorted(self.site[position], "right")))


def load_frames(index: Index, chosen: Array, *, with_cloud: bool = True) -> Iterator[Frames]:
    """The frames of the `chosen` rows of the site index, a few hundred sites at a time.

    Without `with_cloud`, nothing counts as `hidden`, which saves a third of the memory.
    """
    first = 0
    for sites, table in index.frames(_COLUMNS + _HIDING_COLUMNS * with_cloud):
        rows, sizes, dates = (
            np.arange(first, first + len(sites), dtype=np.int32),
            sites["size"].to_numpy(),
            sites["dates"].to_numpy(),
        )
        first += len(sites)
        if first % RELEASE_EVERY_SITES == 0:
            pa.default_memory_pool().release_unused()
        for size in np.unique(sizes[chosen[rows]]).tolist():
            kept = (chosen[rows] & (sizes == size)).repeat(dates)
            yield _frames(size, rows.repeat(dates)[kept], table if kept.all() else table.filter(kept))


def _frames(size: int, site: Array, table: pa.Table) -> Frames:
    def plain(name: str) -> Array:
        return np.array(table[name].to_numpy())

    def rows(name: str) -> Array:
        values = pc.list_flatten(table[name]).to_numpy().reshape(len(table), -1)
        # Most sites lack no pixel at all.
        return np.array(values) if values.any() else np.broadcast_to(values.dtype.type(0), values.shape)

    def seconds(name: str) -> Array:
        return np.asarray(table[name].cast(pa.int64()).fill_null(0).to_numpy() // 1000)

    unclean = rows("cells_unclean")
    hiding = (rows(name) for name in _HIDING_COLUMNS if name in table.column_names)
    hidden = sum(hiding, np.broadcast_to(np.uint16(0), unclean.shape))
    return Frames(
        size, site, plain("frame"), seconds("time"), plain("s1_index"), seconds("s1_time"), plain("s1_orbit"),
        rows("s1_percentiles"), np.fmax(plain("shift"), plain("s1_shift")),
        hidden, unclean, rows("cells_no_data"), rows("cells_no_radar"),
    )  # fmt: skip


class Windows:
    """Square windows of `patch` pixels at `corners`, which are rows of (row, column)."""

    def __init__(self, size: int, patch: int, corners: Array) -> None:
        starts = np.arange(0, size, cell_px(size))
        stops = np.minimum(starts + cell_px(size), size)
        near = corners.T[..., None]
        down, across = (np.minimum(near + patch, stops) - np.maximum(near, starts)).clip(0) / (stops - starts)
        overlap = (down[:, :, None] * across[:, None, :]).reshape(len(corners), -1).T
        self._weights, self._touched = np.rint(overlap * _WEIGHT_STEPS), (overlap > 0).astype(float)
        self._pixels = patch**2

    def share(self, counts: Array) -> Array:
        """(frame, window) shares: exact for windows of whole cells, and otherwise by the area of overlap."""
        return np.asarray((counts @ self._weights / (_WEIGHT_STEPS * self._pixels)).clip(0, 1))

    def at_most(self, counts: Array) -> Array:
        """(frame, window) shares that the true ones cannot exceed."""
        return np.asarray(counts @ self._touched / self._pixels)


def lattice(size: int, patch: int, stride: int) -> Array:
    """The corners of the windows that fit in a site, row by row."""
    starts = np.arange(0, size - patch + 1, stride)
    return np.stack(np.meshgrid(starts, starts, indexing="ij"), -1).reshape(-1, 2)
