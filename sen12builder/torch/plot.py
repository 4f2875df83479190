"""Draws a sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sen12builder.bands import TRUE_COLOUR, Array
from sen12builder.imaging.colours import MASK_LEGEND, mask_colour, radar_colour, true_colour
from sen12builder.samples.scaling import Scaling
from sen12builder.torch.stacking import Sample

MAX_DATES = 12


def plot_sample(
    sample: Sample, bands: Sequence[str], scaling: Scaling, show_titles: bool, suptitle: str | None
) -> Figure:
    """Rows of optical, radar and mask; a column for each input, then the target and any prediction."""
    values = {key: value.detach().cpu().numpy() if hasattr(value, "detach") else value for key, value in sample.items()}
    shown = [bands.index(band) for band in TRUE_COLOUR] if set(TRUE_COLOUR) <= set(bands) else [0] * 3

    def column(
        title: str, s2: Any, s1: Any = None, percentiles: Any = None, mask: Any = None
    ) -> tuple[str, list[Array | None]]:
        return title, [
            None if s2 is None else true_colour(scaling.reflectance(s2)[shown]),
            None if s1 is None else radar_colour(scaling.decibels(s1, percentiles)),
            None if mask is None else mask_colour(mask),
        ]

    columns = [
        column(
            _day(time),
            *(values[key][step] if key in values else None for key in ("s2", "s1", "s1_percentiles", "mask")),
        )
        for step, time in enumerate(values["time"][:MAX_DATES])
        if time
    ]
    if "target_time" in values:
        layers = (values[key] for key in ("target", "target_s1", "target_s1_percentiles", "target_mask"))
        columns.append(column(f"target, {_day(values['target_time'])}", *layers))
    if "prediction" in values:
        columns.append(column("prediction", values["prediction"]))
    figure, axes = pyplot.subplots(
        3, len(columns), figsize=(2.3 * len(columns), 7.2), squeeze=False, layout="constrained"
    )
    for own, (title, pictures) in zip(axes.T, columns, strict=True):
        for axis, picture in zip(own, pictures, strict=True):
            axis.set(xticks=[], yticks=[], frame_on=picture is not None)
            if picture is not None:
                axis.imshow(picture)
        own[0].set_title(title if show_titles else "", fontsize=10)
    for axis, label in zip(axes[:, 0], ("optical", "radar", "mask"), strict=True):
        axis.set_ylabel(label if show_titles else "")
    if show_titles:
        dates = int(np.count_nonzero(values["time"]))
        keys = [Patch(color=f"#{bytes(colour).hex()}", label=name) for name, colour in MASK_LEGEND.items()]
        note = f"The first {MAX_DATES} of {dates} dates" * (dates > MAX_DATES)
        figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, title=note)
    if suptitle:
        figure.suptitle(suptitle)
    return figure


def _day(seconds: Any) -> str:
    return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))
