"""Fills in the HTML templates that lie beside this file."""

import functools
from importlib.resources import files
from typing import Any

import jinja2

from sen12builder.support.wording import counted

STYLE = "sen12builder.css"
ASSETS = {STYLE: "style.css", "sen12builder-index.js": "index.js", "sen12builder-site.js": "site.js"}
"""The files that a report shares, by their names there. They also mark a folder as a report's own."""


def asset(name: str) -> bytes:
    """One of the `ASSETS`."""
    return files(__package__).joinpath(ASSETS[name]).read_bytes()


def render(template: str, **values: Any) -> bytes:
    """A page as UTF-8, with every value escaped."""
    page = _environment().get_template(template).render(style=STYLE, **values)
    return page.encode(errors="replace")


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("sen12builder", "report")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["number"] = _share_or_count
    environment.filters["counted"] = counted
    return environment


def _share_or_count(value: float) -> str:
    return f"{value:.1%}" if isinstance(value, float) else f"{value:,}"
