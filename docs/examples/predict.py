"""Applies a trained model to a whole site: python predict.py model.pt DATASET SITE 2023-06-14 clear.tif"""

import argparse
import math

import numpy as np
import torch

import sen12builder
from models import load
from sen12builder.torch import PRESETS

# As a dataset stores them.
REFLECTANCE_SCALE = 10_000
DB_SCALE = 100
RADAR_NO_DATA = -32768
# The translator halves an image twice.
PATCH_MULTIPLE = 4


def site_inputs(site, day, options):
    """A batch of one that holds the whole site, for the date with radar that is nearest to `day`."""
    scaling = PRESETS[options["scaling"]]
    paired = site.isel(time=site.s1_index.values >= 0)
    by_nearness = np.argsort(abs(paired.time.values - np.datetime64(f"{day}T12")))
    target_date = by_nearness[0]
    if "inputs" in options:
        other_dates = by_nearness[1:]
        input_dates = np.sort(other_dates[: options["inputs"]])
    else:
        input_dates = [target_date]

    def radar(dates):
        decibels = site.s1.values[paired.s1_index.values[dates]]
        percentiles = np.nanpercentile(decibels, (2, 98), axis=(-2, -1))
        stored = np.nan_to_num(DB_SCALE * decibels, nan=RADAR_NO_DATA).round().astype("int16")
        return scaling.radar(stored, np.moveaxis(percentiles, 0, -1).astype("float32"))

    inputs = {
        "s2": scaling.optical(paired.s2[input_dates].values),
        "s1": radar(input_dates),
        "target_s1": radar(target_date),
    }
    batch = {key: torch.from_numpy(value)[None] for key, value in inputs.items()}
    return batch, paired.s2[target_date]


@torch.no_grad()
def blended(model, batch, patch):
    """Windows overlap by half and fade out towards their edges, so that no seam shows."""
    size = batch["s1"].shape[-1]
    patch = min(patch, size - size % PATCH_MULTIPLE)
    steps = math.ceil((size - patch) / (patch / 2))
    starts = np.linspace(0, size - patch, steps + 1).round().astype(int)
    fade = torch.hann_window(patch + 2, periodic=False)[1:-1]
    fade = fade[:, None] * fade
    total = torch.zeros(batch["s2"].shape[-3:])
    weights = torch.zeros(size, size)
    for top in starts:
        for left in starts:
            window = np.s_[..., top : top + patch, left : left + patch]
            cropped = {key: value[window] for key, value in batch.items()}
            total[window] += fade * model(cropped)[0]
            weights[window] += fade
    return total / weights


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "dataset", "site", "day", "out"):
        parser.add_argument(name)
    given = parser.parse_args(argv)
    model, options = load(given.model)
    site = sen12builder.open(given.dataset).site(given.site)
    batch, frame = site_inputs(site, given.day, options)
    predicted = blended(model, batch, options["patch"])
    reflectance = PRESETS[options["scaling"]].reflectance(predicted).numpy()
    # From 1, because 0 means no data.
    stored = (REFLECTANCE_SCALE * reflectance).round().clip(1, 65535).astype("uint16")
    image = frame.copy(data=stored)
    image.attrs = {"long_name": tuple(image.band.values), "scale_factor": 1 / REFLECTANCE_SCALE}
    image.rio.write_nodata(0).rio.to_raster(given.out, driver="COG")
    print(f"Wrote {given.out} for {frame.time.dt.date.item()}")


if __name__ == "__main__":
    main()
