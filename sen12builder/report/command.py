"""Writes the report: one page for the dataset, and a timeline for each of some sites."""

import os
from collections.abc import Sequence

from sen12builder.errors import InputError
from sen12builder.report.first_page import first_page
from sen12builder.report.images import world_png
from sen12builder.report.review import review_dataset
from sen12builder.report.templates import STYLE, style_sheet
from sen12builder.report.timelines import update_timelines
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import contents, explained
from sen12builder.store.dataset import Dataset
from sen12builder.support.progress import Progress


def report(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    timelines: int = 100,
    sites: Sequence[str] = (),
    quiet: bool = False,
) -> str:
    """Write the report, by default into the dataset, and return the path of its first page.

    A timeline reads a whole site, so only the `timelines` most suspect sites and the named `sites` get
    one. Timelines of earlier runs are kept while their sites are unchanged.
    """
    source = Dataset(dataset)
    target = locate(out or f"{source.location}/report")
    if timelines < 0:
        raise InputError("`timelines` counts sites, so give 0 or more.")
    review = review_dataset(source)
    most_suspect = {row.site for rank, row in enumerate(review.sites) if rank < timelines}
    named = set(source.resolve_all(sites))
    with explained(target):
        present = contents(target)
        if present and STYLE not in present:
            raise InputError(f"{target} holds something else. Give the report a new or empty `out`.")
        target.write(STYLE, style_sheet())
        with_timeline = update_timelines(review, target, most_suspect | named, Progress(quiet=quiet))
        if "world.png" not in present:
            target.write("world.png", world_png())
        target.write("index.html", first_page(review, with_timeline))
    return f"{target}/index.html"
