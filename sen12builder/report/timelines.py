"""The page for one site: every date, with its radar and its mask."""

import functools
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sen12builder.imaging.colours import MASK_LEGEND
from sen12builder.report.images import MASK_SHEET, SHEET_COLUMNS, layer_images, site_sheets
from sen12builder.report.review import Review, SiteRow
from sen12builder.report.templates import render
from sen12builder.storage.location import Location
from sen12builder.store.frames import NO_PARTNER
from sen12builder.store.reader import SiteReader
from sen12builder.support.progress import Progress
from sen12builder.support.runtime import cores


def update_timelines(review: Review, target: Location, wanted: Container[str], progress: Progress) -> set[str]:
    """Draw the `wanted` sites that have no current timeline, and return all the sites that now have one."""
    present = set(target.names("sites"))
    # The mask's sheet is written last, so it stands for a whole timeline.
    current = {row.site for row in review.sites if _sheet_name(row, MASK_SHEET) in present}
    to_draw = [row for row in review.sites if row.site in wanted and row.site not in current]
    redrawn = {row.site for row in to_draw}
    for name in present:
        site, _, _ = name.partition(".")
        if site in redrawn:
            target.remove(f"sites/{name}")
    write = functools.partial(_write_timeline, review, target)
    with ThreadPoolExecutor(cores()) as pool, progress.counting("Drawing", len(to_draw)):
        for _ in pool.map(write, to_draw):
            progress.advance("drawn", rarely=True)
    return current | redrawn


def _sheet_name(row: SiteRow, ending: str) -> str:
    """The digest says which build of the site a sheet shows."""
    return f"{row.site}.{row.digest}.{ending}"


def _write_timeline(review: Review, target: Location, row: SiteRow) -> None:
    dataset = review.dataset
    stored = SiteReader.open(dataset.location, row.site)
    dates = [
        _caption(review, row, number, has_radar=partner != NO_PARTNER) for number, partner in enumerate(stored.partners)
    ]
    layers = layer_images(stored)
    for name, (data, _) in layers.items():
        target.write(f"sites/{_sheet_name(row, f'layer-{name}.png')}", data)
    page = render(
        "site.html",
        site=row,
        dates=dates,
        left_out=stored.record.left_out,
        columns=SHEET_COLUMNS,
        legend=MASK_LEGEND,
        layers={name: picture for name, (_, picture) in layers.items()},
    )
    target.write(f"sites/{row.site}.html", page)
    for ending, data in site_sheets(stored, dataset.recipe.bands).items():
        target.write(f"sites/{_sheet_name(row, ending)}", data)


def _caption(review: Review, row: SiteRow, number: int, *, has_radar: bool) -> dict[str, Any]:
    """What the page says of the site's date with this `number`."""
    frame = row.first_frame + number
    time = review.frames["time"][frame]
    gap_days = None
    if has_radar:
        gap_days = (review.frames["s1_time"][frame] - time) / np.timedelta64(1, "D")
    return {
        "number": number,
        "day": str(time.astype("datetime64[D]")),
        "gap": gap_days,
        "hidden": review.hidden[frame],
        "unclean": review.frames["unclean"][frame],
        "target": review.is_target[frame],
        "suspicions": [reason for reason, holds in review.suspicions.items() if holds[frame]],
    }
