"""What samples take from a site beside its series: static layers, measured shifts and view angles."""

import functools
from collections.abc import Sequence

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.imaging.nadir import nadir_factors, node_weights
from sen12builder.imaging.registration import Shift
from sen12builder.imaging.validity import LEAST_CLIPPED
from sen12builder.samples.alignment import confident_shifts
from sen12builder.store.added import AddedLayer, stored_name
from sen12builder.store.dataset import Dataset
from sen12builder.store.layers import Axis
from sen12builder.store.reader import SiteReader
from sen12builder.store.variables import VIEW_ANGLES
from sen12builder.support.settings import listed
from sen12builder.support.wording import call, counted, unknown


def static_layers(dataset: Dataset, names: str | Sequence[str], chosen: Array) -> list[AddedLayer]:
    """The layers of these names, if every `chosen` site has them."""
    layers = [_held_by_all(dataset, name, chosen) for name in dict.fromkeys(map(stored_name, listed(names)))]
    if any(not added.is_static for added in layers):
        raise InputError("The view angles are no image. `nbar=True` uses them, and xarray shows them.")
    return layers


def require_view_angles(dataset: Dataset, chosen: Array) -> None:
    """Refuse to correct to nadir what cannot be."""
    if dataset.recipe.product != "l2a":
        raise InputError("`nbar` corrects the reflectance of the ground, and this dataset holds L1C. Leave it out.")
    _held_by_all(dataset, VIEW_ANGLES, chosen)


def _held_by_all(dataset: Dataset, name: str, chosen: Array) -> AddedLayer:
    adding = call("add", dataset.location, layer=name)
    if name not in dataset.layers:
        lacks = unknown("layer", name, dataset.layers) if dataset.layers else f"The dataset has no layer {name}."
        raise InputError(f"{lacks} To add it, run: {adding}")
    added = dataset.layers[name]
    if lacking := int((dataset.lacking(added) & chosen).sum()):
        raise InputError(f"The layer {name} is missing from {counted(lacking, 'site')}. Finish it with: {adding}")
    return added


class SiteExtras:
    """Reads each when it is first asked for. Frames go by their times, because the site may have grown."""

    def __init__(self, site: SiteReader) -> None:
        self.site = site

    @functools.cached_property
    def shifts(self) -> dict[tuple[Axis, int], Shift]:
        """Those that frames are moved back by."""
        return confident_shifts(self.site)

    @functools.cached_property
    def _view_angles(self) -> dict[int, Array]:
        return self.site.view_angles()

    def correct_to_nadir(self, pixels: Array, bands: Sequence[str], time: int, row: int, column: int) -> None:
        """Change a window of stored reflectance in place. No data and saturated pixels stay as they are."""
        size = self.site.site.grid.width
        down = node_weights(size, row, pixels.shape[1])
        across = node_weights(size, column, pixels.shape[2])
        factors = nadir_factors(self._view_angles[time])
        for band, values in zip(bands, pixels, strict=True):
            if band in factors:
                corrected = np.einsum("yn,xn->yx", down @ factors[band], across) * values
                is_measured = (values > 0) & (values < LEAST_CLIPPED)
                np.copyto(values, corrected.round().clip(1, LEAST_CLIPPED - 1), "unsafe", is_measured)
