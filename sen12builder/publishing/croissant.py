"""`croissant.json`: a dataset's metadata in MLCommons' Croissant 1.0."""

import hashlib
import json
from contextlib import suppress
from typing import Any

from sen12builder.publishing.card import DESCRIPTION, LICENCE_URL, citation_of, credits_of, title_of
from sen12builder.storage.location import Location
from sen12builder.store.dataset import Dataset
from sen12builder.store.index import FRAMES_KEY, SITES_KEY
from sen12builder.store.keys import SITES
from sen12builder.store.manifest import PACKS

KEY = "croissant.json"
_PLAIN_TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format includes isLiveDataset "
    "jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate separator source "
    "subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _PLAIN_TERMS.split()},
}
# The main columns of each index, with their types and meanings.
_COLUMNS = {
    SITES_KEY: {
        "site": ("Text", "The site's id, which names its Zarr group."),
        "split": ("Text", "train, val, test or none."),
        "lon": ("Float", "Its centre's longitude."),
        "lat": ("Float", "Its centre's latitude."),
        "epsg": ("Integer", "Its coordinate system."),
        "size": ("Integer", "Its side in pixels."),
        "dates": ("Integer", "Its optical dates."),
        "radar_dates": ("Integer", "Its radar passes."),
    },
    FRAMES_KEY: {
        "site": ("Text", "The site's id."),
        "frame": ("Integer", "The date's position along the site's time axis."),
        "thick": ("Float", "The share under thick cloud."),
        "thin": ("Float", "The share under thin cloud."),
        "shadow": ("Float", "The share in cloud shadow."),
        "no_data": ("Float", "The share without data."),
        "s1_index": ("Integer", "The position of its radar partner, or -1."),
    },
}


def write_croissant(dataset: Dataset, packed: Location | None = None) -> None:
    """Bring the metadata up to date, or else that of the dataset's `packed` copy.

    Keys that a publisher has added, such as `creator` and `url`, are kept.
    """
    earlier = _stored(dataset.location)
    if packed is None:
        location = dataset.location
        pixels = _pixels("application/vnd.zarr", f"{SITES}/*.zarr/**")
    else:
        location = packed
        pixels = _pixels("application/zip", f"{PACKS}/*.zip")
        earlier = _stored(packed) | earlier
    files = [*(_index_file(location, key) for key in _COLUMNS), pixels]
    location.write(KEY, json.dumps(earlier | _metadata(dataset, files), indent=2).encode() + b"\n")


def _stored(location: Location) -> dict[str, Any]:
    with suppress(FileNotFoundError, TypeError, ValueError):
        return dict(json.loads(location.read(KEY)))
    return {}


def _pixels(media_type: str, pattern: str) -> dict[str, Any]:
    return {
        "@type": "cr:FileSet",
        "@id": "pixels",
        "name": "pixels",
        "description": "A Zarr v3 group for each site.",
        "encodingFormat": media_type,
        "includes": pattern,
    }


def _metadata(dataset: Dataset, files: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": title_of(dataset),
        "description": " ".join([DESCRIPTION, *credits_of(dataset)]),
        "license": LICENCE_URL,
        "citeAs": citation_of(dataset),
        "keywords": ["Sentinel-1", "Sentinel-2", "cloud removal"],
        "distribution": files,
        "recordSet": [_record_set(key) for key in _COLUMNS],
    }


def _index_file(location: Location, key: str) -> dict[str, Any]:
    return {
        "@type": "cr:FileObject",
        "@id": key,
        "name": key,
        "contentUrl": key,
        "encodingFormat": "application/x-parquet",
        "sha256": hashlib.sha256(location.read(key)).hexdigest(),
    }


def _record_set(key: str) -> dict[str, Any]:
    name = key.removesuffix(".parquet")
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"{name}/{column}",
            "name": column,
            "description": meaning,
            "dataType": f"sc:{kind}",
            "source": {"fileObject": {"@id": key}, "extract": {"column": column}},
        }
        for column, (kind, meaning) in _COLUMNS[key].items()
    ]
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}
