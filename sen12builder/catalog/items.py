"""Turns STAC items into scenes, or says why not."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import L1C_BANDS, L2A_BANDS, POLARISATIONS
from sen12builder.catalog.profile import Collection, Product
from sen12builder.catalog.reasons import LeftOut, Reason, UnusableError
from sen12builder.catalog.scene import Found, Scene
from sen12builder.support import antimeridian

Item = Mapping[str, Any]

OFFSET = 1000
FIRST_BASELINE_WITH_OFFSET = 4.0
ASSETS = {"l2a": (*L2A_BANDS, "SCL"), "l1c": L1C_BANDS, "rtc": POLARISATIONS, "grd": POLARISATIONS, "dem": ("height",)}


def to_scenes(items: Iterable[Item], product: Product, name: str, collection: Collection) -> Found:
    """The scenes among the `items` of the collection `name`, and what is wrong with the others."""
    scenes = []
    left_out = []
    for item in items:
        footprint = None
        try:
            footprint = parse_footprint(item.get("geometry"))
            is_vague = product != "dem" and _wraps_the_globe(footprint)
            if is_vague:
                footprint = _along_antimeridian(footprint)
            scene = _scene(item, footprint, product, name, collection)
            scenes.append(replace(scene, footprint_is_vague=True) if is_vague else scene)
        except UnusableError as error:
            left_out.append((error.left_out(str(item.get("id"))), footprint))
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            left_out.append((LeftOut(str(item.get("id")), Reason.MALFORMED_ITEM, repr(error)), footprint))
    return Found(tuple(scenes), tuple(left_out))


def parse_footprint(geometry: Item | None) -> Any:
    """A valid shape whose longitudes never jump, whichever way the provider treats the antimeridian."""
    if not geometry:
        raise UnusableError(Reason.NO_FOOTPRINT)
    polygons = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
    rings = [np.array(polygon[0], float)[:, :2] for polygon in polygons if polygon and len(polygon[0]) > 3]
    if not rings:
        raise UnusableError(Reason.NO_FOOTPRINT)
    parts = shapely.make_valid([shapely.Polygon(antimeridian.unbroken(ring)) for ring in rings], method="structure")
    return parts[0] if len(parts) == 1 else shapely.union_all(parts)


def _wraps_the_globe(footprint: Any) -> bool:
    """No scene is that wide. A provider has drawn one that crosses the antimeridian the long way round."""
    return any(east - west > 180 for west, _, east, _ in shapely.bounds(shapely.get_parts(footprint)))


def _along_antimeridian(footprint: Any) -> Any:
    """All that a scene at these latitudes can reach from the antimeridian."""
    _, south, _, north = footprint.bounds
    reach = antimeridian.scene_reach_degrees(south, north)
    return shapely.box(180 - reach, south, 180 + reach, north)


def _scene(item: Item, footprint: Any, product: Product, name: str, collection: Collection) -> Scene:
    properties = item["properties"]
    mode = properties.get("sar:instrument_mode", "IW")
    if product in ("rtc", "grd") and mode != "IW":
        raise UnusableError(Reason.NOT_IW_MODE, mode)
    keys = {layer: collection.assets.get(layer, layer) for layer in ASSETS[product]}
    if missing := [layer for layer, key in keys.items() if key not in item["assets"]]:
        raise UnusableError(Reason.NO_VV_VH if missing[0] in POLARISATIONS else Reason.MISSING_BAND, " ".join(missing))
    hrefs = {layer: item["assets"][key]["href"] for layer, key in keys.items()}
    first_asset = item["assets"][keys[ASSETS[product][0]]]
    if product == "dem":
        particulars = {"overpass": item["id"], "time": _time(_first(properties, "datetime", "start_datetime"))}
    elif product in ("l2a", "l1c"):
        metadata = _first(item["assets"], "granule-metadata", "granule_metadata") or {}
        particulars = _optical(properties, collection) | {"granule_href": metadata.get("href", "")}
    else:
        particulars = _radar(item, collection)
    if product == "grd":
        hrefs |= _annotation_hrefs(item["assets"], keys)
    return Scene(
        id=item["id"],
        collection=name,
        product=product,
        hrefs=hrefs,
        footprint=footprint,
        epsg=None if product == "grd" else _epsg(properties | first_asset),
        orbit_state=properties.get("sat:orbit_state") or "",
        **particulars,
    )


def _epsg(projection: Item) -> int | None:
    code = re.fullmatch(r"(?:EPSG:)?(\d+)", str(_first(projection, "proj:code", "proj:epsg")))
    return int(code[1]) if code else None


def _optical(properties: Item, collection: Collection) -> dict[str, Any]:
    platform, time = _datatake(properties)
    baseline = _first(properties, "s2:processing_baseline", "processing:version")
    processed = _first(properties, "s2:generation_time", "processing:datetime")
    return {
        "overpass": f"{platform}_{time:%Y%m%dT%H%M%S}",
        "time": time,
        "platform": platform,
        "baseline": f"{float(baseline):05.2f}" if baseline else "",
        "version": _time(processed).isoformat() if processed else "",
        "offset": _offset(properties, baseline, collection),
        "relative_orbit": _optical_orbit(properties),
        "sun_azimuth": _first(properties, "s2:mean_solar_azimuth", "view:sun_azimuth"),
        "sun_zenith": _sun_zenith(properties),
    }


def _datatake(properties: Item) -> tuple[str, datetime]:
    """The platform and the datatake's start. Providers disagree on `datetime` by up to half an hour."""
    name = _first(properties, "s2:datatake_id", "eopf:datatake_id") or properties.get("s2:product_uri") or ""
    if named := re.match(r"G?(S2[A-Z])_(?:MSIL\w\w_)?(\d{8}T\d{6})", name):
        return named[1], _time(named[2])
    return _platform(properties["platform"]), _time(properties["datetime"]).replace(microsecond=0)


