"""Exports one site, on a worker."""

import asyncio

from sen12builder.export.job import ExportJob, ExportTask, File, Receipt
from sen12builder.export.series import series_files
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
    waiting = iter(await asyncio.to_thread(_files, job, task, stored))

    async def write_waiting() -> None:
        for file in waiting:
            data = await runtime.compute(file.make)
            await asyncio.to_thread(job.out.write, file.key, data)

    row = stored.record.site
    writers = FILES_AT_ONCE if stored.site.grid.width <= MAX_PX_AT_ONCE else 1
    await asyncio.to_thread(job.save_receipt, task.id, Receipt.of(row, ""))
    await runtime.together(write_waiting() for _ in range(writers))
    await asyncio.to_thread(job.save_receipt, task.id, Receipt.of(row, stored.record.digest))


def _files(job: ExportJob, task: ExportTask, stored: SiteReader) -> list[File]:
    if task.picks is None:
        return list(series_files(job, stored))
    return list(triplet_files(job, stored, task.picks))
