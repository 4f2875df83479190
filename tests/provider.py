"""A loopback server that answers as a provider does: STAC search, expiring tokens, S3 signatures and ranges."""

import base64
import hashlib
import json
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import shapely
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from sen12builder.catalog.profile import load_profile
from sen12builder.demo.archive import Archive

TOKEN_SECRET, S3_KEY, S3_SECRET = "TOKENSECRET", "S3KEY", "S3SECRET"


class Provider(ThreadingHTTPServer):
    """`fault(path, span)` may return a status, `cut`, `stall`, `flip`, `zero` or `html` for any request.

    A search finds only the items that `lists(item)` allows. `hashes` says whether ranges get one, or is
    `refused` or `of the file`.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, folder, layout="planetary-computer", port=0, tls=None):
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.folder, self.layout = folder, layout
        folder.mkdir(parents=True, exist_ok=True)
        base = f"{self.url}/blob/" if layout == "planetary-computer" else "s3://bucket/"
        self.archive = Archive(folder, load_profile(layout), base)
        self.lock = threading.Lock()
        self.reset()

    def reset(self):
        self.fault = lambda path, span: None
        self.lists = lambda item: True
        self.largest_page = 1000
        self.hashes = self.layout == "planetary-computer"
        self.latency, self.token_life, self.page, self.bits_per_s, self.retry_after = 0, 2700, 4, None, 0
        self.counts, self.log, self.in_flight, self.link_free_at = Counter(), [], 0, 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        self.counts["aborted"] += 1

    def profile(self, folder=None, **settings):
        """Write a profile that points at this server, and return its path."""
        lines = [f'extends = "{self.layout}"', f'url = "{self.url}/stac"']
        if self.layout == "planetary-computer":
            lines += [f'token_url = "{self.url}/token"', 'signed_hosts = ["127.0.0.1"]']
        # A test is no heavy searcher.
        settings = {"searches_per_second": 100} | settings
        lines += [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        lines += [f's3.endpoint = "{self.url}"']
        if self.layout == "earth-search":
            lines += [f'collections.sentinel-2-l1c.s3.endpoint = "{self.url}"']
        path = (folder or self.folder) / "profile.toml"
        path.write_text("\n".join(lines))
        return path

    def lose(self, *parts):
        """Answer 404 for every file whose path holds one of `parts`."""
        self.fault = lambda path, span: 404 if any(part in path for part in parts) else None

    def fetched_items(self):
        """The ids of the items of which a file was asked for."""
        return {path.split("/")[2] for path, _ in self.log if path.startswith("/blob/")}

    def ranges(self, part=""):
        """The (path, span) of each request for pixels, not headers, whose path holds `part`."""
        return [(path, span) for path, span in self.log if part in path and span and span[0]]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path == "/stats":
            return self.send(200, json.dumps(server.counts).encode())
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        span = asked and (int(asked[1]), int(asked[2]) + 1)
        with server.lock:
            server.log.append((path, span))
            server.counts.update(
                ["requests", *(name.lower() for name in self.headers if name.lower().startswith("ocp"))]
            )
            server.in_flight += not path.startswith("/token")
            server.counts["most in flight"] = max(server.counts["most in flight"], server.in_flight)
        time.sleep(server.latency)
        with server.lock:
            server.in_flight -= not path.startswith("/token")
        fault = server.fault(path, span)
        if isinstance(fault, int):
            return self.send(fault, b"No", {"Retry-After": server.retry_after} if fault == 429 else {})
        if fault == "html":
            return self.send(200, b"<html>Please sign in</html>")
        if path.startswith("/token/"):
            expiry = datetime.fromtimestamp(time.time() + server.token_life, UTC)
            server.counts["tokens"] += 1
            token = urlencode({"se": expiry.timestamp(), "sig": TOKEN_SECRET})
            return self.send(200, json.dumps({"msft:expiry": expiry.isoformat(), "token": token}).encode())
        if path == "/stac/search":
            return self.search(json.loads(body or query["request"]))
        if status := self.refusal(path, query):
            return self.send(status, b"Refused")
        return self.blob(server.folder / path.split("/", 2)[-1], span, fault)

    do_POST = do_HEAD = do_GET

    def search(self, request):
        server = self.server
        server.counts["searches"] += 1
        west, _, east, _ = request["bbox"]
        if not -180 <= west <= east <= 180 or request.get("limit", 0) > 1000:
            return self.send(400, b"Bad request")
        if request.get("limit", 0) > server.largest_page:
            return self.send(500, b"Internal server error")
        start, end = map(
            datetime.fromisoformat, request.get("datetime", "2000-01-01T00:00Z/2100-01-01T00:00Z").split("/")
        )
        found = [
            item
            for item in reversed(server.archive.items)
            if item["collection"] in request["collections"]
            and server.lists(item)
            and start
            <= datetime.fromisoformat(item["properties"]["datetime"] or item["properties"]["start_datetime"])
            <= end
            and shapely.box(*item["bbox"]).intersects(shapely.box(*request["bbox"]))
        ]
        key = "next" if server.layout == "earth-search" else "token"
        first = int(request.get(key, 0))
        following = request | {key: str(first + server.page)}
        link = {"rel": "next", "href": f"{server.url}/stac/search", "method": "POST", "body": following, "merge": False}
        if server.layout == "copernicus-data-space":
            link = {"rel": "next", "href": f"{link['href']}?{urlencode({'request': json.dumps(following)})}"}
        page = {"features": found[first : first + server.page], "links": [link] * (first + server.page < len(found))}
        return self.send(200, json.dumps({"type": "FeatureCollection", **page}).encode())

    def refusal(self, path, query):
        if path.startswith("/blob/"):
            return 409 if query.get("sig") != TOKEN_SECRET else 403 * (float(query["se"]) < time.time())
        billed = self.server.layout == "earth-search" and "l1c" in path
        self.server.counts["billed"] += "x-amz-request-payer" in self.headers
        if billed and self.headers.get("x-amz-request-payer") != "requester":
            return 403
        if not billed and self.server.layout != "copernicus-data-space":
            return 400 * ("Authorization" in self.headers)
        signed = re.fullmatch(
            rf"\S+ Credential={S3_KEY}/\d+/(.+)/s3/\S+ SignedHeaders=(\S+), Signature=(\w+)",
            self.headers.get("Authorization", ""),
        )
        if not signed:
            return 403
        request = AWSRequest(
            "GET", self.server.url + self.path, {name: self.headers[name] for name in signed[2].split(";")}
        )
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = S3SigV4Auth(Credentials(S3_KEY, S3_SECRET), "s3", signed[1])
        return 403 * (
            signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request) != signed[3]
        )

    def blob(self, file, span, fault):
        if not file.is_file():
            return self.send(404, b"BlobNotFound")
        size = file.stat().st_size
        first, stop = span or (0, size)
        if first >= size:
            return self.send(416, b"InvalidRange")
        headers = {"ETag": f'"{file.stat().st_mtime_ns}"', "Accept-Ranges": "bytes"}
        with file.open("rb") as stream:
            stream.seek(first)
            data = b"" if self.command == "HEAD" else stream.read(stop - first)
        length, half = min(stop, size) - first, len(data) // 2
        headers |= {"Content-Range": f"bytes {first}-{first + length - 1}/{size}"} if span else {}
        if self.headers.get("x-ms-range-get-content-md5") == "true" and self.server.hashes:
            if self.server.hashes == "refused":
                return self.send(400, b"UnsupportedHeader")
            hashed = file.read_bytes() if self.server.hashes == "of the file" else data
            headers["Content-MD5"] = base64.b64encode(hashlib.md5(hashed).digest()).decode()
        if fault == "flip":
            data = data[:half] + bytes([data[half] ^ 4]) + data[half + 1 :]
        data = (
            {"zero": data[:half] + bytes(length - half), "cut": data[:half], "stall": data[:half]}[fault]
            if fault in ("zero", "cut", "stall")
            else data
        )
        self.share_the_link(len(data))
        self.send(206 if span else 200, data, headers, length)
        self.close_connection = fault in ("cut", "stall")
        if fault == "stall":
            self.connection.settimeout(20)
            with suppress(OSError):
                self.connection.recv(1)
        return None

    def share_the_link(self, size):
        server = self.server
        with server.lock:
            server.counts["bytes"] += size
            done = server.link_free_at = max(server.link_free_at, time.monotonic()) + 8 * size / (
                server.bits_per_s or 1e30
            )
        time.sleep(max(done - time.monotonic(), 0))

    def send(self, status, data, headers=None, length=None):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": length or len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)
