"""`add`: gives every site a layer beside its series. No image data is rewritten."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from sen12builder.catalog.profile import DEFAULT_CATALOG, load_profile
from sen12builder.errors import InputError
from sen12builder.net.addresses import is_local, public
from sen12builder.pipeline.adding import Added, Adding, has_shapes
from sen12builder.pipeline.tidying import remark_on_copies, tidy
from sen12builder.storage.addresses import locate
from sen12builder.storage.location import explained
from sen12builder.store.added import layer_name
from sen12builder.support.progress import Progress
from sen12builder.support.settings import expanded
from sen12builder.support.wording import unknown

if TYPE_CHECKING:
    from distributed import Client

RESAMPLINGS = ("nearest", "bilinear")


def add(
    dataset: str | os.PathLike[str],
    layer: str,
    source: str | os.PathLike[str] | None = None,
    *,
    column: str | None = None,
    source_layer: str | None = None,
    background: str | float | None = None,
    resampling: Literal["nearest", "bilinear"] | None = None,
    credit: str = "",
    replace: bool = False,
    catalog: str | os.PathLike[str] = DEFAULT_CATALOG,
    requester_pays: bool = False,
    client: "Client | None" = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Added:
    """Store a `layer` on each site's grid: one of the catalog's, or your own `source`.

    The catalog has `dem`, `land-cover` and `view-angles`. A `source` is a raster, local or at a URL, or a file of
    shapes whose values are in `column`. It resumes where it was stopped. With `replace`, a layer of the same name
    from another source gives way. A site that fails raises nothing: look at the result's `ok`.
    """
    location = locate(dataset)
    settings = {"column": column, "source_layer": source_layer, "background": background, "resampling": resampling}
    origin = _file_origin(source, settings)
    adding = Adding(
        location, [load_profile(os.fspath(catalog))], Progress(quiet=quiet), client, scheduler, requester_pays
    )
    with explained(location):
        added = adding.add(layer_name(layer), origin, credit=credit, may_replace=replace)
        tidy(location)
        if added.added:
            added.remark += remark_on_copies(location, "Pictures without this layer")
    return added


def _file_origin(source: str | os.PathLike[str] | None, settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """A file with the settings that apply to its kind, after refusing those that do not."""
    given = [name for name, value in settings.items() if value is not None]
    if source is None:
        if given:
            raise InputError(f"`{given[0]}` is for a file of your own. Give that as `source`.")
        return None
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"`source` is a file, so that new sites can be given the layer too. Save the {type(source).__name__} first."
        )
    address = os.fspath(source)
    address = str(expanded(address).resolve()) if is_local(address) else address
    if settings["resampling"] not in (None, *RESAMPLINGS):
        raise InputError(unknown("resampling", settings["resampling"], RESAMPLINGS))
    own = ["column", "source_layer", "background"] if has_shapes(address) else ["resampling"]
    if strays := [name for name in given if name not in own]:
        kind = "shapes" if has_shapes(address) else "a raster"
        raise InputError(f"`{strays[0]}` has no effect on {kind}, such as {public(address)}. Leave it out.")
    if has_shapes(address) and not is_local(address):
        raise InputError(f"Shapes are read from this machine. Download {public(address)} first.")
    return {"file": address} | {name: None if settings[name] is None else str(settings[name]) for name in own}
