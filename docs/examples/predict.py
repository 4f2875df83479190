"""Applies a trained model to a whole site: python predict.py model.pt DATASET SITE 2023-06-14 clear.tif"""

import argparse

import numpy as np
import torch

import sen12builder
from models import load
from sen12builder.torch import PRESETS


def site_inputs(site, day, options):
    """A batch of one that holds the whole site, for the date with radar that is nearest to `day`."""
    scaling = PRESETS[options["scaling"]]
    paired = site.isel(time=site.s1_index.values >= 0)
    nearest = np.argsort(abs(paired.time.values - np.datetime64(f"{day}T12")))
    dates = np.sort(nearest[1 : 1 + options["inputs"]]) if "inputs" in options else nearest[:1]

    def radar(numbers):
        decibels = site.s1.values[paired.s1_index.values[numbers]]
        percentiles = np.moveaxis(np.nanpercentile(decibels, (2, 98), (-2, -1)), 0, -1).astype("float32")
        return scaling.radar(np.nan_to_num(100 * decibels, nan=-32768).round().astype("int16"), percentiles)

    inputs = {"s2": scaling.optical(paired.s2[dates].values), "s1": radar(dates), "target_s1": radar(nearest[0])}
    return {key: torch.from_numpy(value)[None] for key, value in inputs.items()}, paired.s2[nearest[0]]


@torch.no_grad()
def blended(model, batch, patch):
    """Windows overlap by half and fade out towards their edges, so that no seam shows."""
    size = batch["s1"].shape[-1]
    patch = min(patch, size // 4 * 4)
    starts = np.linspace(0, size - patch, -(-2 * (size - patch) // patch) + 1).round().astype(int)
    fade = torch.hann_window(patch + 2, periodic=False)[1:-1]
    fade = fade[:, None] * fade
    total, weights = torch.zeros(batch["s2"].shape[-3:]), torch.zeros(size, size)
    for top in starts:
        for left in starts:
            window = np.s_[..., top : top + patch, left : left + patch]
            total[window] += fade * model({key: value[window] for key, value in batch.items()})[0]
            weights[window] += fade
    return total / weights


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "dataset", "site", "day", "out"):
        parser.add_argument(name)
    given = parser.parse_args(argv)
    model, options = load(given.model)
    batch, frame = site_inputs(sen12builder.open(given.dataset).site(given.site), given.day, options)
    reflectance = PRESETS[options["scaling"]].reflectance(blended(model, batch, options["patch"])).numpy()
    image = frame.copy(data=(1e4 * reflectance).round().clip(1, 65535).astype("uint16"))
    image.attrs = {"long_name": tuple(image.band.values), "scale_factor": 1e-4}
    image.rio.write_nodata(0).rio.to_raster(given.out, driver="COG")
    print(f"Wrote {given.out} for {frame.time.dt.date.item()}")


if __name__ == "__main__":
    main()
