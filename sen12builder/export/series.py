"""The layout `series`: a file for each frame and layer, and a STAC item for each frame."""

import functools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sen12builder.bands import CLOUD_CLASSES, Array
from sen12builder.export import stac
from sen12builder.export.cog import layer_cog
from sen12builder.export.job import ExportJob, File
from sen12builder.samples.frames import Windows, load_frames
from sen12builder.samples.limits import Limits
from sen12builder.samples.names import STAMP_PATTERN, stamp
from sen12builder.samples.selection import Selection
from sen12builder.storage.location import Location, in_threads
from sen12builder.store.dataset import Dataset
from sen12builder.store.frames import NO_PARTNER
from sen12builder.store.layers import SERVED_LAYERS, Axis, Layer
from sen12builder.store.reader import SiteReader


class _Frame(NamedTuple):
    axis: Axis
    number: int
    time: int
    properties: dict[str, Any]

    def item_id(self, site: str) -> str:
        return _name(site, self.time, "s2" if self.axis == "time" else "s1")


def wanted_frames(dataset: Dataset, chosen: Array, selection: Selection) -> dict[str, dict[Axis, list[int]]]:
    """The times of each `chosen` site's dates that pass the limits, and of the passes that partner them."""
    times: dict[str, dict[Axis, list[int]]] = {}
    for frames in load_frames(dataset, chosen, selection):
        whole_site = Windows(frames.size, frames.size, np.zeros((1, 2), int))
        limits = Limits(selection, frames, whole_site, slice(None))
        kept = (limits.wanted & limits.bare_enough)[:, 0]
        for site in np.unique(frames.site).tolist():
            own = kept & (frames.site == site)
            partnered = own & (frames.s1_index != NO_PARTNER)
            times[dataset.site_ids[site]] = {
                "time": frames.time[own].tolist(),
                "s1_time": frames.s1_time[partnered].tolist(),
            }
    return times


def series_files(job: ExportJob, stored: SiteReader, only: Mapping[Axis, Collection[int]] | None) -> Iterator[File]:
    """The files of a site's dates in the period, and of its passes that lie there or partner such a date."""
    site = stored.site.id
    start, stop = job.period
    date_times = stored.times("time")
    pass_times = stored.times("s1_time")
    dates = [number for number, time in enumerate(date_times) if start <= time < stop]
    partners = {stored.partners[number] for number in dates}
    passes = [number for number, time in enumerate(pass_times) if start <= time < stop or number in partners]
    if only is not None:
        dates = [number for number in dates if date_times[number] in only["time"]]
        passes = [number for number in passes if pass_times[number] in only["s1_time"]]

    exported = {number: pass_times[number] for number in passes}
    frames = [_Frame("time", number, date_times[number], _of_date(stored, number, exported)) for number in dates]
    frames += [_Frame("s1_time", number, pass_times[number], {}) for number in passes]
    for frame in frames:
        yield from _frame_files(job, stored, frame)
    items = [frame.item_id(site) for frame in frames]
    if frames and stored.static_layers:
        yield from _static_files(stored, frames[0].time)
        items.append(f"{site}_layers")
    yield File(f"{site}/{stac.CATALOG}", functools.partial(stac.site_catalog, site, items))


def _frame_files(job: ExportJob, stored: SiteReader, frame: _Frame) -> Iterator[File]:
    site = stored.site.id
    files = {layer: f"{_name(site, frame.time, layer.name)}.tif" for layer in SERVED_LAYERS if layer.axis == frame.axis}

    def image(layer: Layer) -> bytes:
        return layer_cog(layer, stored.layer(layer.name).frame(frame.number), job.bands, stored.site.grid)

    def item() -> bytes:
        return stac.item(frame.item_id(site), stored, frame.time, files, job.bands, frame.properties)

    for layer, file in files.items():
        yield File(f"{site}/{file}", functools.partial(image, layer))
    yield File(f"{site}/{frame.item_id(site)}.json", item)


def _static_files(stored: SiteReader, time: int) -> Iterator[File]:
    """One item holds all the layers. STAC wants a `time` for it."""
    site = stored.site.id
    files = {layer: f"{site}_layer_{layer.name}.tif" for layer in stored.static_layers}

    def image(layer: Layer) -> bytes:
        return layer_cog(layer, stored.layer(layer.name).frame(), (), stored.site.grid)

    for layer, file in files.items():
        yield File(f"{site}/{file}", functools.partial(image, layer))
    yield File(
        f"{site}/{site}_layers.json", functools.partial(stac.item, f"{site}_layers", stored, time, files, (), {})
    )


def _of_date(stored: SiteReader, date: int, pass_times: Mapping[int, int]) -> dict[str, Any]:
    """The properties of an optical item."""
    properties: dict[str, Any] = {"eo:cloud_cover": _cloud_percent(stored, date)}
    partner = stored.partners[date]
    if partner in pass_times:
        properties["radar_partner"] = _name(stored.site.id, pass_times[partner], "s1")
    return properties


def _name(site: str, time: int, layer: str) -> str:
    return f"{site}_{stamp(time)}_{layer}"


def _cloud_percent(stored: SiteReader, date: int) -> float:
    cloudy_pixels = sum(sum(stored.record.frames[f"cells_{kind.name}"][date]) for kind in CLOUD_CLASSES)
    return round(float(100 * cloudy_pixels / stored.site.grid.width**2), 2)


def remove_stale_series(out: Location, site: str, wanted: Collection[str] = ()) -> None:
    """Remove the files that an export wrote for a site, but for the `wanted` keys. A user's own files stay."""
    ours = re.compile(
        rf"{re.escape(site)}_({STAMP_PATTERN}_\w+|layer_\w+|layers)\.(tif|json)|{re.escape(stac.CATALOG)}"
    )
    keys = [f"{site}/{name}" for name in out.names(site) if ours.fullmatch(name)]
    in_threads(out, out.remove, [key for key in keys if key not in wanted])
    if not wanted and not out.names(site):
        out.remove_folder(site)
