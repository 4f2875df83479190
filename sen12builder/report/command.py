"""Writes the report: one page for the dataset, and one for each of some sites."""

import itertools
import os
from collections.abc import Sequence

from sen12builder.errors import InputError
from sen12builder.report.first_page import first_page
from sen12builder.report.images import world_png
from sen12builder.report.review import Review, most_suspect_first
from sen12builder.report.site_pages import update_site_pages
from sen12builder.report.templates import ASSETS, asset
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import contents, explained
from sen12builder.store.dataset import Dataset
from sen12builder.support.progress import Progress

DEFAULT_TIMELINES = 100
# As many as 64 sites of 512 px and 30 dates have, so that large sites do not make a report slow.
DEFAULT_PIXELS = 500_000_000


def report(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    timelines: int | None = None,
    sites: Sequence[str] = (),
    quiet: bool = False,
) -> str:
    """Write the report, by default into the dataset, and return the path of its first page.

    A site's page shows all its pixels, so only the `timelines` most suspect sites and the named `sites` get one.
    By default those are 100, or fewer if they are large. The pages of earlier runs are kept up to date.
    """
    source = Dataset(dataset)
    target = locate(out or f"{source.location}/report")
    if timelines is not None and timelines < 0:
        raise InputError("`timelines` counts sites, so give 0 or more.")
    named = source.resolve_all(sites)
    review = Review(source)
    with explained(target):
        present = contents(target)
        if present and present.isdisjoint(ASSETS):
            raise InputError(f"{target} holds something else. Give the report a new or empty `out`.")
        for name in ASSETS:
            target.write(name, asset(name))
        with_page = update_site_pages(
            review, target, {*_most_suspect(review, timelines), *named}, Progress(quiet=quiet)
        )
        if "world.png" not in present:
            target.write("world.png", world_png())
        target.write("index.html", first_page(review, with_page))
    return f"{target}/index.html"


def _most_suspect(review: Review, count: int | None) -> list[str]:
    rows = most_suspect_first(review)[: DEFAULT_TIMELINES if count is None else count]
    if count is None:
        pixels_before = itertools.accumulate((row.dates * row.size**2 for row in rows), initial=0)
        rows = [row for row, pixels in zip(rows, pixels_before, strict=False) if pixels < DEFAULT_PIXELS]
    return [row.site for row in rows]
