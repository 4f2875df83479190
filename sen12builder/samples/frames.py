"""The frame index as arrays, and what it says of any window."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sen12builder.bands import HIDING_CLASSES, Array
from sen12builder.errors import InputError
from sen12builder.samples.dates import DateFilter
from sen12builder.samples.selection import Selection
from sen12builder.store.cells import cell_areas, cell_px
from sen12builder.store.dataset import Dataset
from sen12builder.store.frames import NO_PARTNER
from sen12builder.store.ground import COLOUR_COLUMNS
from sen12builder.support.days import undated_time
from sen12builder.support.wording import call

# Arrow's allocator would otherwise hold on to what it has decoded.
RELEASE_EVERY_SITES = 5000
_OPTICAL_COLUMNS = ("frame", "time", "shift", "cells_no_data", "cells_unclean", "cells_snow")
_RADAR_COLUMNS = ("s1_index", "s1_time", "s1_orbit", "s1_percentiles", "s1_shift", "cells_no_radar")
_HIDING_COLUMNS = tuple(f"cells_{kind.name}" for kind in HIDING_CLASSES)
# Whole-number weights keep the sums exact, so that a window gets the same answer alone as among many.
_WEIGHT_STEPS = 4096


@dataclass(frozen=True)
class Frames:
    """The frames of some sites of one `size`, in order of site and time. `site` is a row of the site index.

    `hidden`, `unclean`, `no_data`, `no_radar` and `snow` are (frame, cell) counts of pixels. Times are in seconds.
    `colours` is (2, frame, cell): the red and near infrared of the clear ground, if they were asked for.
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
    snow: Array
    colours: Array | None
    wanted: Array
    published_cover: Array | None = None

    def of_site(self, position: int) -> slice:
        """The frames of the site that the frame at `position` belongs to."""
        first = position - int(self.frame[position])
        stop = int(self.site.searchsorted(self.site[position], "right"))
        return slice(first, stop)


def by_site(blocks: Iterable[Frames]) -> Iterator[tuple[Frames, slice]]:
    """Each site's block, and the positions of its frames there."""
    for frames in blocks:
        yield from ((frames, frames.of_site(first)) for first in np.flatnonzero(frames.frame == 0).tolist())


def load_frames(
    dataset: Dataset, chosen: Array, selection: Selection, *, needs_angles: bool = False
) -> Iterator[Frames]:
    """The frames of the `chosen` rows of the site index, a few hundred sites at a time.

    Only what the selection needs is read. Without a limit on cloud, nothing counts as `hidden`.
    """
    index = dataset.index
    _require_ground_columns(dataset, chosen, selection)
    dates_filter = DateFilter(dataset, selection)
    columns = [*_OPTICAL_COLUMNS, *_RADAR_COLUMNS]
    if selection.cloud_range != (0, 1):
        columns += _HIDING_COLUMNS
    if selection.max_change is not None:
        columns += COLOUR_COLUMNS
    if dataset.recipe.benchmark:
        columns.append("published_cover")
    if needs_angles:
        columns.append("has_angles")
    if selection.platforms:
        columns += ["platform", "s1_platform"]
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
            yield _frames(size, site_of_frame, table if kept_frames.all() else table.filter(kept_frames), dates_filter)


def _require_ground_columns(dataset: Dataset, chosen: Array, selection: Selection) -> None:
    """Format 1 stored none. Its dates then pair whatever their snow, but a limit that was asked for must hold."""
    asked = [name for name in ("max_snow", "max_change", "platforms") if getattr(selection, name) is not None]
    if asked and dataset.index.sites["snow"].filter(chosen).null_count:
        raise InputError(
            f"`{asked[0]}` needs what older releases did not store. Add it with: {call('remask', dataset.location)}"
        )


def _frames(size: int, site: Array, table: pa.Table, dates_filter: DateFilter) -> Frames:
    def scalars(name: str) -> Array:
        return np.array(table[name].to_numpy())

    def lists(name: str) -> Array:
        column = table[name]
        if column.null_count == len(table):
            return np.broadcast_to(np.uint16(0), (len(table), len(cell_areas(size))))
        if column.null_count:
            column = column.fill_null([0] * len(cell_areas(size)))
        values = pc.list_flatten(column).to_numpy().reshape(len(table), -1)
        # Most sites lack no pixel at all.
        return np.array(values) if values.any() else _weightless_zeros(values)

    def seconds(name: str, positions: Array) -> Array:
        """A frame without a date has a time that stands in, and a partner that is not there has 0."""
        milliseconds = table[name].cast(pa.int64()).fill_null(0).to_numpy()
        is_undated = (milliseconds == 0) & (positions != NO_PARTNER)
        return np.asarray(np.where(is_undated, undated_time(positions), milliseconds // 1000))

    unclean = lists("cells_unclean")
    hidden = _weightless_zeros(unclean)
    for name in _HIDING_COLUMNS:
        if name in table.column_names:
            hidden = hidden + lists(name)
    time = seconds("time", scalars("frame"))
    has_colours = COLOUR_COLUMNS[0] in table.column_names
    return Frames(
        size=size,
        site=site,
        frame=scalars("frame"),
        time=time,
        s1_index=np.where(dates_filter.radar_wanted(table), scalars("s1_index"), NO_PARTNER),
        s1_time=seconds("s1_time", scalars("s1_index")),
        orbit=scalars("s1_orbit"),
        percentiles=lists("s1_percentiles"),
        shift=np.fmax(scalars("shift"), scalars("s1_shift")),
        hidden=hidden,
        unclean=unclean,
        no_data=lists("cells_no_data"),
        no_radar=lists("cells_no_radar"),
        snow=lists("cells_snow"),
        colours=np.stack([lists(name) for name in COLOUR_COLUMNS]) if has_colours else None,
        wanted=dates_filter.wanted(site, time, table),
        published_cover=scalars("published_cover") if "published_cover" in table.column_names else None,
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
        self._areas = cell_areas(size)

    def share(self, counts: Array) -> Array:
        """(frame, window) shares: exact for windows of whole cells, and otherwise by the area of overlap."""
        shares = counts @ self._weights / (_WEIGHT_STEPS * self._pixels)
        return np.asarray(shares.clip(0, 1))

    def mean(self, values: Array, known: Array) -> Array:
        """(row, window) means of (row, cell) values over the cells where they are `known`, and 0 without any."""
        areas = known * self._areas
        return np.asarray((values * areas) @ self._weights / (areas @ self._weights).clip(1))

    def at_most(self, counts: Array) -> Array:
        """(frame, window) shares that the true ones cannot exceed."""
        return np.asarray(counts @ self._touched / self._pixels)


def lattice(size: int, patch: int, stride: int) -> Array:
    """The corners of the windows that fit in a site, row by row."""
    starts = np.arange(0, size - patch + 1, stride)
    return np.stack(np.meshgrid(starts, starts, indexing="ij"), -1).reshape(-1, 2)
