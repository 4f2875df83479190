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


def write_croissant(dataset: Dataset) -> None:
    """Bring it up to date."""
    _save(dataset.location, _metadata(dataset))


def copy_for_archives(dataset: Location, packed: Location, folder: str) -> None:
    """Give a packed dataset, whose sites lie in archives in this `folder`, the same metadata."""
    metadata = json.loads(dataset.read(KEY))
    metadata["distribution"][-1] |= {"encodingFormat": "application/zip", "includes": f"{folder}/*.zip"}
    _save(packed, metadata)


def _save(location: Location, metadata: dict[str, Any]) -> None:
    """Keys that a publisher has added, such as `creator` and `url`, are kept."""
    earlier: dict[str, Any] = {}
    with suppress(FileNotFoundError, TypeError, ValueError):
        earlier = dict(json.loads(location.read(KEY)))
    location.write(KEY, json.dumps(earlier | metadata, indent=2).encode() + b"\n")


def _metadata(dataset: Dataset) -> dict[str, Any]:
    pixels = {
        "@type": "cr:FileSet",
        "@id": "pixels",
        "name": "pixels",
        "description": "A Zarr v3 group for each site.",
        "encodingFormat": "application/vnd.zarr",
        "includes": f"{SITES}/*.zarr/**",
    }
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": title_of(dataset),
        "description": " ".join([DESCRIPTION, *credits_of(dataset)]),
        "license": LICENCE_URL,
        "citeAs": citation_of(dataset),
        "keywords": ["Sentinel-1", "Sentinel-2", "cloud removal"],
        "distribution": [*(_index_file(dataset, key) for key in _COLUMNS), pixels],
        "recordSet": [_record_set(key) for key in _COLUMNS],
    }


def _index_file(dataset: Dataset, key: str) -> dict[str, Any]:
    return {
        "@type": "cr:FileObject",
        "@id": key,
        "name": key,
        "contentUrl": key,
        "encodingFormat": "application/x-parquet",
        "sha256": hashlib.sha256(dataset.location.read(key)).hexdigest(),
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
