"""Reads a static STAC catalog or a file of items, whole."""

import json
from pathlib import Path
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import shapely

from sen12builder.catalog.items import Item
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
        self._tree = shapely.STRtree(
            [*(scene.footprint for scene in found.scenes), *(shape for _, shape in found.left_out)]
        )

    def near(self, box: antimeridian.Box) -> Found:
        """Those whose bounds meet `box`, on either side of 180 degrees."""
        _, met = self._tree.query([shapely.box(*turned) for turned in antimeridian.turned_boxes(box)])
        numbers, scenes, left_out = sorted(set(met.tolist())), self._found.scenes, self._found.left_out
        return Found(
            tuple(scenes[n] for n in numbers if n < len(scenes)),
            tuple(left_out[n - len(scenes)] for n in numbers if n >= len(scenes)),
        )


async def read_static(url: str, fetcher: Fetcher) -> list[Item]:
    """All items under `url`, with absolute asset addresses."""
    items: list[Item] = []
    seen, level = {url}, [url]
    while level:
        loaded = await runtime.together(_load(href, fetcher) for href in level)
        items += [item for found, _ in loaded for item in found]
        level = list(dict.fromkeys(link for _, links in loaded for link in links if link not in seen))
        seen.update(level)
        if len(seen) > MAX_DOCUMENTS:
            raise InputError(f"{public(url)} links to over {MAX_DOCUMENTS:,} files. Serve it as a STAC API.")
    if not items:
        raise InputError(f"{public(url)} holds no STAC items. Check the profile's url.")
    return items


async def _load(href: str, fetcher: Fetcher) -> tuple[list[Item], list[str]]:
    """The items in a file, and the files that it links down to."""
    try:
        data = Path(href).read_bytes() if is_local(href) else (await fetcher.document(href, raw)).data
        texts = data.splitlines() if urlsplit(href).path.endswith(("jsonl", "ndjson")) else [data]
        documents = [json.loads(text) for text in texts if text.strip()]
        parts = [part for one in documents for part in (one if isinstance(one, list) else one.get("features", [one]))]
        items = [part for part in parts if part.get("type") == "Feature" and part.get("assets")]
        for asset in (asset for item in items for asset in item["assets"].values()):
            asset["href"] = _resolve(href, asset.get("href", ""))
        links = (link for part in parts for link in part.get("links") or () if link.get("rel") in ("child", "item"))
        return items, [_resolve(href, link["href"]) for link in links]
    except OSError as error:
        raise InputError(f"Cannot read the catalog file {href}: {error.strerror}. Check the path.") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{public(href)} is not STAC JSON: {error}. Check the profile's url.") from None


def _resolve(base: str, href: str) -> str:
    if not is_local(base):
        return urljoin(base, href)
    if href.startswith("file://"):
        return url2pathname(urlsplit(href).path)
    return str((Path(base).parent / href).resolve()) if is_local(href) else href
