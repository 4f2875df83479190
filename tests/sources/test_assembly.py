import numpy as np
import pytest

import sen12builder
from helpers import Place, build, run
from sen12builder.errors import InputError
from sen12builder.torch import Sen12Dataset


def test_a_build_measures_shifts_and_the_dataset_filters_on_them(provider, tmp_path):
    place = Place("a", 2, 45, size=192, dates=9)
    for number, date in enumerate(place.series):
        layers = {band: np.roll(pixels, (2, 0) if number == 4 else 0, (0, 1)) for band, pixels in date.l2a.items()}
        provider.archive.add_optical(place.area, date.time, layers)
        provider.archive.add_radar(place.area, date.radar_time, np.roll(date.power, 3 - 4 * (number == 0), 2))
    build(provider, tmp_path, [place], size=192)
    site = sen12builder.open(tmp_path / "out").site("a")
    np.testing.assert_allclose(site.s2_shift[[1, 4], :2], [[0, 0], [0, -2]], atol=0.3)
    np.testing.assert_allclose(site.s1_shift[:2, :2], [[-4, 0], [0, 0]], atol=0.3)
    np.testing.assert_allclose(site.sensor_shift[:2], [3, 0], atol=0.5)
    assert np.isnan(site.s2_shift[6].sel(shift_part="east")) and "between sensors median " in run(
        "info", tmp_path / "out"
    )
    assert [len(Sen12Dataset(tmp_path / "out", "all", max_shift=most)) for most in (None, 1)] == [3, 2]
    with pytest.raises(InputError, match="max_sensor_shift"):
        Sen12Dataset(tmp_path / "out", "all", max_sensor_shift=1)
