"""Reads a static STAC catalog or a file of items, whole."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

from sen12builder.catalog.items import Item
from sen12builder.errors import InputError
from sen12builder.net import runtime
from sen12builder.net.fetch import Fetcher, is_local, public, raw

MAX_DOCUMENTS = 200_000


async def read_static(url: str, fetcher: Fetcher) -> list[Item]:
    """All items under `url`, with absolute asset addresses."""
    items: list[Item] = []
    seen, level = {url}, [url]
    while level:
        loaded = await runtime.together(_load(href, fetcher) for href in level)
        documents = [(href, document) for href, found in zip(level, loaded, strict=True) for document in found]
        level = []
        for href, document in documents:
            if "assets" in document and document.get("type") == "Feature":
                for asset in document["assets"].values():
                    asset["href"] = _resolve(href, asset.get("href", ""))
                items.append(document)
            for link in document.get("links", ()):
                if link.get("rel") in ("child", "item") and (to := _resolve(href, link["href"])) not in seen:
                    seen.add(to)
                    level.append(to)
        if len(seen) > MAX_DOCUMENTS:
            raise InputError(f"{public(url)} links to over {MAX_DOCUMENTS:,} files. Serve it as a STAC API.")
    if not items:
        raise InputError(f"{public(url)} holds no STAC items. Check the profile's url.")
    return items


async def _load(href: str, fetcher: Fetcher) -> list[dict[str, Any]]:
    try:
        data = Path(href).read_bytes() if is_local(href) else (await fetcher.document(href, raw)).data
        texts = data.splitlines() if urlsplit(href).path.endswith(("jsonl", "ndjson")) else [data]
        documents = [json.loads(text) for text in texts if text.strip()]
        return [
            dict(part)
            for document in documents
            for part in (document if isinstance(document, list) else document.get("features", [document]))
        ]
    except OSError as error:
        raise InputError(f"Cannot read the catalog file {href}: {error.strerror}. Check the path.") from None
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{public(href)} is not STAC JSON: {error}. Check the profile's url.") from None


def _resolve(base: str, href: str) -> str:
    if not is_local(base):
        return urljoin(base, href)
    if href.startswith("file://"):
        return url2pathname(urlsplit(href).path)
    return str((Path(base).parent / href).resolve()) if is_local(href) else href
