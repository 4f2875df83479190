"""The layout `series`: a file for each frame and layer, and a STAC item for each frame."""

import functools
from collections.abc import Iterator
from typing import Any

from sen12builder.bands import CLOUD_CLASSES
from sen12builder.export import stac
from sen12builder.export.cog import layer_cog
from sen12builder.export.job import ExportJob, File
from sen12builder.samples.names import stamp
from sen12builder.store.frames import NO_PARTNER
from sen12builder.store.layers import SERVED_LAYERS, Axis, Layer
from sen12builder.store.reader import SiteReader


def series_files(job: ExportJob, stored: SiteReader) -> Iterator[File]:
    """The files of a site's dates in the period, and of its passes that lie there or partner such a date."""
    site = stored.site.id
    start, stop = job.period
    date_times = stored.times("time")
    pass_times = stored.times("s1_time")
    dates = [number for number, time in enumerate(date_times) if start <= time < stop]
    partners = {stored.partners[number] for number in dates}
    passes = [number for number, time in enumerate(pass_times) if start <= time < stop or number in partners]

    items = []
    for number in dates:
        properties: dict[str, Any] = {"eo:cloud_cover": _cloud_percent(stored, number)}
        if stored.partners[number] != NO_PARTNER:
            properties["radar_partner"] = _name(site, pass_times[stored.partners[number]], "s1")
        items.append(_name(site, date_times[number], "s2"))
        yield from _frame_files(job, stored, "time", number, date_times[number], items[-1], properties)
    for number in passes:
        items.append(_name(site, pass_times[number], "s1"))
        yield from _frame_files(job, stored, "s1_time", number, pass_times[number], items[-1], {})
    yield File(f"{site}/{stac.CATALOG}", functools.partial(stac.site_catalog, site, items))


def _frame_files(
    job: ExportJob, stored: SiteReader, axis: Axis, number: int, time: int, item: str, properties: dict[str, Any]
) -> Iterator[File]:
    def image(layer: Layer) -> bytes:
        return layer_cog(layer, stored.layer(layer.name).frame(number), job.bands, stored.site.grid)

    site = stored.site.id
    files = {layer: f"{_name(site, time, layer.name)}.tif" for layer in SERVED_LAYERS if layer.axis == axis}
    for layer, file in files.items():
        yield File(f"{site}/{file}", functools.partial(image, layer))
    yield File(f"{site}/{item}.json", functools.partial(stac.item, item, stored, time, files, job.bands, properties))


def _name(site: str, time: int, layer: str) -> str:
    return f"{site}_{stamp(time)}_{layer}"


def _cloud_percent(stored: SiteReader, date: int) -> float:
    cloudy_pixels = sum(sum(stored.record.frames[f"cells_{kind.name}"][date]) for kind in CLOUD_CLASSES)
    return round(float(100 * cloudy_pixels / stored.site.grid.width**2), 2)
