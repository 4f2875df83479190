"""What a dataset still lacks of what was asked for, and which of its sites have little radar."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.store.dataset import Dataset
from sen12builder.store.holdings import Holdings
from sen12builder.store.state import Days
from sen12builder.support.wording import counted, first_reasons

MIN_PAIRED_SHARE = 0.5
SITES_LISTED = 5
# The key of each gap among a dataset's figures, and its label.
LABELS = {
    "empty": "Empty",
    "failed": "Failed",
    "damaged": "Damaged",
    "not_begun": "Not begun",
    "frames_lost": "Lost",
    "not_searched": "To search",
    "little_radar": "Low radar",
}
_SEE_JSON = "; see sen12builder info --json"


def find_gaps(dataset: Dataset, has_radar: Array) -> dict[str, dict[str, str]]:
    """Each kind of gap, with a line on each site that has it. `has_radar` is over all dates of all sites."""
    holdings = Holdings.of(dataset.location, dataset.manifest, dataset.index)
    asked = Days.asked_by(dataset.recipe)
    states = holdings.states.items()
    return {
        "empty": {site: note.reason for site, note in holdings.empty.items()},
        "failed": {site: note.reason for site, note in holdings.failed.items()},
        "damaged": {site: note.reason for site, note in holdings.damaged.items()},
        "not_begun": dict.fromkeys(holdings.planned, "no build has come to it yet"),
        "frames_lost": {
            site: f"{counted(state.frames_lost, 'frame')} whose files were gone or corrupt"
            for site, state in states
            if state.frames_lost
        },
        "not_searched": {
            site: f"{counted(days, 'day')} that the next build searches; {state.searched} is settled"
            for site, state in states
            if (days := asked.outside(state.searched))
        },
        "little_radar": _with_little_radar(dataset, has_radar),
    }


def gap_rows(figures: Mapping[str, Any]) -> dict[str, list[str]]:
    """The gaps among a dataset's figures, as lines under their labels."""
    return {label: first_reasons(figures.get(key, {}), SITES_LISTED, _SEE_JSON) for key, label in LABELS.items()}


def _with_little_radar(dataset: Dataset, has_radar: Array) -> dict[str, str]:
    dates = dataset.index.sites["dates"].to_numpy()
    site_of_date = np.arange(len(dates)).repeat(dates)
    paired = np.bincount(site_of_date[has_radar], minlength=len(dates))
    return {
        dataset.site_ids[number]: f"only {paired[number]:,} of its {dates[number]:,} dates have radar"
        for number in np.flatnonzero(paired < MIN_PAIRED_SHARE * dates)
    }
