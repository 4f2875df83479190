"""Reads a static STAC catalog or a file of items, whole."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import shapely

from sen12builder.catalog.items import Item
from sen12builder.catalog.profile import JSON_LINES_ENDINGS
from sen12builder.catalog.scene import Found
from sen12builder.errors import InputError
from sen12builder.net.addresses import is_local, public
from sen12builder.net.fetch import Fetcher, raw
from sen12builder.support import antimeridian, runtime

MAX_DOCUMENTS = 200_000


class Gazetteer:
    """A collection's scenes by place, so that a site looks only at its own."""

    def __init__(self, found: Found) -> None:
        self._found = found
        footprints = [scene.footprint for scene in found.scenes]
        footprints += [footprint for _, footprint in found.left_out]
        self._tree = shapely.STRtree(footprints)

    def near(self, box: antimeridian.Box) -> Found:
        """Those whose bounds meet `box`, on either side of the antimeridian."""
        _, met = self._tree.query([shapely.box(*turned) for turned in antimeridian.turned_boxes(box)])
        numbers = sorted(set(met.tolist()))
        first_left_out = len(self._found.scenes)
        scenes = [self._found.scenes[number] for number in numbers if number < first_left_out]
        left_out = [self._found.left_out[number - first_left_out] for number in numbers if number >= first_left_out]
        return Found(tuple(scenes), tuple(left_out))


async def read_static(url: str, fetcher: Fetcher) -> list[Item]:
    """All items under `url`, with absolute asset addresses."""
    items: list[Item] = []
    seen = {url}
    level = [url]
    while level:
        loaded = await runtime.together(_load(href, fetcher) for href in level)
        level = []
        for found, links in loaded:
            items += found
            for link in links:
                if link not in seen:
                    seen.add(link)
                    level.append(link)
        if len(seen) > MAX_DOCUMENTS:
            raise InputError(f"{public(url)} links to over {MAX_DOCUMENTS:,} files. Serve it as a STAC API.")
    if not items:
        raise InputError(f"{public(url)} holds no STAC items. Check the profile's url.")
    return items


async def _load(href: str, fetcher: Fetcher) -> tuple[list[Item], list[str]]:
    """The items in a file, and the files that it links down to."""
    try:
        objects = _stac_objects(await _read(href, fetcher), href)
        items = [entry for entry in objects if entry.get("type") == "Feature" and entry.get("assets")]
        for item in items:
            for asset in item["assets"].values():
                asset["href"] = _resolve(href, asset.get("href", ""))
        links = (link for entry in objects for link in entry.get("links") or ())
        below = [_resolve(href, link["href"]) for link in links if link.get("rel") in ("child", "item")]
        return items, below
    except OSError as error:
        raise InputError(f"Cannot read the catalog file {href}: {error.strerror}. Check the path.") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{public(href)} is not STAC JSON: {error}. Check the profile's url.") from None


async def _read(href: str, fetcher: Fetcher) -> bytes:
    if is_local(href):
        return Path(href).read_bytes()
    body = await fetcher.document(href, raw)
    return body.data


def _stac_objects(data: bytes, href: str) -> list[Any]:
    """The catalogs, collections and items in a file, with lists and FeatureCollections unpacked."""
    is_json_lines = urlsplit(href).path.endswith(JSON_LINES_ENDINGS)
    texts = data.splitlines() if is_json_lines else [data]
    documents = [json.loads(text) for text in texts if text.strip()]
    objects = []
    for document in documents:
        if isinstance(document, list):
            objects += document
        else:
            objects += document.get("features", [document])
    return objects


def _resolve(base: str, href: str) -> str:
    if not is_local(base):
        return urljoin(base, href)
    if href.startswith("file://"):
        return url2pathname(urlsplit(href).path)
    return str((Path(base).parent / href).resolve()) if is_local(href) else href
