"""A profile put to work: it finds scenes and opens their files, within its quota of the provider's limits."""

from dataclasses import replace
from datetime import timedelta

from sen12builder.catalog.credentials import CollectionSigner
from sen12builder.catalog.items import Item, to_scenes
from sen12builder.catalog.profile import Product, Profile
from sen12builder.catalog.reasons import LeftOut, Reason
from sen12builder.catalog.scene import Found
from sen12builder.catalog.search import Period, search_api
from sen12builder.catalog.static import Gazetteer, read_static
from sen12builder.net.addresses import is_local
from sen12builder.net.fetch import Fetcher, Limits, Pace, Signer
from sen12builder.support import runtime
from sen12builder.support.antimeridian import Box
from sen12builder.support.quota import Quota

MAX_CONNECTIONS_PER_SITE = 48
# An item's `datetime` may lie this long after the start of its datatake.
DATATAKE_LENGTH = timedelta(hours=1)
_REMOTE = ("https://", "http://", "s3://")

_searches: runtime.Shared[Found] = runtime.Shared(32)
_static_catalogs: runtime.Shared[list[Item]] = runtime.Shared(4)
_static_collections: runtime.Shared[Gazetteer] = runtime.Shared(16)


class _Paces(dict[tuple[int, str, str], Pace]):
    """Those of a run in this process, by lane, catalog and kind of request."""


class Provider:
    """One site's way to a catalog."""

    def __init__(self, profile: Profile, quota: Quota) -> None:
        self.profile = profile
        self._run = quota.run
        connections = min(max(profile.connections // quota.parts, 1), MAX_CONNECTIONS_PER_SITE)

        def limits(per_second: float | None) -> Limits:
            own_rate = per_second / quota.parts if per_second else None
            return Limits(connections, own_rate, profile.timeout_s, profile.patience_s)

        def pace(kind: str) -> Pace:
            if quota.lane is None:
                return Pace()
            return quota.cache(_Paces).setdefault((quota.lane, profile.url, kind), Pace())

        self.fetcher = Fetcher(limits(profile.requests_per_second), pace=pace("files"))
        self._searcher = Fetcher(limits(profile.searches_per_second), self.fetcher.connections, pace("searches"))
        self._signers: dict[str, Signer] = {}

    def signer(self, collection: str) -> Signer:
        """What signs the requests for a collection's files."""
        if collection not in self._signers:
            self._signers[collection] = CollectionSigner(self.profile, collection)
        return self._signers[collection]

    def address(self, href: str) -> str:
        """Where a file is read."""
        return self.profile.address(href)

    def band_number(self, collection: str, layer: str) -> int | None:
        """Which band of its file a layer is, if the profile says."""
        return self.profile.collection(collection).band_numbers.get(layer)

    async def find(self, product: Product, box: Box, period: Period | None) -> Found:
        """At least the scenes that meet `box` in `period`. Sites that ask alike share one search."""
        names = self.profile.names(product)
        answers = await runtime.together(self._find(product, name, box, period) for name in names)
        scenes = (scene for answer in answers for scene in answer.scenes)
        return Found(
            tuple(scene for scene in scenes if not period or period[0] <= scene.time < period[1]),
            tuple(entry for answer in answers for entry in answer.left_out),
        )

    async def _find(self, product: Product, name: str, box: Box, period: Period | None) -> Found:
        profile = self.profile
        # Two profiles may read one catalog by different rules.
        collection_key = self._run, profile.url, product, name, profile.collection(name).model_dump_json()
        if profile.is_static:
            gazetteer = await _static_collections.get(collection_key, lambda: self._read_static(product, name))
            return gazetteer.near(box)

        async def search() -> Found:
            asked = (period[0], period[1] + DATATAKE_LENGTH) if period else None
            items = await search_api(profile, self._searcher, name, box, asked)
            return _only_remote(await runtime.compute(to_scenes, items, product, name, profile.collection(name)))

        return await _searches.get((collection_key, box, period), search)

    async def _read_static(self, product: Product, name: str) -> Gazetteer:
        profile = self.profile
        items = await _static_catalogs.get((self._run, profile.url), lambda: read_static(profile.url, self._searcher))
        own = (item for item in items if item.get("collection") == name)
        found = to_scenes(own, product, name, profile.collection(name))
        return Gazetteer(found if is_local(profile.url) else _only_remote(found))


def _only_remote(found: Found) -> Found:
    """A catalog on the web has no say over this machine's files."""
    scenes = []
    left_out = list(found.left_out)
    for scene in found.scenes:
        if all(href.startswith(_REMOTE) for href in scene.hrefs.values()):
            scenes.append(scene if scene.granule_href.startswith(_REMOTE) else replace(scene, granule_href=""))
        else:
            left_out.append((LeftOut(scene.id, Reason.UNSUPPORTED_ADDRESS), scene.footprint))
    return Found(tuple(scenes), tuple(left_out))
