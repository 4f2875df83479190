"""Fetches whole bodies and byte ranges, from HTTP(S), S3 and local files, within a provider's limits."""

import asyncio
import atexit
import functools
import os
import re
import time
import zlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from sen12builder.errors import RefusedError, SourceLostError
from sen12builder.net.addresses import is_local, public
from sen12builder.net.retry import PassingFaultError, retrying, seconds_until
from sen12builder.support import runtime
from sen12builder.support.version import __version__

T = TypeVar("T")

MAX_BODY_BYTES = 256 << 20
_answered_hosts: set[str | None] = set()


class UndecodableError(Exception):
    """Raised by a decoder for a body that is damaged, so that it is fetched again."""


@dataclass(frozen=True)
class Request:
    """An address with whatever credentials it needs. `repr` shows neither."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    token: str | None = field(default=None, repr=False)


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


@dataclass(frozen=True)
class Body:
    """The bytes of one answer, with the size and version of the whole file."""

    data: bytes
    file_bytes: int
    version: str | None = None


class Fetcher:
    """Makes requests within `limits`, and retries them. It lives on the `runtime` loop."""

    def __init__(self, limits: Limits, connections: asyncio.Semaphore | None = None) -> None:
        self.limits = limits
        self.connections = connections or asyncio.Semaphore(limits.connections)
        self._next_start = 0.0
        self._served: set[Signer] = set()

    async def document(
        self,
        url: str,
        decode: Callable[[Body], Awaitable[T]],
        *,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        secret: bool = False,
    ) -> T:
        """GET `url`, or POST `json` to it. With `secret` headers, no redirect is followed."""

        async def attempt() -> T:
            async with self.connections:
                await self._pace()
                body = await self._send(Request(url, headers or {}), url, json=json, redirects=not secret)
            return await _decoded(body, decode)

        try:
            return await retrying(attempt, public(url), self.limits.patience_s)
        except SourceLostError as error:
            raise RefusedError(str(error)) from None

    async def file(
        self, href: str, signer: Signer, decode: Callable[[Body], Awaitable[T]], span: tuple[int, int] | None = None
    ) -> T:
        """Decode a file, or its bytes from `span[0]` up to `span[1]`, which may pass its end."""
        if is_local(href):
            try:
                return await decode(_read_local(href, span))
            except UndecodableError as error:
                raise SourceLostError(f"{href} is corrupt: {error}") from None
        forbidden = 0

        async def attempt() -> T:
            nonlocal forbidden
            async with self.connections:
                await self._pace()
                request = await signer.sign(href)
                try:
                    body = await self._send(request, href, span)
                except _ForbiddenError as error:
                    forbidden += 1
                    if signer.refused(request) and forbidden < 6:
                        raise PassingFaultError(str(error)) from None
                    raise
            return await _decoded(body, decode)

        try:
            result = await retrying(attempt, public(href), self.limits.patience_s)
        except RefusedError as error:
            error.outage = signer not in self._served
            raise
        self._served.add(signer)
        return result

    async def _pace(self) -> None:
        if self.limits.requests_per_s:
            now = time.monotonic()
            start = max(self._next_start, now)
            self._next_start = start + 1 / self.limits.requests_per_s
            await asyncio.sleep(start - now)

    async def _send(
        self,
        request: Request,
        href: str,
        span: tuple[int, int] | None = None,
        *,
        json: Any = None,
        redirects: bool = True,
    ) -> Body:
        url, began = (URL(request.url, encoded=request.url.isascii() and " " not in request.url), time.monotonic())
        headers = dict(request.headers)
        if span:
            headers |= {"Range": f"bytes={span[0]}-{span[1] - 1}", "Accept-Encoding": "identity"}
        silence_s = self.limits.timeout_s
        # A search may think for long before its first byte, and a body may trickle without ever stalling.
        timeout = aiohttp.ClientTimeout(
            total=20 * silence_s, sock_connect=silence_s, sock_read=silence_s * (3 if json else 1)
        )
        try:
            async with _session().request(
                "GET" if json is None else "POST", url, json=json, headers=headers, timeout=timeout,
                allow_redirects=redirects, proxy=_proxy(url.scheme, url.host),
            ) as response:  # fmt: skip
                _answered_hosts.add(url.host)
                return await _body(response, public(href), span)
        except PassingFaultError as error:
            fault = error
        except (aiohttp.ClientError, TimeoutError) as error:
            # The library's own messages may quote the address, and with it the token.
            unreachable = isinstance(error, aiohttp.ClientConnectorError)
            reason = f"no connection to {url.host}:{url.port}" if unreachable else type(error).__name__
            fault = PassingFaultError(reason, first_contact=unreachable and url.host not in _answered_hosts)
        fault.spent_s = time.monotonic() - began
        raise fault


class _ForbiddenError(RefusedError):
    pass


def _require_success(response: aiohttp.ClientResponse, subject: str) -> None:
    status = response.status
    if status in (408, 425, 429) or status >= 500:
        raise PassingFaultError(f"HTTP {status}", seconds_until(response.headers.get("Retry-After")))
    if status in (404, 410):
        raise SourceLostError(f"{subject} is gone: HTTP {status}")
    if status == 416:
        raise SourceLostError(f"{subject} is corrupt: it is shorter than its header says")
    if status in (401, 403, 409):
        raise _ForbiddenError(f"{subject} is forbidden: HTTP {status}. Check the credentials.")
    if status not in (200, 206):
        raise RefusedError(f"{subject} was refused: HTTP {status}.")


async def _body(response: aiohttp.ClientResponse, subject: str, span: tuple[int, int] | None) -> Body:
    _require_success(response, subject)
    status = response.status
    if status == 200 and span and response.content_type == "text/html":
        raise PassingFaultError("a web page in place of the file")
    if (response.content_length or 0) > MAX_BODY_BYTES:
        raise RefusedError(f"{subject} sends over {MAX_BODY_BYTES >> 20} MB at once. Does it serve byte ranges?")
    parts, size = [], 0
    async for part, _ in response.content.iter_chunks():
        parts.append(part)
        if (size := size + len(part)) > MAX_BODY_BYTES:
            raise RefusedError(f"{subject} sends over {MAX_BODY_BYTES >> 20} MB at once.")
    data, version = b"".join(parts), response.headers.get("ETag")
    if status == 200 or span is None:
        return Body(data[slice(*span)] if span else data, len(data), version)
    sent = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
    if not sent or int(sent[1]) != span[0] or len(data) != min(span[1], int(sent[2])) - span[0]:
        raise PassingFaultError("an answer with other bytes than were asked for")
    return Body(data, int(sent[2]), version)


async def _decoded(body: Body, decode: Callable[[Body], Awaitable[T]]) -> T:
    try:
        return await decode(body)
    except UndecodableError as error:
        raise PassingFaultError(str(error), damage=zlib.crc32(body.data)) from None


def _read_local(path: str, span: tuple[int, int] | None) -> Body:
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            start, stop = span or (0, size)
            file.seek(start)
            return Body(file.read(max(min(stop, size) - start, 0)), size)
    except FileNotFoundError:
        raise SourceLostError(f"{path} is gone") from None
    except OSError as error:
        raise RefusedError(f"Cannot read {path}: {error.strerror}.") from None


@functools.cache
def _session() -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={"User-Agent": f"sen12builder/{__version__}"},
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=4 << 20,
    )
    atexit.register(lambda: runtime.wait(session.close()))
    return session


@functools.cache
def _proxy(scheme: str, host: str) -> str | None:
    """aiohttp's `trust_env` would look this up on a thread for each request."""
    return None if proxy_bypass(host) else getproxies().get(scheme)


async def raw(body: Body) -> Body:
    """The decoder that does nothing."""
    return body
