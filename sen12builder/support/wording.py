"""The wording that messages share.

A message speaks Python: it names a setting as `min_coverage` or `radar='rtc'`, and a next step as a `call`,
in backticks. The command line shows the same text as flags and commands.
"""

import difflib
import html
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

MOST_NAMES_LISTED = 24
_MARKUP = re.compile(r"[\\`*_\[\]|~$]|^[#+=-]|(?<=^\d)[.)]")
_BYTE_UNITS = ("B", "kB", "MB", "GB", "TB")

_rewording: ContextVar[Callable[[str], str]] = ContextVar("rewording", default=str)


@contextmanager
def reworded_by(reword: Callable[[str], str]) -> Iterator[None]:
    """Pass the notes that are shown during the block through `reword`."""
    token = _rewording.set(reword)
    try:
        yield
    finally:
        _rewording.reset(token)


def as_shown(message: str) -> str:
    """A message in the terms of the interface that is in use."""
    return _rewording.get()(message)


def as_markdown(text: str) -> str:
    """One line in which neither Markdown nor HTML finds any markup."""
    line = html.escape(" ".join(text.split()), quote=False)
    return _MARKUP.sub(r"\\\g<0>", line)


def call(function: str, *paths: object, **settings: str | bool) -> str:
    """A next step, such as `sen12builder.verify('dataset', repair=True)`."""
    arguments = [repr(str(path)) for path in paths]
    arguments += [f"{name}={value!r}" for name, value in settings.items()]
    return f"`sen12builder.{function}({', '.join(arguments)})`"


def amount(size: float) -> str:
    """Bytes as people read them, such as `1.5 GB`."""
    digits = len(f"{size:.0f}")
    power = min((digits - 1) // 3, len(_BYTE_UNITS) - 1)
    value = size / 1000**power
    decimals = 1 if power and value < 10 else 0
    return f"{value:.{decimals}f} {_BYTE_UNITS[power]}"


def counted(number: int, noun: str) -> str:
    """Such as `1 site` or `1,200 sites`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def tally(counts: Mapping[str, int]) -> str:
    """Such as `800 train, 100 val`. What counts zero is left out."""
    return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)


def first_reasons(by_site: Mapping[str, str], most: int, hint: str = "") -> list[str]:
    """A line for each of the first few sites, and one that counts the rest and ends in `hint`."""
    lines = [f"{site}: {reason}" for site, reason in list(by_site.items())[:most]]
    if len(by_site) > most:
        lines.append(f"and {len(by_site) - most:,} more{hint}")
    return lines


def labelled_rows(rows: Mapping[str, str | Sequence[str]]) -> str:
    """Two columns: each label beside its line or lines. A label with nothing to say is left out."""
    lines = []
    for label, text in rows.items():
        own = [text] if isinstance(text, str) else text
        for number, line in enumerate(filter(None, own)):
            lines.append(f"{'' if number else label:<10}{line}")
    return "\n".join(lines)


def unknown(kind: str, given: object, known: Iterable[str]) -> str:
    """Say that `given` is no such thing, with the nearest of the `known` ones or else all of them."""
    names = list(known)
    if close := difflib.get_close_matches(str(given), names, n=1, cutoff=0.7):
        return f"There is no {kind} {given!r}. Did you mean {close[0]!r}?"
    if len(names) > MOST_NAMES_LISTED:
        names = [*names[:MOST_NAMES_LISTED], "..."]
    return f"There is no {kind} {given!r}. Choose from: {', '.join(names)}."
