"""Names for samples and frames that are fit for files."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

from sen12builder.support.days import undated_position

INPUTS_MARK = "_in"
_MARK_DIGITS = 6


def stamp(seconds: float) -> str:
    """Such as `20230412T103021`, or `undated1` for the second frame of a site without dates."""
    if seconds < 0:
        return f"undated{undated_position(int(seconds))}"
    return f"{datetime.fromtimestamp(int(seconds), UTC):%Y%m%dT%H%M%S}"


def sample_name(site: str, window: Sequence[int], seconds: float) -> str:
    """Site, row, column and the target's time."""
    return f"{site}_{window[0]}_{window[1]}_{stamp(seconds)}"


def with_inputs(name: str, times: Sequence[int], radar_times: Sequence[int]) -> str:
    """A sample's name with a hash of its inputs, so that a prediction from other inputs is not taken for its own."""
    inputs = [(time, radar_time) for time, radar_time in zip(times, radar_times, strict=True) if time]
    return f"{name}{INPUTS_MARK}{hashlib.sha256(repr(inputs).encode()).hexdigest()[:_MARK_DIGITS]}"
