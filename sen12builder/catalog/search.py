"""Asks a STAC API for the items over an area."""

import asyncio
import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from pystac_client import ItemSearch
from pystac_client.stac_api_io import StacApiIO

from sen12builder.catalog.items import Item
from sen12builder.catalog.profile import Profile
from sen12builder.errors import RefusedError
from sen12builder.net.addresses import public
from sen12builder.net.fetch import Body, Fetcher, TooLargeError, UndecodableError
from sen12builder.support import antimeridian, runtime
from sen12builder.support.antimeridian import Box

Period = tuple[datetime, datetime]

MAX_ITEMS = 50_000
MIN_PAGE_SIZE = 10
# The sliver that is searched beyond the antimeridian runs from this longitude to 180.
SLIVER_LONGITUDE = 179.99


async def search_api(
    profile: Profile, fetcher: Fetcher, collection: str, box: Box, period: Period | None
) -> list[Item]:
    """Every item that meets `box`, whose west or east edge may lie beyond the antimeridian."""

    def page_through(page_size: int) -> list[Item]:
        items: dict[str, Item] = {}
        for part in _boxes_to_search(box):
            search = ItemSearch(
                f"{profile.url}/search",
                stac_io=_RetryingIO(fetcher, may_shrink=page_size > MIN_PAGE_SIZE),
                collections=[collection],
                bbox=part,
                datetime=period,
                limit=page_size,
            )
            for count, item in enumerate(search.items_as_dicts()):
                if count == MAX_ITEMS:
                    raise RefusedError(f"{public(profile.url)} gives over {MAX_ITEMS:,} items for one search.")
                items[item["id"]] = item
        return list(items.values())

    page_size = profile.page_size
    while True:
        try:
            async with _searching():
                return await asyncio.to_thread(page_through, page_size)
        except TooLargeError:
            # From the start, because a link to the next page may count in pages of the old size.
            page_size = max(page_size // 2, MIN_PAGE_SIZE)


@runtime.per_process
def _searching() -> asyncio.Semaphore:
    """Each search holds one of the waiting threads, and looking up its host needs another."""
    return asyncio.Semaphore(runtime.WAITING_THREADS // 4)


def _boxes_to_search(box: Box) -> Iterator[Box]:
    """The box on either side of the antimeridian, and a sliver of the far side if it is near."""
    yield from antimeridian.cut_box(box)
    # Some catalogs file a scene that crosses under one side only.
    west, south, east, north = box
    reach_degrees = antimeridian.scene_reach_degrees(south, north)
    sliver_south = max(south - 1, -90)
    sliver_north = min(north + 1, 90)
    if west > -180 and 180 - reach_degrees < east < 180:
        yield -180, sliver_south, -SLIVER_LONGITUDE, sliver_north
    elif east < 180 and -180 < west < reach_degrees - 180:
        yield SLIVER_LONGITUDE, sliver_south, 180, sliver_north


class _RetryingIO(StacApiIO):
    """pystac-client pages, and our fetcher sends: its own transport never repeats a POST."""

    def __init__(self, fetcher: Fetcher, *, may_shrink: bool) -> None:
        super().__init__()
        self._fetcher = fetcher
        self._may_shrink = may_shrink

    def request(
        self,
        href: str,
        method: str | None = None,
        headers: dict[str, str] | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> Any:
        url = href
        body = None
        if method == "POST":
            body = parameters
        elif parameters:
            url = f"{href}?{urlencode(parameters)}"
        page = self._fetcher.document(url, _parse_page, json=body, headers=headers, may_be_too_large=self._may_shrink)
        return runtime.wait(page)

    def read_json(self, source: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(source, str):
            return self.request(source, *args, **kwargs)
        if "://" not in source.href:
            raise RefusedError(f"The catalog links to the page {public(source.href)!r}, which is no address.")
        return self.read_text(source, *args, **kwargs)


async def _parse_page(body: Body) -> dict[str, Any]:
    """An error page sent with status 200 must not pass for the end of the results."""
    try:
        page: dict[str, Any] = json.loads(body.data)
        if all("id" in item for item in page["features"]):
            return page
    except (KeyError, TypeError, ValueError, RecursionError):
        pass
    raise UndecodableError("the answer is not a page of STAC items")
