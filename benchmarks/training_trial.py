"""Trains the multitemporal reference model on three real places, and scores it on two others beside the baselines.

python benchmarks/training_trial.py PIXELS [STEPS]

PIXELS holds the folders worldcereal-series and biomassters-finland. The places share six bands at 20 m.
"""

import itertools
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import rasterio
import torch

sys.path.append(str(Path(__file__).parents[1] / "docs/examples"))

from models import SeriesGan
from sen12builder.bands import DAY_S, Scl
from sen12builder.imaging.filters import shrink
from sen12builder.masks.masker import Masker
from sen12builder.methods import METHODS
from sen12builder.recipe import Recipe
from sen12builder.sites.site import Site, square
from sen12builder.sites.splits import fit_blocks
from sen12builder.sources.assembly import assembling
from sen12builder.storage.addresses import locate
from sen12builder.store.frames import NO_PARTNER, Acquisition, OpticalFrame, RadarFrame, Timeline
from sen12builder.store.manifest import Manifest
from sen12builder.store.state import Days, SiteState
from sen12builder.torch import Loader, Sen12Dataset, evaluate
from train import Training, batches

BANDS = ("B05", "B06", "B07", "B8A", "B11", "B12")
BANDS_IN_BIOMASSTERS = [3, 4, 5, 7, 8, 9]
SPLITS = {"belgium-a": "train", "tanzania": "train", "0060c0a5": "train", "belgium-c": "test", "000aa810": "test"}
# Finland has one date a month.
OPTIONS = SeriesGan.data | {"patch": 32, "max_days": 125, "max_snow_change": 1}
CLOUDY_PERCENT = 20
MAX_RADAR_DAYS = 6
BATCH_SIZE = 8
LEARNING_RATE = 1e-3


def worldcereal(folder):
    """Optical pixels with their SCL, and hundredths of a dB, each by POSIX time."""

    def by_time(names):
        images = []
        for name in names:
            with rasterio.open(folder / f"{name}.tif") as file:
                images.append(file.read())
                times = [datetime.fromisoformat(text).replace(tzinfo=UTC) for text in file.descriptions]
        return {int(time.timestamp()): image for time, image in zip(times, np.stack(images, 1), strict=True)}

    optical = by_time([f"s2_{band}" for band in (*BANDS, "SCL")])
    radar = {time: image / 100 for time, image in by_time(["s1_VV", "s1_VH"]).items()}
    return {time: (image[:-1], image[-1]) for time, image in optical.items()}, radar


def biomassters(folder):
    """The same. Its months have no year, so they are given the middle of those of 2020 and 2021."""
    optical, radar = {}, {}
    for path in sorted(folder.glob("s2_*.tif")):
        years, month = divmod(8 + int(path.stem[-2:]), 12)
        time = int(datetime(2020 + years, month + 1, 15, tzinfo=UTC).timestamp())
        with rasterio.open(path) as s2, rasterio.open(path.with_name(path.name.replace("s2", "s1"))) as s1:
            pixels = s2.read()[:, ::2, ::2]
            radar[time] = 100 * shrink(s1.read((1, 2)), 2)
        optical[time] = pixels[BANDS_IN_BIOMASSTERS], np.where(pixels[-1] > CLOUDY_PERCENT, Scl.CLOUD, Scl.VEGETATION)
    return optical, radar


def store_place(location, recipe, masker, name, optical, radar):
    dates = {time: pair for time, pair in sorted(optical.items()) if pair[0].min() > 0}
    passes = {time: image for time, image in sorted(radar.items()) if abs(image).max() < 10_000}
    gaps = abs(np.subtract.outer(list(dates), list(passes)))
    partners = np.where(gaps.min(1) <= MAX_RADAR_DAYS * DAY_S, gaps.argmin(1), NO_PARTNER).tolist()
    valid = np.ones(next(iter(passes.values())).shape[1:], bool)
    site = Site(name, square(32631, 500_000, 5_000_000, len(valid)), name, SPLITS[name])
    with assembling(location, site, recipe, masker) as assembler:
        for time, (pixels, scl) in dates.items():
            frame = OpticalFrame(Acquisition(time), pixels.astype("uint16"), valid, scl.astype("uint8"))
            assembler.add(assembler.prepare_optical(frame))
        for time, image in passes.items():
            assembler.add(assembler.prepare_radar(RadarFrame(Acquisition(time), image.round().astype("int16"), valid)))
        timeline = Timeline(range(len(dates)), range(len(passes)), partners)
        assembler.writer.publish(assembler.finish(timeline, SiteState(Days.asked_by(recipe))))


def store_places(pixels, root):
    masker = Masker.of("scl", BANDS)
    recipe = Recipe(start="2017", end="2021", every="all", bands=BANDS, masker=masker.name)
    Manifest(recipe, fit_blocks([], recipe), masker.version).save(locate(root))
    for name in SPLITS:
        series = pixels / "worldcereal-series" / name
        frames = worldcereal(series) if series.is_dir() else biomassters(pixels / "biomassters-finland" / name)
        store_place(locate(root), recipe, masker, name, *frames)


def main(pixels, steps=3000):
    with tempfile.TemporaryDirectory() as root:
        store_places(Path(pixels), root)
        torch.manual_seed(0)
        data = Sen12Dataset(root, "train", random_crops=True, **OPTIONS)
        print(data)
        model = SeriesGan(len(BANDS), width=16, blocks=4)
        training = Training(model, int(steps), LEARNING_RATE, anneal=True)
        with Loader(data, BATCH_SIZE, shuffle=True, flips=True, turns=True, workers=1) as loader:
            for batch in itertools.islice(batches(loader), int(steps)):
                training.learn_from(batch)
        methods = {"series-gan": model, "least-cloudy": "least-cloudy"} | {name: name for name in METHODS}
        for site in (name for name, split in SPLITS.items() if split == "test"):
            found = evaluate(root, methods, where={"site": site}, quiet=True, **OPTIONS)
            print(site, found.heading, found.table("markdown"), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
