"""Exports one site, on a worker."""

import asyncio
from collections.abc import Iterator

from sen12builder.errors import ChangedError
from sen12builder.export.job import ExportJob, ExportTask, File, Receipt
from sen12builder.export.series import remove_stale_series, series_files
from sen12builder.export.triplets import triplet_files
from sen12builder.store.reader import SiteReader
from sen12builder.support import runtime
from sen12builder.support.quota import Quota

FILES_AT_ONCE = 4
# Larger files are made one at a time, to bound the memory.
MAX_PX_AT_ONCE = 1024


async def export_site(job: ExportJob, task: ExportTask, _: Quota) -> None:
    """Write a site's files, and last the digest that says which build of it they show."""
    stored = await asyncio.to_thread(SiteReader.open, job.dataset, task.id)
    if task.picks is not None and task.digest != stored.record.digest:
        raise ChangedError(f"Site {task.id} was changed after its triplets were chosen.")
    with stored.telling_changes_from_damage():
        files = await asyncio.to_thread(_files, job, task, stored)
        await asyncio.to_thread(job.save_receipt, task.id, Receipt.of(stored.record.site, ""))
        if task.picks is None:
            await asyncio.to_thread(remove_stale_series, job.out, task.id, {file.key for file in files})
        at_once = FILES_AT_ONCE if stored.site.grid.width <= MAX_PX_AT_ONCE else 1
        waiting = iter(files)
        await runtime.together(_write(job, waiting) for _ in range(at_once))
    await asyncio.to_thread(job.save_receipt, task.id, Receipt.of(stored.record.site, stored.record.digest))


async def _write(job: ExportJob, waiting: Iterator[File]) -> None:
    for file in waiting:
        data = await runtime.compute(file.make)
        await asyncio.to_thread(job.out.write, file.key, data)


def _files(job: ExportJob, task: ExportTask, stored: SiteReader) -> list[File]:
    if task.picks is None:
        return list(series_files(job, stored, task.frames))
    return list(triplet_files(job, stored, task.picks))
