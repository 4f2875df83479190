"""Small simulated copies of the published benchmarks, in their own layouts."""

import json
from datetime import date, timedelta

import numpy as np
import rasterio
from affine import Affine

from simulated import Place

DEGREES = Affine(8.983152841195215e-05, 0, 12.712508743217409, 0, -8.983152841195215e-05, 42.07547094064697)
METRES = Affine(10, 0, 704342.595787463, 0, -10, 5631401.982979552)


def write_tif(path, pixels, transform=METRES):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = pixels.shape
    crs = "EPSG:4326" if transform.a < 1 else "EPSG:32631"
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, pixels.dtype) as image:
        image.write(pixels)
    return path


def series(dates, seed=0, size=64):
    """13 bands of reflectance x 10000, and dB."""
    place = Place("", 12.7, 42, size=size, dates=dates, seed=seed)
    optical = [np.insert(place.optical_frame(n).pixels, 10, 12, axis=0) for n in range(dates)]
    radar = [(place.radar_frame(n).pixels / 100).astype("float32") for n in range(dates)]
    return optical, radar


def sen12ms_cr_ts(root, group, region, optical, radar, *, patch=0, days=None):
    days = days or [date(2018, 1, 6) + timedelta(12 * number) for number in range(len(optical))]
    for sensor, images, later in (("s2", optical, 0), ("s1", radar, 4)):
        for number, pixels in enumerate(images):
            name = f"{sensor}_{group}_{region}_ImgNo_{number}_{days[number] + timedelta(later)}_patch_{patch}.tif"
            write_tif(root / group / str(region) / sensor.upper() / str(number) / name, pixels, DEGREES)
    return root


def sen12ms_cr(root, group, region, cloudy, clear, radar, patch=1):
    for kind, pixels in {"s2_cloudy": cloudy, "s2": clear, "s1": radar}.items():
        write_tif(root / f"{group}_{kind}" / f"{kind}_{region}" / f"{group}_{kind}_{region}_p{patch}.tif", pixels)
    return root


def allclear(root, region, optical, flags, radar):
    """Each maps a day of 2022 to its image. `flags` are cloud and shadow."""

    def saved(kind, day, pixels):
        name = f"{region}_{kind}_{day.year}_{day.month}_{day.day}_median.tif"
        path = write_tif(root / "data" / region / f"{day.year}_{day.month}" / kind / name, pixels.astype("float64"))
        return [f"{day} 00:00:00", str(path)]

    for day, (cloud, shadow) in flags.items():
        saved("cld_shdw", day, np.stack([100 * cloud, cloud, 0 * cloud, 0 * cloud, shadow]))
    return {
        kind: {day: saved(kind, day, pixels) for day, pixels in images.items()}
        for kind, images in (("s2_toa", optical), ("s1", radar))
    }


def allclear_metadata(root, split, entries, name="tx3_s2-s1_100pct"):
    """An entry is a region, its files, the days of the inputs, and the target's."""
    for folder in ("rois", "datasets"):
        (root / "metadata" / folder).mkdir(parents=True, exist_ok=True)
    (root / f"metadata/rois/{split}_rois_3k.txt").write_text("\n".join(entry[0] for entry in entries))
    listed = {
        f"{region}_{target}": {
            "roi": [region, [50.8, 5.9]],
            "s2_toa": [files["s2_toa"][day] for day in inputs],
            "target": [files["s2_toa"][target]],
            "s1": list(files["s1"].values()),
        }
        for region, files, inputs, target in entries
    }
    path = root / f"metadata/datasets/{split}_{name}.json"
    path.write_text(json.dumps(listed))
    return path
