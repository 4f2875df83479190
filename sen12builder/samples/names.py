"""Names for samples and frames that are fit for files."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sen12builder.support.days import undated_position

INPUTS_MARK = "_in"
INPUT_TIMES = ("time", "s1_time", "clouds_time")
STAMP_PATTERN = r"(?:\d{8}T\d{6}|undated\d+)"
"""Whatever `stamp` gives."""
_MARK_DIGITS = 6


def stamp(seconds: float) -> str:
    """Such as `20230412T103021`, or `undated1` for the second frame of a site without dates."""
    if seconds < 0:
        return f"undated{undated_position(int(seconds))}"
    return f"{datetime.fromtimestamp(int(seconds), UTC):%Y%m%dT%H%M%S}"


def sample_name(site: str, window: Sequence[int], seconds: float) -> str:
    """Site, row, column and the target's time."""
    return f"{site}_{window[0]}_{window[1]}_{stamp(seconds)}"


def with_inputs(name: str, sample: Mapping[str, Any]) -> str:
    """A sample's name with a hash of its inputs, so that a prediction from other inputs is not taken for its own."""
    times = zip(*(sample[key].tolist() for key in INPUT_TIMES if key in sample), strict=True)
    inputs = [of_one_input for of_one_input in times if any(of_one_input)]
    return f"{name}{INPUTS_MARK}{hashlib.sha256(repr(inputs).encode()).hexdigest()[:_MARK_DIGITS]}"
