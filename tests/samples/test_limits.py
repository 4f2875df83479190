import numpy as np
import pytest

from sen12builder.errors import InputError
from sen12builder.torch import PRESETS, Sen12Dataset
from simulated import Place, store


def test_one_orbit_is_preferred_and_gaps_in_radar_give_no_nan(tmp_path):
    place = Place("a", 2, 45, dates=9, days_apart=8, orbits=(10, 11))
    for date in place.series:
        date.power[:, :12] = np.nan
    store(tmp_path / "out", [place])

    def days(**limits):
        return Sen12Dataset(tmp_path / "out", "all", inputs=2, **limits)[1]["days"].tolist()

    assert (days(), days(same_orbit="ignore")) == ([-16, 16], [-8, 8])
    with pytest.raises(InputError, match=r"3 because too few share the target's orbit"):
        Sen12Dataset(tmp_path / "out", "all", inputs=5, same_orbit="require")
    assert all(Sen12Dataset(tmp_path / "out", "all", scaling=name)[0]["s1"].isfinite().all() for name in PRESETS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"max_days": 5},
            r"Of 56 dates.*\n  \d+ because the target is not clear.*\n  \d+ because fewer than 3 other dates lie",
        ),
        ({"input_cloud": (0.001, 0.002)}, r"\d+ because too few other dates have a cloud cover"),
        ({"max_radar_days": 1}, "because the target has no radar"),
        ({"where": {"name": "mars"}}, "removed all 4 sites"),
        ({"where": {"nmae": "x"}}, "Did you mean 'name'"),
        ({"bands": ["B10"]}, "no L2A band 'B10'"),
        ({"patch": 512}, "wider than the sites"),
        ({"input": 2}, "Did you mean 'inputs'"),
        ({"task": "monotemporal", "inputs": 5}, "`inputs=5` is for `task='multitemporal'`"),
        ({"task": "sar2optical", "past_only": True}, "`past_only` has no effect"),
        ({"bands": []}, "Choose from: B01"),
        ({"where": "lat > 0"}, "a function such as"),
        ({"transforms": [abs]}, "one function"),
    ],
)
def test_no_sample_says_why(dataset, options, message):
    with pytest.raises(InputError, match=message):
        Sen12Dataset(dataset, "all", **options)


def test_sites_are_filtered_by_their_properties(dataset):
    for where in ({"name": ["iowa", "parana"]}, lambda site: site["lon"] < 0):
        assert {
            sample["site"]
            for sample in Sen12Dataset(dataset, "all", task="sequence", patch=32, stride=999, where=where)
        } == {"iowa", "parana"}
