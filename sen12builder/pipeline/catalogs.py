"""`catalogs` and `catalogs check`: what each profile offers, and whether one works."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from sen12builder.catalog.products import require_access
from sen12builder.catalog.profile import PRODUCTS, Product, Profile, bundled_names, load_profile
from sen12builder.catalog.provider import Provider
from sen12builder.errors import InputError, Sen12Error
from sen12builder.read.frames import Reader
from sen12builder.recipe import midnight
from sen12builder.support import days, runtime
from sen12builder.support.quota import Quota
from sen12builder.support.wording import counted

DAYS = 14
REACH_DEGREES = 0.01
_PROBED = {"l2a": "B04", "l1c": "B04", "rtc": "VV", "grd": "VV", "dem": "height"}


@dataclass(frozen=True)
class Check:
    """Whether one product of a catalog can be had."""

    product: Product
    works: bool
    detail: str

    def __str__(self) -> str:
        return f"{'ok  ' if self.works else 'FAIL'} {self.product.upper()}: {self.detail}"


def describe_catalogs() -> str:
    """Each bundled profile's products, with what they need."""
    lines = []
    for profile in map(load_profile, bundled_names()):
        lines.append(f"{profile.name}: {profile.description}")
        for product in PRODUCTS:
            if names := profile.names(product):
                lines.append(f"  {product.upper():<5}{', '.join(names):<36}{_needs(profile, names[0])}")
    return "\n".join([*lines, "", "Try one with: sen12builder catalogs check NAME"])


def check_catalog(
    catalog: str, place: tuple[float, float], start: str, *, requester_pays: bool = False
) -> Iterator[Check]:
    """For each product, search a fortnight at one place and read a few pixels."""
    profile = load_profile(catalog)
    lon, lat = place
    if not (abs(lon) <= 180 and abs(lat) < 90):
        raise InputError(f"{place} is not a place. Give longitude, then latitude, in degrees.")
    first_day = midnight(days.first_day(start))
    provider = Provider(profile, Quota())
    for product in filter(profile.names, PRODUCTS):
        billed = any(profile.s3_access(name).requester_pays for name in profile.names(product))
        if billed and not requester_pays:
            yield Check(product, True, "not tried, because you would be billed; give `requester_pays=True`")
            continue
        try:
            require_access({product: profile}, requester_pays=requester_pays)
            yield Check(product, True, runtime.wait(_probe(provider, product, lon, lat, first_day)))
        except Sen12Error as error:
            yield Check(product, False, str(error))


def _needs(profile: Profile, collection: str) -> str:
    access = profile.s3_access(collection)
    if access.requester_pays:
        return "AWS credentials and `requester_pays=True`; you are billed"
    return f"{access.key_variable} and {access.secret_variable}" if access.key_variable else "no account"


async def _probe(provider: Provider, product: Product, lon: float, lat: float, first_day: datetime) -> str:
    period = None if product == "dem" else (first_day, first_day + timedelta(DAYS))
    box = lon - REACH_DEGREES, lat - REACH_DEGREES, lon + REACH_DEGREES, lat + REACH_DEGREES
    found = await provider.find(product, box, period)
    if not found.scenes and found.left_out:
        first, _ = found.left_out[0]
        raise InputError(f"no item is usable; {first}. Check the profile's assets.")
    if not found.scenes:
        advice = f" in {DAYS} days from {first_day:%F}. Try `at` and `start`." if period else ". Try `at`."
        raise InputError(f"no items at {lon:g}, {lat:g}{advice}")
    scene = found.scenes[0]
    raster = await Reader({product: provider}).open(scene, _PROBED[product])
    row, column = (side // 2 for side in raster.header.shape)
    pixels = await raster.read(range(row, row + 1), range(column, column + 1))
    return f"{counted(len(found.scenes), 'scene')}; read {pixels.dtype} pixels of {scene.id}"
