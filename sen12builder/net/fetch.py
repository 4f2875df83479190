"""Fetches whole bodies and byte ranges, from HTTP(S), S3 and local files, within a provider's limits."""

import asyncio
import time
import zlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Protocol, TypeVar

from sen12builder.errors import RefusedError, SourceLostError
from sen12builder.net.addresses import is_local, public
from sen12builder.net.retry import PassingFaultError, retrying
from sen12builder.net.transport import Body, ForbiddenError, Request, read_local, send

__all__ = ["Body", "Fetcher", "Limits", "Pace", "Request", "Signer", "TooLargeError", "UndecodableError", "raw"]

T = TypeVar("T")

# A file that is forbidden this often, although it is signed anew each time, stays so.
FORBIDDEN_LIMIT = 6
SERVER_ERRORS_TO_SHRINK = 2
# A client that has been quiet may send this many seconds' worth of requests at once.
BURST_S = 1.0


class UndecodableError(Exception):
    """Raised by a decoder for a body that is damaged, so that it is fetched again."""


class TooLargeError(Exception):
    """A server fails on a request that could ask for less."""


class Signer(Protocol):
    """Adds credentials at the moment of each attempt, so that none expires in a queue."""

    async def sign(self, href: str) -> Request:
        """The request that reads `href`."""

    def refused(self, request: Request) -> bool:
        """Note that `request` was forbidden, and say whether signing it anew may help."""


@dataclass(frozen=True)
class Limits:
    """What one user of a provider may take, and how long it waits."""

    connections: int = 64
    requests_per_s: float | None = None
    timeout_s: float = 15
    patience_s: float = 30


class Pace:
    """Spaces requests evenly."""

    def __init__(self) -> None:
        self._next_start = 0.0

    async def wait(self, per_second: float | None) -> None:
        """Until the next may be sent."""
        if per_second:
            now = time.monotonic()
            start = max(self._next_start, now - BURST_S)
            self._next_start = start + 1 / per_second
            await asyncio.sleep(start - now)


class Fetcher:
    """Makes requests within `limits`, and retries them. It lives on the `runtime` loop."""

    def __init__(self, limits: Limits, connections: asyncio.Semaphore | None = None, pace: Pace | None = None) -> None:
        self.limits = limits
        self.connections = connections or asyncio.Semaphore(limits.connections)
        self._pace = pace or Pace()
        self._served: set[Signer] = set()

    async def document(
        self,
        url: str,
        decode: Callable[[Body], Awaitable[T]],
        *,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        secret: bool = False,
        may_be_too_large: bool = False,
    ) -> T:
        """GET `url`, or POST `json` to it. With `secret` headers, no redirect is followed.

        If the answer `may_be_too_large` for the server, and that keeps failing, it raises `TooLargeError`.
        """
        request = Request(url, headers or {})
        subject = public(url)
        server_errors = 0

        async def attempt() -> T:
            nonlocal server_errors
            await self._pace.wait(self.limits.requests_per_s)
            try:
                async with self.connections:
                    body = await send(request, subject, self.limits.timeout_s, json=json, redirects=not secret)
            except PassingFaultError as fault:
                server_errors += fault.status in (HTTPStatus.INTERNAL_SERVER_ERROR, HTTPStatus.BAD_GATEWAY)
                if may_be_too_large and server_errors == SERVER_ERRORS_TO_SHRINK:
                    raise TooLargeError from None
                raise
            return await _decoded(body, decode)

        try:
            return await retrying(attempt, subject, self.limits.patience_s)
        except SourceLostError as error:
            raise RefusedError(str(error)) from None

    async def file(
        self,
        href: str,
        signer: Signer,
        decode: Callable[[Body], Awaitable[T]],
        span: tuple[int, int] | None = None,
        *,
        hashed: bool = False,
    ) -> T:
        """Decode a file, or its bytes from `span[0]` up to `span[1]`, which may pass its end and be `hashed`."""
        if is_local(href):
            try:
                return await decode(read_local(href, span))
            except UndecodableError as error:
                raise SourceLostError(f"{href} is corrupt: {error}") from None
        subject = public(href)
        forbidden = 0

        async def attempt() -> T:
            nonlocal forbidden
            async with self.connections:
                await self._pace.wait(self.limits.requests_per_s)
                request = await signer.sign(href)
                # On a redirect, aiohttp drops only the header Authorization.
                redirects = "X-Amz-Security-Token" not in request.headers
                try:
                    body = await send(
                        request, subject, self.limits.timeout_s, span=span, hashed=hashed, redirects=redirects
                    )
                except ForbiddenError as error:
                    forbidden += 1
                    if signer.refused(request) and forbidden < FORBIDDEN_LIMIT:
                        raise PassingFaultError(str(error)) from None
                    raise
            return await _decoded(body, decode)

        try:
            result = await retrying(attempt, subject, self.limits.patience_s)
        except RefusedError as error:
            error.outage = signer not in self._served
            raise
        self._served.add(signer)
        return result


async def _decoded(body: Body, decode: Callable[[Body], Awaitable[T]]) -> T:
    try:
        return await decode(body)
    except UndecodableError as error:
        raise PassingFaultError(str(error), damage=zlib.crc32(body.data)) from None


async def raw(body: Body) -> Body:
    """The decoder that does nothing."""
    return body
