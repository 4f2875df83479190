"""Addresses of files, and what of them may be shown."""

from urllib.parse import urlsplit


def is_local(href: str) -> bool:
    """Whether `href` is a path on this machine."""
    return "://" not in href


def public(href: str) -> str:
    """An address without its query and password, fit for a message or a record."""
    if is_local(href):
        return href
    parts = urlsplit(href)
    _, _, host = parts.netloc.rpartition("@")
    return f"{parts.scheme}://{host}{parts.path}"