def _optical_orbit(properties: Item) -> int:
    if stated := properties.get("sat:relative_orbit"):
        return int(stated)
    in_name = re.search(r"_R(\d{3})_", properties.get("s2:product_uri") or "")
    return int(in_name[1]) if in_name else -1


def _sun_zenith(properties: Item) -> Any:
    zenith = properties.get("s2:mean_solar_zenith")
    elevation = properties.get("view:sun_elevation")
    if zenith is None and elevation is not None:
        return 90 - elevation
    return zenith


def _offset(properties: Item, baseline: str | None, collection: Collection) -> int:
    if collection.offset == "none":
        return 0
    if not baseline:
        raise UnusableError(Reason.OFFSET_UNKNOWN, "the item has no processing baseline")
    if float(baseline) < FIRST_BASELINE_WITH_OFFSET:
        return 0
    if collection.offset == "baseline":
        return OFFSET
    if properties.get(collection.offset_flag or "") is True:
        return 0
    # Items like this one are known both with and without the offset in their pixels.
    raise UnusableError(Reason.OFFSET_UNKNOWN, f"baseline {baseline} with {collection.offset_flag} not true")


def _radar(item: Item, collection: Collection) -> dict[str, Any]:
    properties = item["properties"]
    named = re.match(r"(S1[A-Z])_\w+?_\d{8}T\d{6}_\d{8}T\d{6}_(\d{6})_([0-9A-F]{6})", item["id"])
    platform = named[1] if named else _platform(properties["platform"])
    # The datatake, unlike the orbit number, stays the same where a pass crosses the equator.
    pass_id = named[3] if named else _first(properties, "s1:datatake_id", "eopf:datatake_id", "sat:absolute_orbit")
    start = _first(properties, "start_datetime", "datetime")
    first = _time(start)
    if pass_id is None and properties.get("sat:relative_orbit"):
        # A satellite flies each of its relative orbits once in 12 days.
        pass_id = f"{first:%Y%m%d}_R{properties['sat:relative_orbit']}"
    if pass_id is None:
        raise UnusableError(Reason.MALFORMED_ITEM, "it names neither its datatake nor its orbit")
    last = _time(properties.get("end_datetime") or start)
    return {
        "overpass": f"{platform}_{pass_id}",
        "time": (first + (last - first) / 2).replace(microsecond=0),
        "platform": platform,
        "version": _first(properties, "processing:datetime", "updated") or "",
        "units": collection.units or "",
        "relative_orbit": int(properties.get("sat:relative_orbit") or -1),
    }


def _annotation_hrefs(assets: Item, keys: Mapping[str, str]) -> dict[str, str]:
    wanted = {f"{kind}-{pol}": f"schema-{kind}-{keys[pol]}" for kind in ("calibration", "noise") for pol in keys}
    if missing := [key for key in wanted.values() if key not in assets]:
        raise UnusableError(Reason.MISSING_ANNOTATION, " ".join(missing))
    hrefs = {name: assets[key]["href"] for name, key in wanted.items()}
    # The product annotation lies one folder above the calibration. Items often link to the RFI report instead.
    beside_calibration = hrefs["calibration-VV"].replace("/calibration/calibration-", "/")
    linked = assets.get(f"schema-product-{keys['VV']}", {}).get("href", beside_calibration)
    return hrefs | {"product": linked.replace("/annotation/rfi/rfi-", "/annotation/")}


def _first(properties: Item, *keys: str) -> Any:
    return next((properties[key] for key in keys if properties.get(key) is not None), None)


def _time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _platform(name: str) -> str:
    return name.upper().replace("SENTINEL-", "S")
