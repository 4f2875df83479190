"""A page for each of some sites: every date, with its radar and its masks."""

import functools
import math
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sen12builder.bands import TRUE_COLOUR
from sen12builder.imaging.colours import MASK_LEGEND
from sen12builder.report.images import MAX_TILE_PX, SCL_LEGEND, SMALL, encoded, picture_of, site_pictures, views_of
from sen12builder.report.review import Review, SiteRow
from sen12builder.report.templates import render
from sen12builder.storage.location import Location
from sen12builder.store.reader import SiteReader
from sen12builder.support.progress import Progress
from sen12builder.support.runtime import cores

FOLDER = "sites"
SNOWY_ABOVE = 0.05


def update_site_pages(review: Review, target: Location, wanted: Collection[str], progress: Progress) -> set[str]:
    """Bring the pages of the `wanted` sites up to date, and those of earlier runs. Returns all that have one."""
    present = {name: name.partition(".")[0] for name in target.names(FOLDER) if not name.startswith(".")}
    sites = {*wanted, *present.values()}
    rows = [row for row in review.sites if row.site in sites]
    kept = {name for row in rows for name in (row.site, f"{row.site}.html")}
    for name in present.keys() - kept:
        remove = target.remove if "." in name else target.remove_folder
        remove(f"{FOLDER}/{name}")
    write = functools.partial(_write_page, review, target)
    # Twice the cores, because each file waits for the disk.
    with ThreadPoolExecutor(2 * cores()) as pool, progress.counting("Drawing", len(rows)):
        for _ in pool.map(write, rows):
            progress.advance("drawn", rarely=True)
    return {row.site for row in rows}


def _write_page(review: Review, target: Location, row: SiteRow) -> None:
    """The digest in a folder's name says which build of the site its pictures show."""
    dataset = review.dataset
    stored = SiteReader.open(dataset.location, row.site)
    folder = f"{row.site}/{row.digest}"
    for digest in target.names(f"{FOLDER}/{row.site}"):
        if digest != row.digest and not digest.startswith("."):
            target.remove_folder(f"{FOLDER}/{row.site}/{digest}")
    drawn = set(target.names(f"{FOLDER}/{folder}"))
    for name, draw in site_pictures(stored, dataset.recipe.bands).items():
        if name not in drawn:
            target.write(f"{FOLDER}/{folder}/{name}", encoded(draw(), name))
    page = render(
        "site.html",
        name=dataset.name,
        site=row,
        folder=folder,
        tile_prefix=SMALL if row.size > MAX_TILE_PX else "",
        task=review.census.main_task,
        patch=review.patch,
        is_true_colour=set(TRUE_COLOUR) <= set(dataset.recipe.bands),
        dates=[_date(review, stored, row.first_frame + number, number) for number in range(row.dates)],
        left_out=stored.record.left_out,
        mask_legend=MASK_LEGEND,
        scl_legend=dict(SCL_LEGEND.values()),
        layers={layer.name: picture_of(stored, layer) for layer in stored.static_layers},
    )
    target.write(f"{FOLDER}/{row.site}.html", page)


def _date(review: Review, stored: SiteReader, frame: int, number: int) -> dict[str, Any]:
    """What the page says of the site's date with this `number`."""
    frames = review.frames
    day = review.day(frame)
    views = views_of(stored, number)
    gap_days = (frames["s1_time"][frame] - frames["time"][frame]) / np.timedelta64(1, "D")
    facts = [f"{review.hidden[frame]:.0%} masked"]
    if frames["unclean"][frame] > 2 * review.hidden[frame] + 0.01:
        facts.append(f"{frames['unclean'][frame]:.0%} not surely clear")
    is_snowy = bool(frames["snow"][frame] > SNOWY_ABOVE)
    if is_snowy:
        facts.append(f"{frames['snow'][frame]:.0%} snow")
    if "radar" not in views or not math.isnan(gap_days):
        facts.append(f"radar {gap_days:+.1f} d" if "radar" in views else "no radar")
    return {
        "day": day or f"Frame {number + 1}",
        "month": f"{np.datetime64(day).item():%B %Y}" if day else "Without dates",
        "anchor": review.anchor(frame),
        "views": views,
        "facts": facts,
        "is_snowy": is_snowy,
        "corners": review.corners(frame),
        "reasons": review.reasons(frame),
        "exclusion": review.exclusion(frame),
    }
