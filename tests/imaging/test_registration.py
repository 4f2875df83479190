import numpy as np
import pytest
import rasterio
from scipy import ndimage

from helpers import SHARED, needs_shared
from sen12builder.imaging.registration import measure, measure_series, optical_edges, radar_edges
from simulated import Place

PIXELS = SHARED / "data/pixels"


def read(path):
    with rasterio.open(path) as file:
        return file.read().astype("float32")


def moved(image, east, north):
    return ndimage.shift(image, (*[0] * (image.ndim - 2), -north, east), mode="reflect")


def random_shift(rng):
    length, angle = rng.uniform(0.5, 3), rng.uniform(0, 2 * np.pi)
    return np.array([length * np.cos(angle), length * np.sin(angle)])


def of_optical(bands):
    return optical_edges(bands.clip(1), np.ones(bands.shape[1:], bool))


def of_radar(decibels):
    return radar_edges(np.nan_to_num(100 * decibels).astype("int16"), np.isfinite(decibels).all(0))


@needs_shared
@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.parametrize(
    ("pattern", "bands", "least_known"),
    [("sen12mscrts-l1c-series/*.tif", [3, 7], 18), ("biomassters-finland/0060c0a5/s2_*", [2, 6], 9)],
)
def test_shifts_put_into_real_optical_dates_are_recovered_or_unknown(pattern, bands, least_known):
    frames, rng, errors = ([read(path)[bands] for path in sorted(PIXELS.glob(pattern))], np.random.default_rng(0), [])
    spectra = list(map(of_optical, frames))
    for number, own in enumerate(measure_series(spectra)[0]):
        put = random_shift(rng)
        found = measure_series([of_optical(moved(frames[number], *put)), *spectra[:number], *spectra[number + 1 :]])[0][
            0
        ]
        # Real dates are a little off already.
        errors.append(np.hypot(*(found[:2] - put - np.nan_to_num(own[:2]))))
    print(f"{np.isfinite(errors).sum()} of {len(errors)} known, largest error {np.nanmax(errors):.2f} px")
    assert np.isfinite(errors).sum() >= least_known and np.nanmax(errors) < 0.3


@needs_shared
def test_shifts_put_between_real_sensors_are_recovered_or_unknown():
    rng, answered = np.random.default_rng(0), 0
    for folder in sorted((PIXELS / "terramesh").iterdir()):
        optical, radar = (
            of_optical(read(folder / "s2_l2a.tif")[[3, 7]] - 1000 * ("433D" in folder.name)),
            read(folder / "s1_rtc.tif"),
        )
        puts = np.array([random_shift(rng) for _ in range(8)])
        # A real pair has an offset of its own, to which the shifts are added.
        own = measure(of_radar(radar), optical)
        found = np.array([measure(of_radar(moved(radar, *put)), optical)[:2] for put in puts])
        errors = np.hypot(*(found - puts - np.nan_to_num(own[:2])).T)
        print(folder.name, own, errors.round(2))
        assert not (errors > 1).any()
        answered += np.isfinite(errors).all()
    assert answered >= 3


def test_no_texture_and_unrelated_ground_are_unknown():
    rng = np.random.default_rng(0)
    flat, stripes = (
        np.full((2, 128, 128), 900, "float32"),
        np.broadcast_to(900 + 400 * (np.arange(128) > 60), (2, 128, 128)),
    )
    for image in (flat, stripes):
        assert (
            measure(
                of_optical(image + rng.normal(0, 9, flat.shape)), of_optical(image + rng.normal(0, 9, flat.shape))
            ).length
            is None
        )
    assert measure(of_optical(flat), of_optical(flat)).length is None
    places = [
        of_optical(np.array([Place("", 2, 45, seed=seed, dates=1).series[0].bands["B08"]], "float32"))
        for seed in (1, 4, 8, 11, 15)
    ]
    assert all(shift.length is None for shift in measure_series(places)[0])
