"""What is amiss with a dataset as a whole, each with the command that mends it."""

import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

from sen12builder.sites.splits import leaks
from sen12builder.store.dataset import Dataset
from sen12builder.store.tables import SITE_COLUMNS, site_of

MAX_SITES_IN_A_COMMAND = 200
_AGAIN = "Run this with the options that name its catalog, if it had any."


class Fault(NamedTuple):
    """`sites` has a line on each site that it concerns."""

    title: str
    sites: Mapping[str, str]
    advice: str
    command: str


def find_faults(dataset: Dataset, summary: Mapping[str, Any]) -> list[Fault]:
    """The gravest first."""
    path = str(dataset.location)
    benchmark = dataset.recipe.benchmark
    again = f"sen12builder build --out {shlex.quote(path)}"
    if benchmark:
        again = f"sen12builder import {shlex.quote(benchmark)} COPY --out {shlex.quote(path)}"
    advice = "Download the missing files, and run this on their folder." if benchmark else _AGAIN

    def mended_by_a_run(title: str, key: str) -> Fault:
        return Fault(title, summary[key], advice, again)

    def mended_by_removal(title: str, sites: Mapping[str, str], why: str) -> Fault:
        command = shlex.join(["sen12builder", "remove", path, *list(sites)[:MAX_SITES_IN_A_COMMAND]])
        return Fault(title, sites, why, command)

    faults = [
        mended_by_removal(
            "Splits leak", _leaking(dataset), "A model is tested on ground that it has seen. This deletes these sites."
        ),
        mended_by_a_run("Failed", "failed"),
        mended_by_a_run("Damaged", "damaged"),
        mended_by_a_run("Frames lost", "frames_lost"),
        mended_by_a_run("Not begun", "not_begun"),
        mended_by_a_run("Days not yet searched", "not_searched"),
        mended_by_removal(
            "Little or no radar",
            summary["little_radar"],
            "Dates without radar give no samples. Another year may have more. This deletes these sites.",
        ),
        mended_by_removal("Empty", summary["empty"], "Each build tries them again. This stops that."),
    ]
    return [fault for fault in faults if fault.sites]


def _leaking(dataset: Dataset) -> dict[str, str]:
    """Those to give up. Where splits meet, the training side goes, or else the validation side."""
    sites = [site_of(row) for row in dataset.index.sites.select(SITE_COLUMNS).to_pylist()]
    if len({site.split for site in sites}) < 2:
        return {}
    distance_km = dataset.recipe.split_distance_km
    leaking = leaks(sites, distance_km)
    chosen = [site for site in leaking if site.split == "train"]
    if rest := [site for site in leaking if site.split != "train"]:
        chosen += [site for site in leaks(rest, distance_km) if site.split == "val"]
    return {site.id: f"it is in {site.split}, within about {distance_km:g} km of another split" for site in chosen}
