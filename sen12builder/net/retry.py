"""The one retry policy, for search, tokens and pixels alike."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from sen12builder.errors import RefusedError, SourceLostError, UnavailableError

T = TypeVar("T")

MAX_DOUBLINGS = 30
FIRST_PAUSE_S = 0.1
LONGEST_PAUSE_S = 5.0
LONGEST_RETRY_AFTER_S = 300
# Even with no pause between them, patience lasts for this many answers that say "busy". With pauses, half as many.
SLOW_ANSWERS = 40
BUSY_NOTED_AFTER_S = 45
# A host that has never answered is more often misspelt than busy.
FIRST_CONTACT_PATIENCE_S = 2.0
# Damage in transit differs from one answer to the next; a corrupt file does not.
SAME_DAMAGE_LIMIT = 6


@dataclass
class PassingFaultError(Exception):
    """One attempt failed in a way that the next may not.

    `damage` fingerprints a whole body that would not decode, and `spent_s` is the attempt's own time. `final`
    is raised if it is the last attempt, where the provider is not to blame.
    """

    reason: str
    retry_after_s: float = 0
    damage: int | None = None
    first_contact: bool = False
    spent_s: float = 0
    status: int | None = None
    final: type[RefusedError] | None = None


async def retrying(attempt: Callable[[], Awaitable[T]], subject: str, patience_s: float) -> T:
    """Repeat `attempt`, pausing ever longer, until it succeeds or has failed for `patience_s`."""
    failures = 0
    failing_s = 0.0
    obeyed_s = 0.0
    damage: list[int] = []
    note_due = time.monotonic() + BUSY_NOTED_AFTER_S
    while True:
        try:
            return await attempt()
        except PassingFaultError as error:
            fault = error
        if fault.damage is not None:
            if fault.damage not in damage:
                damage.clear()
            damage.append(fault.damage)
            if len(damage) == SAME_DAMAGE_LIMIT:
                raise SourceLostError(f"{subject} is corrupt: {fault.reason}")
        failures += 1
        # A busy server may think for as long as our whole patience before it says so.
        failing_s += min(fault.spent_s, patience_s / SLOW_ANSWERS) if fault.status else fault.spent_s
        obeyed_s += fault.retry_after_s
        allowed_s = min(patience_s, FIRST_CONTACT_PATIENCE_S) if fault.first_contact else patience_s
        if (failing_s >= allowed_s and failures > 1) or obeyed_s > LONGEST_RETRY_AFTER_S:
            how = "is busy or down: it failed" if fault.status else "failed"
            raise (fault.final or UnavailableError)(f"{subject} {how} {failures} times, last with: {fault.reason}")
        if fault.status and time.monotonic() > note_due:
            note_due = math.inf
            logging.getLogger(__name__).warning("%s is busy (%s). Trying again.", subject, fault.reason)
        longest_s = min(FIRST_PAUSE_S * 2 ** min(failures, MAX_DOUBLINGS), LONGEST_PAUSE_S, patience_s / 16)
        pause_s = random.uniform(0.5, 1) * longest_s
        failing_s += pause_s
        await asyncio.sleep(fault.retry_after_s + pause_s)


def seconds_until(retry_after: str | None) -> float:
    """The wait that a `Retry-After` header asks for, as seconds or as a date."""
    from email.utils import mktime_tz, parsedate_tz

    if not retry_after:
        return 0
    if retry_after.strip().isdecimal():
        return float(retry_after)
    when = parsedate_tz(retry_after)
    return max(mktime_tz(when) - time.time(), 0) if when else 0
