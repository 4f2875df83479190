"""Draws a sample."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sen12builder.bands import Array
from sen12builder.imaging.colours import MASK_LEGEND, mask_colour, radar_colour, shown_bands, true_colour
from sen12builder.samples.scaling import Scaling
from sen12builder.store.layers import Layer
from sen12builder.store.pictures import layer_picture
from sen12builder.torch.sample import Sample

MAX_DATES = 12
COLUMN_INCHES = 2.3
HEIGHT_INCHES = 7.2
_ROWS = ("optical", "radar", "mask")


class _Column(NamedTuple):
    """What there is to show of one date."""

    title: str
    s2: Array | None
    s1: Array | None = None
    percentiles: Array | None = None
    mask: Array | None = None


def plot_sample(
    sample: Sample,
    bands: Sequence[str],
    scaling: Scaling,
    layers: Sequence[Layer],
    show_titles: bool,
    suptitle: str | None,
) -> Figure:
    """Rows of optical, radar and mask; a column for each input, then the target, any prediction, and layers."""
    values = {key: value.detach().cpu().numpy() if hasattr(value, "detach") else value for key, value in sample.items()}
    columns = _columns(values)
    across = len(columns) + math.ceil(len(layers) / len(_ROWS))
    size = (COLUMN_INCHES * across, HEIGHT_INCHES)
    figure, axes = pyplot.subplots(len(_ROWS), across, figsize=size, squeeze=False, layout="constrained")
    for axis, layer in itertools.zip_longest(axes.T[len(columns) :].flat, layers):
        axis.set(xticks=[], yticks=[], frame_on=False)
        if layer:
            _draw_layer(axis, layer, values[layer.name], show_titles=show_titles)
    for column_axes, column in zip(axes.T, columns, strict=False):
        for axis, picture in zip(column_axes, _pictures(column, bands, scaling), strict=True):
            axis.set(xticks=[], yticks=[], frame_on=picture is not None)
            if picture is not None:
                axis.imshow(picture)
        column_axes[0].set_title(column.title if show_titles else "", fontsize=10)
    if show_titles:
        for axis, label in zip(axes[:, 0], _ROWS, strict=True):
            axis.set_ylabel(label)
        _add_legend(figure, dates=int(np.count_nonzero(values["time"])))
    if suptitle:
        figure.suptitle(suptitle)
    return figure


def _columns(values: Sample) -> list[_Column]:
    def of_input(key: str, step: int) -> Array | None:
        return values[key][step] if key in values else None

    columns = []
    for step, time in enumerate(values["time"][:MAX_DATES]):
        is_padding = time == 0
        if not is_padding:
            layers = [of_input(key, step) for key in ("s2", "s1", "s1_percentiles", "mask")]
            columns.append(_Column(_day(time), *layers))
    if "target_time" in values:
        layers = [values[key] for key in ("target", "target_s1", "target_s1_percentiles", "target_mask")]
        columns.append(_Column(f"target, {_day(values['target_time'])}", *layers))
    if "prediction" in values:
        columns.append(_Column("prediction", values["prediction"]))
    return columns


def _pictures(column: _Column, bands: Sequence[str], scaling: Scaling) -> list[Array | None]:
    """One for each row."""
    optical = radar = mask = None
    if column.s2 is not None:
        optical = true_colour(scaling.reflectance(column.s2)[shown_bands(bands)])
    if column.s1 is not None:
        radar = radar_colour(scaling.decibels(column.s1, column.percentiles))
    if column.mask is not None:
        mask = mask_colour(column.mask)
    return [optical, radar, mask]


def _draw_layer(axis: Any, layer: Layer, image: Array, *, show_titles: bool) -> None:
    picture = layer_picture(layer, image)
    axis.imshow(picture.pixels, interpolation="nearest")
    axis.set(frame_on=True)
    if show_titles:
        axis.set_title(f"{layer.name} {picture.caption}", fontsize=10)
    if show_titles and picture.legend:
        keys = [
            Patch(color=f"#{bytes(kind.colour).hex()}", label=kind.name.replace("$", r"\$")) for kind in picture.legend
        ]
        axis.legend(handles=keys, fontsize=6, loc="lower left")


def _add_legend(figure: Figure, dates: int) -> None:
    keys = [Patch(color=f"#{bytes(colour).hex()}", label=name) for name, colour in MASK_LEGEND.items()]
    note = f"The first {MAX_DATES} of {dates} dates" if dates > MAX_DATES else ""
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, title=note)


def _day(seconds: Any) -> str:
    if seconds < 0:
        return "undated"
    return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))
