"""Scores the default masker on real pixels, times it, and draws contact sheets.

python benchmarks/mask_quality.py PIXELS [--dataset DATASET ...] [--sheets FOLDER]

PIXELS is a folder of the public samples that docs/masks.md credits.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import rasterio
import xarray as xr
from PIL import Image, ImageDraw

import sen12builder
from sen12builder.bands import CLEAR_SKY_PERCENT, L1C_BANDS, L2A_BANDS, TRUE_COLOUR
from sen12builder.demo.sky import simulate_sky
from sen12builder.imaging.colours import mask_colour, true_colour
from sen12builder.masks import compute_clear_sky, compute_masks

FOUR_BANDS = ("B02", "B03", "B04", "B08")
# The source does not declare which of its scenes carry the offset; this one does.
TERRAMESH_OFFSETS = {"433D_629L_3_1": 1000}


def read(path):
    with rasterio.open(path) as file:
        return file.read()


def cube(values, bands, days=("2020-06-01",)):
    height, width = values.shape[2:]
    axes = {
        "time": np.array(days, "M8[ns]"),
        "band": list(bands),
        "y": -10.0 * np.arange(height),
        "x": 10.0 * np.arange(width),
    }
    return xr.DataArray(values.clip(1).astype("uint16"), axes, list(axes))


def rome(pixels):
    paths = sorted((pixels / "sen12mscrts-l1c-series").glob("*.tif"))
    return cube(np.stack([read(path) for path in paths]), L1C_BANDS, [path.stem for path in paths])


def is_target(mask, clear_sky):
    return ((mask != 0) | (clear_sky < CLEAR_SKY_PERCENT)).mean((1, 2)) < 0.01


def clear_scenes(pixels):
    scenes = {"city": cube(read(pixels / "cloudsen12-l2a-4band/sample3015.tif")[None], FOUR_BANDS)}
    for folder in sorted((pixels / "terramesh").iterdir()):
        scenes[folder.name] = cube(read(folder / "s2_l2a.tif")[None] - TERRAMESH_OFFSETS.get(folder.name, 0), L2A_BANDS)
    for name, scene in scenes.items():
        print(f"flagged in clear {name}: {(compute_masks(scene).values != 0).mean():.2%}")


def simulated_over_real(name, clear, sun=(150, 40)):
    """Every other clear frame gets simulated cloud, and then the other half does."""
    bands, counts = tuple(clear.band.values), np.zeros((4, 4))
    for half in (0, 1):
        series, truth, rng = clear.copy(deep=True), {}, np.random.default_rng(half)
        for date in range(half, len(clear), 2):
            sky = simulate_sky(rng, clear.shape[-1], rng.uniform(0.08, 0.3), rng.uniform(0.1, 0.4), sun)
            series[date] = (sky.over(clear[date].values / 1e4, bands) * 1e4).clip(1)
            truth[date] = sky.mask
        found = compute_masks(series, sun_azimuth=sun[0], sun_zenith=sun[1]).values
        for date, mask in truth.items():
            counts += np.bincount((4 * mask + found[date]).ravel(), minlength=16).reshape(4, 4)
    scores = 2 * counts.diagonal() / (counts.sum(0) + counts.sum(1))
    print(f"simulated over {len(clear)} frames of {name}: F1 of clear, thick, thin, shadow", scores.round(3))
    return counts


def cost(source):
    for size, dates in ((256, 24), (512, 12), (1024, 6), (2048, 3)):
        grown = np.pad(source.values[:dates], [(0, 0)] * 2 + [(0, size - 256)] * 2, "symmetric")
        series = cube(grown, L1C_BANDS, source.time.values[:dates])
        compute_masks(series[:1])
        began = time.process_time()
        compute_masks(series)
        print(f"{size} px: {(time.process_time() - began) / (dates * size**2 / 1e6):.2f} CPU s a megapixel")


def contact_sheet(path, s2, mask, clear_sky, side=150):
    """Each date beside its mask. Targets have a green label."""
    across = 6 if len(s2) <= 36 else 10
    side = min(side, 950 // across)
    sheet = Image.new("RGB", (across * (2 * side + 6), -(-len(s2) // across) * (side + 14)), "white")
    for date, target in enumerate(is_target(mask, clear_sky)):
        picture = Image.fromarray(true_colour(s2[date].sel(band=list(TRUE_COLOUR)).values / 1e4))
        overlay = mask_colour(mask[date])
        overlay[(mask[date] == 0) & (clear_sky[date] < CLEAR_SKY_PERCENT)] = (0, 200, 255, 255)
        masked = Image.alpha_composite(picture.convert("RGBA"), Image.fromarray(overlay))
        left, top = date % across * (2 * side + 6), date // across * (side + 14)
        sheet.paste(picture.resize((side, side)), (left, top + 12))
        sheet.paste(masked.resize((side, side)), (left + side, top + 12))
        label = f"{str(s2.time.values[date])[:10]}{' TARGET' * int(target)}"
        ImageDraw.Draw(sheet).text((left, top), label, "green" if target else "black")
    sheet.save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pixels", type=Path)
    parser.add_argument("--dataset", type=Path, action="append", default=[])
    parser.add_argument("--sheets", type=Path)
    parser.add_argument("--skip-timing", action="store_true")
    arguments = parser.parse_args()
    clear_scenes(arguments.pixels)
    source = rome(arguments.pixels)
    series = {"rome": (source, compute_masks(source).values, compute_clear_sky(source).values)}
    for path in arguments.dataset:
        dataset = sen12builder.open(path)
        site = dataset.site(dataset.site_ids[0]).load()
        series[site.site] = site.s2, site["mask"].values, site.clear_sky.values
        called_clear = dataset.frames.scl_cloud.values[: site.sizes["time"]] < 0.01
        kept = is_target(*series[site.site][1:])[called_clear]
        print(f"{site.site}: {kept.sum()} of the {len(kept)} dates that SCL calls clear are targets")
    for name, (s2, mask, clear_sky) in series.items():
        if s2.shape[-1] >= 256:
            simulated_over_real(name, s2[is_target(mask, clear_sky)])
        if arguments.sheets:
            contact_sheet(arguments.sheets / f"{name}.png", s2, mask, clear_sky)
    if not arguments.skip_timing:
        cost(source)


if __name__ == "__main__":
    main()
