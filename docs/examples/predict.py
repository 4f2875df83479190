"""Applies a trained model to a whole site: python predict.py model.pt DATASET SITE 2023-06-14 clear.tif"""

import argparse

import sen12builder
from models import load
from sen12builder.fill import fill_gaps


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "dataset", "site", "day", "out"):
        parser.add_argument(name)
    given = parser.parse_args(argv)
    model, options = load(given.model)
    try:
        site = sen12builder.open(given.dataset).site(given.site)
        image = fill_gaps(site, given.day, model, **options).s2[0]
    except sen12builder.InputError as error:
        parser.error(str(error))
    image.attrs = {"long_name": tuple(image.band.values), "scale_factor": 1 / 10_000}
    image.rio.write_nodata(0).rio.to_raster(given.out, driver="COG")
    print(f"Wrote {given.out} for {given.day}")


if __name__ == "__main__":
    main()
