"""One attempt to get bytes, over HTTP(S) or from a local file, and what its failure means."""

import atexit
import functools
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from sen12builder.errors import RefusedError, SourceLostError
from sen12builder.net.retry import PassingFaultError, seconds_until
from sen12builder.support import runtime
from sen12builder.support.version import __version__

MAX_BODY_BYTES = 256 << 20
_answered_hosts: set[tuple[str | None, int | None]] = set()


class ForbiddenError(RefusedError):
    """The credentials were turned down. Fresh ones may do."""


@dataclass(frozen=True)
class Request:
    """An address with whatever credentials it needs. `repr` shows neither."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    token: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Body:
    """The bytes of one answer, with the size and version of the whole file."""

    data: bytes
    file_bytes: int
    version: str | None = None


async def send(
    request: Request,
    subject: str,
    silence_s: float,
    *,
    span: tuple[int, int] | None = None,
    json: Any = None,
    redirects: bool = True,
) -> Body:
    """GET an address or a `span` of it, or POST `json` to it. Messages call it `subject`."""
    began = time.monotonic()
    # Quoting an address again could break its signature.
    already_quoted = request.url.isascii() and " " not in request.url
    url = URL(request.url, encoded=already_quoted)
    headers = dict(request.headers)
    if span:
        start, stop = span
        headers |= {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    # A search may think for long before its first byte, and a body may trickle without ever stalling.
    read_s = 3 * silence_s if json else silence_s
    timeout = aiohttp.ClientTimeout(total=20 * silence_s, sock_connect=silence_s, sock_read=read_s)
    try:
        async with _session().request(
            "GET" if json is None else "POST",
            url,
            json=json,
            headers=headers,
            timeout=timeout,
            allow_redirects=redirects,
            proxy=_proxy(url.scheme, url.host),
        ) as response:
            _answered_hosts.add((url.host, url.port))
            return await _body(response, subject, span)
    except PassingFaultError as error:
        fault = error
    # The library's own messages may quote the address, and with it the token.
    except aiohttp.ClientConnectorError:
        first_contact = (url.host, url.port) not in _answered_hosts
        fault = PassingFaultError(f"no connection to {url.host}:{url.port}", first_contact=first_contact)
    except (aiohttp.ClientError, TimeoutError) as error:
        fault = PassingFaultError(type(error).__name__)
    fault.spent_s = time.monotonic() - began
    raise fault


async def _body(response: aiohttp.ClientResponse, subject: str, span: tuple[int, int] | None) -> Body:
    _require_success(response, subject)
    is_whole_file = response.status == 200
    if span and is_whole_file and response.content_type == "text/html":
        raise PassingFaultError("a web page in place of the file")
    data = await _content(response, subject)
    version = response.headers.get("ETag")
    if span is None:
        return Body(data, len(data), version)
    start, stop = span
    if is_whole_file:
        return Body(data[start:stop], len(data), version)

    sent = re.fullmatch(r"bytes (?P<start>\d+)-\d+/(?P<size>\d+)", response.headers.get("Content-Range", ""))
    if sent and int(sent["start"]) == start:
        file_bytes = int(sent["size"])
        if len(data) == min(stop, file_bytes) - start:
            return Body(data, file_bytes, version)
    raise PassingFaultError("an answer with other bytes than were asked for")


def _require_success(response: aiohttp.ClientResponse, subject: str) -> None:
    status = response.status
    if status in (408, 425, 429) or status >= 500:
        raise PassingFaultError(f"HTTP {status}", seconds_until(response.headers.get("Retry-After")))
    if status in (404, 410):
        raise SourceLostError(f"{subject} is gone: HTTP {status}")
    if status == 416:
        raise SourceLostError(f"{subject} is corrupt: it is shorter than its header says")
    if status in (401, 403, 409):
        raise ForbiddenError(f"{subject} is forbidden: HTTP {status}. Check the credentials.")
    if status not in (200, 206):
        raise RefusedError(f"{subject} was refused: HTTP {status}.")


async def _content(response: aiohttp.ClientResponse, subject: str) -> bytes:
    if (response.content_length or 0) > MAX_BODY_BYTES:
        raise RefusedError(f"{subject} sends over {MAX_BODY_BYTES >> 20} MB at once. Does it serve byte ranges?")
    parts = []
    size = 0
    async for part, _ in response.content.iter_chunks():
        parts.append(part)
        size += len(part)
        if size > MAX_BODY_BYTES:
            raise RefusedError(f"{subject} sends over {MAX_BODY_BYTES >> 20} MB at once.")
    return b"".join(parts)


def read_local(path: str, span: tuple[int, int] | None) -> Body:
    """A file on this machine, or a `span` of it, which may pass its end."""
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            start, stop = span or (0, size)
            length = max(min(stop, size) - start, 0)
            file.seek(start)
            return Body(file.read(length), size)
    except FileNotFoundError:
        raise SourceLostError(f"{path} is gone") from None
    except OSError as error:
        raise RefusedError(f"Cannot read {path}: {error.strerror}.") from None


@runtime.per_process
def _session() -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={"User-Agent": f"sen12builder/{__version__}"},
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=4 << 20,
    )
    atexit.register(_close, session, os.getpid())
    return session


def _close(session: aiohttp.ClientSession, process: int) -> None:
    """A forked child leaves its parent's connections open."""
    if process == os.getpid():
        runtime.wait(session.close())
    else:
        session.detach()


@functools.cache
def _proxy(scheme: str, host: str) -> str | None:
    """aiohttp's `trust_env` would look this up on a thread for each request."""
    return None if proxy_bypass(host) else getproxies().get(scheme)
