"""The wording that messages share."""

import difflib
from collections.abc import Iterable


def amount(size: float) -> str:
    """Bytes as people read them."""
    power = min(len(f"{size:.0f}") - 1, 14) // 3
    value = size / 1000**power
    return f"{value:.{1 if power and value < 10 else 0}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def counted(number: int, noun: str) -> str:
    """Such as `1 site` or `1,200 sites`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def unknown(kind: str, given: object, known: Iterable[str]) -> str:
    """Say that `given` is no such thing, with the nearest of the `known` ones or else all of them."""
    names = list(known)
    close = difflib.get_close_matches(str(given), names, n=1, cutoff=0.7)
    listed = ", ".join(names[:24] + ["..."] * (len(names) > 24))
    advice = f"Did you mean {close[0]!r}?" if close else f"Choose from: {listed}."
    return f"There is no {kind} {given!r}. {advice}"
