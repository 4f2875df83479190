"""Writes the report: one page for the dataset, and a timeline for each of some sites."""

import functools
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import DamagedError, InputError
from sen12builder.imaging.colours import MASK_LEGEND
from sen12builder.report.figures import FRAME_COLUMNS, charts, suspicions, usable_samples
from sen12builder.report.images import SHEET_COLUMNS, site_sheets, world_png
from sen12builder.storage.location import Location, contents, explained, locate
from sen12builder.store.dataset import Dataset
from sen12builder.store.record import read_record
from sen12builder.store.summary import frame_columns, summarise
from sen12builder.support.progress import Progress
from sen12builder.support.runtime import cores
from sen12builder.support.wording import amount

STYLE = "sen12builder.css"
MAX_UNBUILT_LISTED = 500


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
        raise InputError("--timelines counts sites, so give 0 or more.")
    frames = frame_columns(source, FRAME_COLUMNS)
    reasons = suspicions(frames, source.recipe.max_clear_cloud)
    rows = _site_rows(source, frames, reasons)
    named = set(source.resolve_all(sites))
    with explained(target):
        if (present := contents(target)) and STYLE not in present:
            raise InputError(f"{target} holds something else. Give the report a new or empty --out.")
        target.write(STYLE, files(__package__).joinpath("style.css").read_bytes())
        drawn = set(target.names("sites"))
        wanted = [
            row for rank, row in enumerate(rows) if rank < timelines or row["site"] in named or _stamp(row) in drawn
        ]
        draw, progress = (functools.partial(_write_timeline, source, target, frames, reasons), Progress(quiet=quiet))
        todo = [row for row in wanted if _stamp(row) not in drawn]
        redrawn = {row["site"] for row in todo}
        for outdated in (name for name in drawn if name.partition(".")[0] in redrawn):
            target.remove(f"sites/{outdated}")
        with ThreadPoolExecutor(cores()) as pool, progress.counting("Drawing", len(todo)):
            for _ in pool.map(draw, todo):
                progress.advance("drawn", rarely=True)
        if "world.png" not in present:
            target.write("world.png", world_png())
        target.write("index.html", _first_page(source, frames, rows, {row["site"] for row in wanted}))
    return f"{target}/index.html"


def _site_rows(source: Dataset, frames: Mapping[str, Array], reasons: Mapping[str, Array]) -> list[dict[str, Any]]:
    """The most suspect first."""
    sites = source.index.sites
    rows: list[dict[str, Any]] = sites.select(["site", "name", "split", "lon", "lat", "dates", "digest"]).to_pylist()
    owner = np.arange(len(rows)).repeat(sites["dates"].to_numpy())
    flagged = {
        "suspect": np.any(list(reasons.values()), 0),
        "targets": frames["unclean"] < source.recipe.max_clear_cloud,
    }
    columns = {name: np.bincount(owner[flags], minlength=len(rows)).tolist() for name, flags in flagged.items()}
    columns["first"] = owner.searchsorted(np.arange(len(rows))).tolist()
    for number, row in enumerate(rows):
        row |= {name: values[number] for name, values in columns.items()}
    return sorted(rows, key=lambda row: -row["suspect"])


def _stamp(row: Mapping[str, Any]) -> str:
    """The last file of a timeline, whose name says which build of the site it shows."""
    return f"{row['site']}.{row['digest']}.mask.png"


def _first_page(
    source: Dataset, frames: Mapping[str, Array], rows: Sequence[Mapping[str, Any]], drawn: set[str]
) -> bytes:
    summary = summarise(source)
    listed = [
        [
            row["site"],
            row["name"],
            row["split"],
            round(row["lon"], 2),
            round(row["lat"], 2),
            row["dates"],
            row["targets"],
            row["suspect"],
            int(row["site"] in drawn),
        ]
        for row in rows
    ]
    unbuilt = [(site, kind, reason) for kind in ("failed", "empty") for site, reason in summary[kind].items()]
    return _render(
        "index.html",
        summary=summary,
        size=amount(summary["bytes"]),
        charts=charts(source, frames, summary),
        sites=listed,
        samples=usable_samples(source) if rows else {},
        unbuilt=unbuilt[:MAX_UNBUILT_LISTED],
        unbuilt_count=len(unbuilt),
        credits=source.manifest.credits,
    )


def _write_timeline(
    source: Dataset, target: Location, frames: Mapping[str, Array], reasons: Mapping[str, Array], row: Mapping[str, Any]
) -> None:
    record = read_record(source.location, row["site"])
    if record is None:
        raise DamagedError(f"Site {row['site']} is gone. Run: sen12builder verify {source.location}")
    dates = [
        {
            "number": number,
            "day": str(frames["time"][at].astype("datetime64[D]")),
            "gap": (frames["s1_time"][at] - frames["time"][at]) / np.timedelta64(1, "D") if partner >= 0 else None,
            "hidden": sum(frames[name][at] for name in ("thick", "thin", "shadow")),
            "unclean": frames["unclean"][at],
            "target": frames["unclean"][at] < source.recipe.max_clear_cloud,
            "suspicions": [reason for reason, holds in reasons.items() if holds[at]],
        }
        for number, partner in enumerate(record.frames["s1_index"])
        for at in [row["first"] + number]
    ]
    page = _render(
        "site.html", site=row, dates=dates, left_out=record.left_out, columns=SHEET_COLUMNS, legend=MASK_LEGEND
    )
    target.write(f"sites/{row['site']}.html", page)
    for ending, data in site_sheets(source, record).items():
        target.write(f"sites/{row['site']}.{row['digest']}.{ending}", data)


def _render(template: str, **values: Any) -> bytes:
    return _templates().get_template(template).render(style=STYLE, **values).encode(errors="replace")


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("sen12builder", "report")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["number"] = lambda value: f"{value:.1%}" if isinstance(value, float) else f"{value:,}"
    return environment
