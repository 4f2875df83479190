"""Names for samples and frames that are fit for files."""

from collections.abc import Sequence
from datetime import UTC, datetime


def stamp(seconds: float) -> str:
    """Such as `20230412T103021`."""
    return f"{datetime.fromtimestamp(int(seconds), UTC):%Y%m%dT%H%M%S}"


def sample_name(site: str, window: Sequence[int], seconds: float) -> str:
    """Site, row, column and the target's time."""
    return f"{site}_{window[0]}_{window[1]}_{stamp(seconds)}"
