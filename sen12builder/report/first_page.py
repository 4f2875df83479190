"""The page for the whole dataset, and its summary for a notebook."""

import json
from collections.abc import Container
from typing import Any, get_args

import numpy as np

from sen12builder.report.faults import find_faults
from sen12builder.report.figures import charts
from sen12builder.report.review import Review, SiteRow, most_suspect_first
from sen12builder.report.templates import render
from sen12builder.samples.selection import Task
from sen12builder.sites.site import NO_SPLIT, OTHER_FEATURES, SPLIT_NAMES, features_of
from sen12builder.store.dataset import Dataset
from sen12builder.store.summary import summarise
from sen12builder.support.wording import amount

MAX_SUSPECTS_LISTED = 300


def glance(dataset: Dataset) -> str:
    """The top of the first page, as HTML that needs no other file."""
    return render("glance.html", **_at_a_glance(Review(dataset))).decode()


def first_page(review: Review, with_page: Container[str]) -> bytes:
    """The HTML, with a link for each site that is `with_page`."""
    dataset = review.dataset
    values = _at_a_glance(review)
    other_names = _other_names(dataset)
    worst = np.argsort(-review.severity, kind="stable")[:MAX_SUSPECTS_LISTED].tolist()
    return render(
        "index.html",
        **values,
        charts=charts(review, values["summary"]),
        faults=find_faults(dataset, values["summary"]),
        suspects=[_suspect(review, frame, with_page) for frame in worst if review.severity[frame]],
        suspect_count=int(np.count_nonzero(review.severity)),
        sites=[_table_row(row, row.site in with_page, other_names) for row in most_suspect_first(review)],
        samples={task: review.census.samples(task) for task in get_args(Task)},
        credits=dataset.manifest.credits,
    )


def _at_a_glance(review: Review) -> dict[str, Any]:
    dataset = review.dataset
    summary = summarise(dataset)
    columns = [np.ones(len(review.sites), int)]
    columns += [np.array([getattr(row, key) for row in review.sites], int) for key in ("dates", "targets", "samples")]
    totals = [review.census.by_split(column) for column in columns]
    splits = [split for split in SPLIT_NAMES if split != NO_SPLIT or summary["splits"][split]]
    return {
        "name": dataset.name,
        "is_simulated": dataset.manifest.is_simulated,
        "recipe": dataset.recipe,
        "summary": summary,
        "size": amount(summary["bytes"]),
        "splits": {split: [total[split] for total in totals] for split in splits},
        "task": review.census.main_task,
        "patch": review.patch,
    }


def _other_names(dataset: Dataset) -> dict[str, str]:
    """Those of the features that share a site, for the filter."""
    rows = zip(dataset.site_ids, dataset.index.sites["properties"].to_pylist(), strict=True)
    shared = {site: features_of("", json.loads(text)) for site, text in rows if OTHER_FEATURES in text}
    return {site: " ".join(feature["name"] for feature in features) for site, features in shared.items()}


def _suspect(review: Review, frame: int, with_page: Container[str]) -> dict[str, Any]:
    row = review.sites[review.site_of_frame[frame]]
    return {
        "site": row.site,
        "day": review.day(frame) or "undated",
        "link": f"sites/{row.site}.html#{review.anchor(frame)}" if row.site in with_page else "",
        "reasons": review.reasons(frame),
        "exclusion": review.exclusion(frame),
    }


def _table_row(row: SiteRow, has_page: bool, other_names: dict[str, str]) -> list[Any]:
    """In the order that the page's script expects."""
    counts = [row.dates, row.targets, row.samples, row.suspect]
    place = [round(row.lon, 3), round(row.lat, 3)]
    return [row.site, row.name, row.split, *counts, *place, int(has_page), other_names.get(row.site, "")]
