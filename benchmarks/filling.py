"""Scores each method of `fill` on a site's clear dates, with part or all of each hidden in turn.

python benchmarks/filling.py DATASET [--methods auto,median] [--picture FILE]
"""

import argparse
import time

import numpy as np
from scipy.ndimage import gaussian_filter

import sen12builder
from sen12builder.bands import Mask
from sen12builder.fill import fill_gaps
from sen12builder.imaging.colours import shown_bands, true_colour
from sen12builder.methods import METHODS

CLEAR_SHARE = 0.99
HIDDEN_SHARES = (0.3, 0.7)
CLOUD_REFLECTANCE = 8000


def cases(site, *, whole):
    """Each clear date, with what is hidden of it: seeded blobs of about a tenth of the site's side."""
    rng = np.random.default_rng(0)
    shape = site.mask.shape[1:]
    for date in np.flatnonzero((site.mask == Mask.CLEAR).mean(("y", "x")) >= CLEAR_SHARE):
        field = gaussian_filter(rng.normal(size=shape), shape[0] / 10)
        yield date, field <= np.quantile(field, 1 if whole else rng.uniform(*HIDDEN_SHARES))


def filled(site, date, hidden, method):
    """The date as a method restores it, and the CPU seconds that this took."""
    clouded = site.copy()
    clouded["s2"], clouded["mask"] = site.s2.copy(), site.mask.copy()
    clouded.s2.values[date][:, hidden] = CLOUD_REFLECTANCE
    # A second date of the same day would give the answer away.
    clouded.mask.values[site.time.dt.date == site.time.dt.date[date]] = Mask.THICK
    clouded.mask.values[date] = np.where(hidden, Mask.THICK, site.mask.values[date])
    began = time.process_time()
    result = fill_gaps(clouded, site.time.values[date], method)
    return result.s2.values[0], time.process_time() - began


def score(site, method, *, whole):
    """The mean over dates of the RMSE in the hidden pixels, and of the seconds."""
    found = []
    for date, hidden in cases(site, whole=whole):
        image, seconds = filled(site, date, hidden, method)
        errors = (image.astype(float) - site.s2.values[date])[:, hidden & (site.mask.values[date] == Mask.CLEAR)]
        found.append((np.sqrt(np.square(errors).mean()) / 10_000, seconds))
    return np.mean(found, 0)


def draw(sites, methods, path):
    from matplotlib import pyplot

    columns = 2 + len(methods)
    size = (1.7 * columns, 1.75 * len(sites) + 0.2)
    figure, rows = pyplot.subplots(len(sites), columns, figsize=size, squeeze=False, layout="constrained")
    for site, axes in zip(sites, rows, strict=True):
        own = list(cases(site, whole=False))
        date, hidden = own[len(own) * 2 // 3]
        truth = site.s2.values[date]
        images = {"hidden": np.where(hidden, CLOUD_REFLECTANCE, truth), "truth": truth}
        images |= {method: filled(site, date, hidden, method)[0] for method in methods}
        for axis, (title, image) in zip(axes, images.items(), strict=True):
            axis.imshow(true_colour(1.6 * image[shown_bands(list(site.band.values))] / 10_000))
            axis.set(xticks=[], yticks=[], title=title if site is sites[0] else "")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--picture")
    given = parser.parse_args()
    methods = given.methods.split(",")
    sites = [dataset.site(dataset.site_ids[0]).load() for dataset in map(sen12builder.open, given.datasets)]
    for name, site in zip(given.datasets, sites, strict=True):
        print(f"{name}: {len(list(cases(site, whole=True)))} clear dates of {site.sizes['y']} px")
        for method in methods:
            (partly, seconds), (wholly, _) = (score(site, method, whole=whole) for whole in (False, True))
            print(f"  {method:<14} RMSE {partly:.4f} partly hidden, {wholly:.4f} wholly; {seconds:.3f} s a date")
    if given.picture:
        draw(sites, methods, given.picture)


if __name__ == "__main__":
    main()
