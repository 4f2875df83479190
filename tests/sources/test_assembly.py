import numpy as np
import pytest

import sen12builder
from helpers import run
from sen12builder.errors import InputError
from sen12builder.torch import Sen12Dataset
from simulated import Place, store


def test_shifts_are_measured_and_the_dataset_filters_on_them(tmp_path):
    place = Place("a", 2, 45, size=192, dates=9)
    for image in (*place.series[4].bands.values(), place.series[4].scl):
        image[:] = np.roll(image, 2, axis=0)
    for number, date in enumerate(place.series):
        date.power[:] = np.roll(date.power, -1 if number == 0 else 3, axis=2)
    store(tmp_path / "out", [place])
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
