"""Exports one site, on a worker."""

import asyncio
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sen12builder.bands import L1C_BANDS
from sen12builder.errors import DamagedError
from sen12builder.export import stac
from sen12builder.export.cog import mask_cog, optical_cog, radar_cog
from sen12builder.samples.names import sample_name, stamp
from sen12builder.samples.sampler import Pick
from sen12builder.sites.site import Site, is_safe_id
from sen12builder.storage.location import Location, in_threads
from sen12builder.store.record import Record, read_record
from sen12builder.support import runtime

RECEIPTS = ".done"
PLACE = ("epsg", "x", "y", "size")
TRIPLET_FOLDERS = ("s1", "s2_cloudfree", "s2_cloudy")
File = tuple[str, Callable[[], bytes]]


@dataclass(frozen=True)
class Export:
    """What all the sites of an export share. `period` is in seconds, without its end."""

    dataset: Location
    out: Location
    bands: Sequence[str]
    period: tuple[float, float] = (0, np.inf)
    patch: int | None = None

    def exported(self) -> dict[str, "Receipt"]:
        """The receipt of each site whose export has begun."""
        sites = [name for name in self.out.names(RECEIPTS) if is_safe_id(name)]
        texts = in_threads(self.out, lambda site: self.out.read(f"{RECEIPTS}/{site}").decode(), sites)
        return {site: Receipt(*text.partition("\n")[::2]) for site, text in zip(sites, texts, strict=True)}


class Receipt(NamedTuple):
    """Where an exported site lies, and which build of it the files show; no `digest` while they are being written."""

    place: str
    digest: str

    @classmethod
    def of(cls, row: Mapping[str, Any], digest: str) -> "Receipt":
        """For the site in a row of the index."""
        return cls(" ".join(str(row[key]) for key in PLACE), digest)


@dataclass(frozen=True)
class SiteTask:
    """A site, with its triplets' frames; or with None, for its whole series."""

    site: str
    picks: Sequence[Pick] | None = None


async def export_site(export: Export, task: SiteTask, _: object = None) -> None:
    """Write a site's files, and last the digest that says which build of it they show."""
    record = await asyncio.to_thread(read_record, export.dataset, task.site)
    if record is None:
        raise DamagedError(f"Site {task.site} is gone. Run: sen12builder verify {export.dataset}")
    files = await asyncio.to_thread(
        lambda: list(_series(export, record) if task.picks is None else _triplets(export, record, task.picks))
    )

    async def sign(digest: str) -> None:
        receipt = "\n".join(Receipt.of(record.site, digest)).encode()
        await asyncio.to_thread(export.out.write, f"{RECEIPTS}/{task.site}", receipt)

    await sign("")
    waiting = iter(files)

    async def write() -> None:
        for key, make in waiting:
            await asyncio.to_thread(export.out.write, key, await runtime.compute(make))

    await runtime.together(write() for _ in range(4 if record.site["size"] <= 1024 else 1))
    await sign(record.digest)


def _series(export: Export, record: Record) -> Iterator[File]:
    site, frames = Site.from_json(record.site), record.frames
    s2, s1, mask = (record.reader(export.dataset, name) for name in ("s2", "s1", "mask"))
    times, radar_times = (record.small_array(export.dataset, axis, np.int64).tolist() for axis in ("time", "s1_time"))
    start, stop = export.period
    dates = [number for number, time in enumerate(times) if start <= time < stop]
    partners = {frames["s1_index"][number] for number in dates}
    makers: dict[str, Callable[[int], bytes]] = {
        "s2": lambda number: optical_cog(s2.frame(number), export.bands, site.grid),
        "mask": lambda number: mask_cog(mask.frame(number), site.grid),
        "s1": lambda number: radar_cog(s1.frame(number), site.grid),
    }
    steps = [(n, times[n], ("s2", "mask")) for n in dates] + [
        (n, time, ("s1",)) for n, time in enumerate(radar_times) if start <= time < stop or n in partners
    ]
    items = []
    for number, time, layers in steps:
        files = {layer: f"{site.id}_{stamp(time)}_{layer}.tif" for layer in layers}
        yield from ((f"{site.id}/{file}", functools.partial(makers[layer], number)) for layer, file in files.items())
        properties: dict[str, object] = {}
        if "s2" in layers:
            partner, cloud = (
                frames["s1_index"][number],
                sum(frames["cells_thick"][number] + frames["cells_thin"][number]),
            )
            properties = {"eo:cloud_cover": round(100 * cloud / site.grid.width**2, 2)}
            properties |= {"radar_partner": f"{site.id}_{stamp(radar_times[partner])}_s1"} if partner >= 0 else {}
        items.append(files[layers[0]].removesuffix(".tif"))
        yield (
            f"{site.id}/{items[-1]}.json",
            functools.partial(stac.item, items[-1], record.site, time, files, export.bands, **properties),
        )
    yield f"{site.id}/catalog.json", functools.partial(stac.site_catalog, site.id, items)


def _triplets(export: Export, record: Record, picks: Sequence[Pick]) -> Iterator[File]:
    site, patch = Site.from_json(record.site), export.patch
    readers = {name: record.reader(export.dataset, name) for name in ("s2", "s1", "mask")}
    assert patch is not None

    def make(name: str, frame: int, row: int, column: int) -> bytes:
        pixels, grid = (
            readers[name].window(frame, row, column, patch, patch),
            site.grid.window(row, column, patch, patch),
        )
        if name != "s2":
            return radar_cog(pixels, grid, as_float=True) if name == "s1" else mask_cog(pixels, grid)
        # These models take 13 bands, and L2A has no B10.
        return optical_cog(
            pixels if "B10" in export.bands else np.insert(pixels, L1C_BANDS.index("B10"), 0, 0), L1C_BANDS, grid
        )

    for pick in picks:
        (cloudy,), clear = pick.inputs, pick.target
        assert clear is not None
        layers = ("s1", cloudy.s1_index), ("s2", clear.frame), ("s2", cloudy.frame), ("mask", cloudy.frame)
        for folder, layer in zip((*TRIPLET_FOLDERS, "mask"), layers, strict=True):
            yield (f"{folder}/{triplet_name(site.id, pick)}", functools.partial(make, *layer, clear.row, clear.column))


def triplet_name(site: str, pick: Pick) -> str:
    """The file that a triplet has in each folder."""
    assert pick.target is not None
    return f"{sample_name(site, (pick.target.row, pick.target.column), pick.target.time)}.tif"
