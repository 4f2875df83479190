"""The page for the whole dataset: its map, its table of sites, and its charts."""

from collections.abc import Container
from typing import Any

from sen12builder.report.figures import charts, usable_samples
from sen12builder.report.review import Review, SiteRow
from sen12builder.report.templates import render
from sen12builder.store.summary import summarise
from sen12builder.support.wording import amount

MAX_UNBUILT_LISTED = 500


def first_page(review: Review, with_timeline: Container[str]) -> bytes:
    """The HTML, with a link for each site that is `with_timeline`."""
    dataset = review.dataset
    summary = summarise(dataset)
    unbuilt = [
        (site, kind, reason) for kind in ("failed", "damaged", "empty") for site, reason in summary[kind].items()
    ]
    return render(
        "index.html",
        summary=summary,
        size=amount(summary["bytes"]),
        charts=charts(review, summary),
        sites=[_table_row(row, has_timeline=row.site in with_timeline) for row in review.sites],
        samples=usable_samples(dataset) if review.sites else {},
        unbuilt=unbuilt[:MAX_UNBUILT_LISTED],
        unbuilt_count=len(unbuilt),
        credits=dataset.manifest.credits,
    )


def _table_row(row: SiteRow, *, has_timeline: bool) -> list[Any]:
    """In the order that the page's script expects."""
    lon = round(row.lon, 2)
    lat = round(row.lat, 2)
    return [row.site, row.name, row.split, lon, lat, row.dates, row.targets, row.suspect, int(has_timeline)]
