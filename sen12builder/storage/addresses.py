"""From what a user types to a `Location`."""

import os

from sen12builder.errors import InputError
from sen12builder.storage.folder import Folder
from sen12builder.storage.location import Location
from sen12builder.support.settings import expanded


def locate(address: str | os.PathLike[str]) -> Location:
    """The location of a folder or an object-store URL."""
    if not isinstance(address, str | os.PathLike):
        raise InputError(f"Give a folder's path or a URL, not a {type(address).__name__}.")
    text = os.fspath(address)
    if "://" not in text or text.startswith("file://"):
        return Folder(expanded(text.removeprefix("file://")).absolute())
    from sen12builder.storage.bucket import Bucket

    return Bucket(text.rstrip("/"))
