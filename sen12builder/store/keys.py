"""Where a site's files lie in its dataset, and the error for one that is not as it should be."""

import hashlib

from sen12builder.errors import DamagedError
from sen12builder.storage.location import LAST_FILE, Location
from sen12builder.support.wording import call

SITES = "sites"
EXCLUDED = "excluded.geojson"
ROOT = LAST_FILE
# Groups without arrays: Zarr readers pass over them, where a stray file would draw a warning.
RECORD = f"record/{ROOT}"
SOURCES_GROUP = "sources"
SOURCES = f"{SOURCES_GROUP}/{ROOT}"


def site_folder(site: str) -> str:
    """Where a site lies in its dataset."""
    return f"{SITES}/{site}.zarr"


def listed_sites(location: Location) -> list[str]:
    """The ids of the sites that have a folder, whole or not."""
    return ids_in(location, SITES, ".zarr")


def ids_in(location: Location, folder: str, suffix: str) -> list[str]:
    """The ids in a folder of one entry a site. Hidden files, such as macOS leaves, are none."""
    names = (name for name in location.names(folder) if not name.startswith("."))
    return [name.removesuffix(suffix) for name in names if name.endswith(suffix)]


def damaged(location: Location, site: str, fault: str) -> DamagedError:
    """The error for a fault in a stored site, with the way to mend it."""
    return DamagedError(f"Site {site}: {fault}. Run: {call('verify', location, repair=True)}", fault)


def fingerprint(data: bytes) -> str:
    """A short hash."""
    return hashlib.sha256(data).hexdigest()[:16]
