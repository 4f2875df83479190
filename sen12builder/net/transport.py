"""One attempt to get bytes, over HTTP(S) or from a local file, and what its failure means."""

import asyncio
import atexit
import base64
import errno
import hashlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from sen12builder.errors import NetworkError, RefusedError, SourceLostError, UnknownHostError
from sen12builder.net import machine
from sen12builder.net.retry import PassingFaultError, seconds_until
from sen12builder.support import runtime
from sen12builder.support.certificates import certificate_bundles
from sen12builder.support.version import __version__

MAX_BODY_BYTES = 256 << 20
MAX_HASHED_BYTES = 4 << 20
"""Azure hashes no longer range."""
_ASK_FOR_HASH = {"x-ms-range-get-content-md5": "true"}
_PROXY_WANTS_LOGIN = "The proxy asks for a login: HTTP 407. Set HTTPS_PROXY to http://USER:PASSWORD@HOST:PORT."


@dataclass
class _Host:
    """What this process has learnt of a server."""

    has_answered: bool = False
    takes_hash_header: bool | None = None


_hosts: defaultdict[tuple[str | None, int | None], _Host] = defaultdict(_Host)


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
    md5: str | None = None

    def matches_its_hash(self) -> bool:
        """Whether the server gave a hash of just these bytes, and they have it."""
        if self.md5 is None:
            return False
        return base64.b64encode(hashlib.md5(self.data, usedforsecurity=False).digest()).decode() == self.md5


async def send(
    request: Request,
    subject: str,
    silence_s: float,
    *,
    span: tuple[int, int] | None = None,
    hashed: bool = False,
    json: Any = None,
    redirects: bool = True,
) -> Body:
    """GET an address or a `span` of it, or POST `json` to it. Messages call it `subject`.

    For a `hashed` span it asks for a hash too, unless the server has turned that down.
    """
    # Quoting an address again could break its signature.
    already_quoted = request.url.isascii() and " " not in request.url
    url = URL(request.url, encoded=already_quoted)
    headers = dict(request.headers)
    if span:
        start, stop = span
        headers |= {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    # A catalog may think for long before its first byte, and a body may trickle without ever stalling.
    read_s = silence_s if span else 3 * silence_s
    timeout = aiohttp.ClientTimeout(total=20 * silence_s, sock_connect=silence_s, sock_read=read_s)
    options = {"json": json, "timeout": timeout, "allow_redirects": redirects}
    host = _hosts[url.host, url.port]
    if hashed and host.takes_hash_header is not False:
        try:
            body = await _send(url, headers | _ASK_FOR_HASH, options, subject, span)
        except (RefusedError, PassingFaultError) as error:
            is_busy = isinstance(error, PassingFaultError) and error.status != HTTPStatus.NOT_IMPLEMENTED
            if host.takes_hash_header or is_busy:
                raise
            body = await _send(url, headers, options, subject, span)
            host.takes_hash_header = False
        else:
            host.takes_hash_header = True
        return body
    return await _send(url, headers, options, subject, span)


async def _send(
    url: URL, headers: Mapping[str, str], options: Mapping[str, Any], subject: str, span: tuple[int, int] | None
) -> Body:
    proxy = machine.proxy_for(url.origin())
    # A redirect or a proxy may need TLS too, but making its context takes too long to do it in vain.
    needs_tls = url.scheme == "https" or (proxy is not None and proxy.scheme == "https")
    tls = machine.tls_context(certificate_bundles()) if needs_tls else True
    method = "GET" if options["json"] is None else "POST"
    async with _connections():
        began = time.monotonic()
        try:
            async with _session().request(method, url, headers=headers, proxy=proxy, ssl=tls, **options) as response:
                _hosts[url.host, url.port].has_answered = True
                return await _body(response, subject, span)
        except PassingFaultError as error:
            fault = error
        except (aiohttp.ClientError, TimeoutError) as error:
            fault = _fault(error, url, proxy)
    fault.spent_s = time.monotonic() - began
    raise fault


def _fault(error: Exception, url: URL, proxy: URL | None) -> PassingFaultError:
    """Or raise, if no retry can help. The library's own messages may quote the address, and with it the token."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "unknown")
        raise NetworkError(
            f"The certificate of {error.host} is not trusted ({why}). If your network inspects traffic, "
            "set REQUESTS_CA_BUNDLE to a file with its certificate."
        ) from None
    if isinstance(error, aiohttp.ClientHttpProxyError):
        if error.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            raise NetworkError(_PROXY_WANTS_LOGIN) from None
        if error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
            raise NetworkError(f"The proxy forbids {url.host}: HTTP {error.status}. Have it allowed.") from None
        return PassingFaultError(f"the proxy cannot reach {url.host}: HTTP {error.status}")
    if not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return PassingFaultError("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        return PassingFaultError("too many open files on this machine; raise its limit with ulimit -n")
    first_contact = not _hosts[url.host, url.port].has_answered
    if proxy:
        reason = f"no connection through the proxy {proxy.host}:{proxy.port}; check {url.scheme.upper()}_PROXY"
        return PassingFaultError(reason, first_contact=first_contact, final=NetworkError if first_contact else None)
    reason = f"no connection to {url.host}:{url.port}"
    return PassingFaultError(reason, first_contact=first_contact, final=UnknownHostError if first_contact else None)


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
            return Body(data, file_bytes, version, response.headers.get("Content-MD5"))
    raise PassingFaultError("an answer with other bytes than were asked for")


def _require_success(response: aiohttp.ClientResponse, subject: str) -> None:
    status = response.status
    if status in (408, 425, 429) or status >= 500:
        raise PassingFaultError(f"HTTP {status}", seconds_until(response.headers.get("Retry-After")), status=status)
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        raise NetworkError(_PROXY_WANTS_LOGIN)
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


@runtime.per_process
def _connections() -> asyncio.Semaphore:
    return asyncio.Semaphore(machine.max_connections())
