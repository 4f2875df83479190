"""`catalogs check`: whether a profile works."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sen12builder.catalog.products import require_access
from sen12builder.catalog.profile import PRODUCTS, Product, load_profile
from sen12builder.catalog.provider import Provider
from sen12builder.errors import InputError, Sen12Error
from sen12builder.read.frames import Reader
from sen12builder.support import runtime
from sen12builder.support.quota import Quota
from sen12builder.support.wording import counted

DAYS = 14
_PROBED = {"l2a": "B04", "l1c": "B04", "rtc": "VV", "grd": "VV", "dem": "height"}


def check_catalog(
    catalog: str, place: tuple[float, float], first_day: datetime, *, requester_pays: bool = False
) -> Iterator[tuple[bool, str]]:
    """Search a fortnight at one place and read a few pixels. For each product: whether it works, and how."""
    profile = load_profile(catalog)
    if not (abs(place[0]) <= 180 and abs(place[1]) < 90):
        raise InputError(f"{place} is not a place. Give longitude, then latitude, in degrees.")
    provider = Provider(profile, Quota())
    for product in filter(profile.names, PRODUCTS):
        billed = any(profile.s3_access(name).requester_pays for name in profile.names(product))
        try:
            if billed and not requester_pays:
                yield (True, f"{product.upper()}: not tried, because you would be billed; give --requester-pays")
                continue
            require_access({product: profile}, requester_pays=requester_pays)
            yield True, f"{product.upper()}: {runtime.wait(_probe(provider, product, place, first_day))}"
        except Sen12Error as error:
            yield False, f"{product.upper()}: {error}"


async def _probe(provider: Provider, product: Product, place: tuple[float, float], first_day: datetime) -> str:
    lon, lat = place
    period = None if product == "dem" else (first_day, first_day + timedelta(DAYS))
    found = await provider.find(product, (lon - 0.01, lat - 0.01, lon + 0.01, lat + 0.01), period)
    if not found.scenes and found.left_out:
        first = found.left_out[0][0]
        raise InputError(f"no item is usable; {first.id}: {first.reason} {first.detail}. Check the profile's assets.")
    if not found.scenes:
        when = f" in {DAYS} days from {first_day:%F}. Try --at and --start." if period else ". Try --at."
        raise InputError(f"no items at {lon:g}, {lat:g}{when}")
    scene = found.scenes[0]
    raster = await Reader({product: provider}).open(scene, _PROBED[product])
    pixels = await raster.read(*(range(side // 2, side // 2 + 1) for side in raster.header.shape))
    return f"{counted(len(found.scenes), 'scene')}; read {pixels.dtype} pixels of {scene.id}"
