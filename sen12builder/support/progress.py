"""Tells the user how a long job goes: with a bar on a terminal, and in plain lines off one."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sen12builder.support.wording import as_shown

LINE_EVERY_S = 10
# Up to this many sites, each gets its line.
FEW = 200
SPEED_AVERAGED_OVER_S = 600


class Progress:
    """Writes to standard error, unless it is `quiet`."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._bar: Any = None
        self._done = 0
        self._total = 0
        self._written_at = 0.0

    def note(self, text: str) -> None:
        """Show one line, in the terms of the interface that is in use."""
        text = as_shown(text)
        if self._bar is not None:
            self._bar.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)
        elif not self._quiet:
            sys.stderr.write(f"{text}\n")
            sys.stderr.flush()

    @contextmanager
    def counting(self, verb: str, total: int, noun: str = "sites") -> Iterator[None]:
        """Count up to `total` sites during the block."""
        self._done = 0
        self._total = total
        self._written_at = time.monotonic()
        if self._quiet or not sys.stderr.isatty():
            yield
            return
        with _new_bar(verb, noun) as self._bar:
            self._bar.add_task(verb, total=total)
            try:
                yield
            finally:
                self._bar = None

    def advance(self, text: str, *, important: bool = False, rarely: bool = False) -> None:
        """Count one site. An `important` text is always shown, and a dull one `rarely`."""
        self._done += 1
        gets_own_line = not rarely and (self._total <= FEW or self._done == self._total)
        due = gets_own_line or time.monotonic() - self._written_at > LINE_EVERY_S
        if important or (due and self._bar is None):
            self.note(f"[{self._done}/{self._total}] {text}")
            self._written_at = time.monotonic()
        if self._bar is not None:
            self._bar.advance(self._bar.task_ids[0])


def _new_bar(verb: str, noun: str) -> Any:
    from rich import console, progress

    return progress.Progress(
        verb,
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        noun,
        progress.TimeElapsedColumn(),
        "left:",
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        speed_estimate_period=SPEED_AVERAGED_OVER_S,
        refresh_per_second=2,
    )
