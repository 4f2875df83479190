import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import default_collate

import sen12builder
from helpers import loaded
from sen12builder import InputError
from sen12builder.fill import fill_gaps
from sen12builder.methods import METHODS
from sen12builder.torch import Sen12Dataset, baselines, evaluate
from simulated import as_cube

HIDDEN = np.s_[..., 10:50, 20:]


def site_of(s2, mask, s1=None):
    cube = as_cube(np.rint(s2).astype("uint16"), [f"B{number}" for number in range(s2.shape[1])])
    site = xr.Dataset({"s2": cube, "mask": (("time", "y", "x"), np.asarray(mask, "uint8"))})
    if s1 is not None:
        site["s1"] = xr.DataArray(s1, {"s1_time": cube.time.values}, ("s1_time", "pol", "y", "x"))
    return site


@pytest.fixture
def fields():
    """Three crops in fields of 8 px, whose brightness jumps from date to date. The middle date has a cloud."""
    rng = np.random.default_rng(0)
    crop = rng.integers(3, size=(8, 8)).repeat(8, 0).repeat(8, 1)
    truth = rng.uniform(500, 4000, (5, 4, 3))[..., crop] + rng.normal(0, 10, (5, 4, 64, 64))
    radar = np.array([[-6, -12, -18], [-20, -14, -26]])[:, crop] + rng.normal(0, 1, (5, 2, 64, 64))
    s2, mask = truth.copy(), np.zeros((5, 64, 64))
    s2[2][HIDDEN], mask[2][HIDDEN] = 9000, 1
    return site_of(s2, mask, radar), truth[2]


def error_of(fields, method):
    site, truth = fields
    return np.sqrt(np.square(fill_gaps(site, site.time[2], method).s2.values[0] - truth)[HIDDEN].mean())


@pytest.mark.parametrize(("method", "most"), [("auto", 0.03), ("closest-fit", 0.4), ("sparse", 0.7)])
def test_the_visible_part_and_the_radar_tell_what_time_cannot(fields, method, most):
    assert error_of(fields, method) < most * error_of(fields, "interpolation")


def test_radar_alone_fills_ground_that_no_date_shows(fields):
    site, truth = fields
    filled = fill_gaps(site.isel(time=[2]))
    assert np.median(abs(filled.s2.values[0] - truth)[HIDDEN]) < 150
    assert (filled.filled[HIDDEN] == 2).all() and (filled.days_to_clear[HIDDEN] == 65535).all()


def test_wavelet_fusion_keeps_the_colours_and_adds_radars_detail(fields):
    site, _ = fields
    line, fused = (fill_gaps(site, "2023-05-20", name).s2.values[0] for name in ("interpolation", "ihs-wavelet"))
    np.testing.assert_allclose(fused / fused.mean(0), line / line.mean(0), atol=0.01)
    assert fused.mean() == pytest.approx(line.mean(), rel=0.02) and abs(fused - line.astype(int)).mean() > 10


@pytest.mark.parametrize(("kind", "gain", "glow"), [(2, 0.6, 1500), (3, 0.3, 0)])
def test_ground_under_thin_cloud_and_shadow_is_evidence(fields, kind, gain, glow):
    site, _ = fields
    ground = site.s2.values[0].astype(float)
    truth = ground + np.random.default_rng(1).normal(0, 150, (64, 64))
    errors = {}
    for own in (1, kind):
        series = site_of(
            np.stack([ground, gain * truth + glow, ground]), np.array([0, own, 0])[:, None, None] * np.ones((64, 64))
        )
        errors[own] = (fill_gaps(series).s2.values[1] - truth).std()
    assert errors[kind] < 0.6 * errors[1]


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from(list(METHODS)), st.integers(1, 4), st.floats(0, 1))
def test_what_was_seen_is_kept_and_nothing_under_thick_cloud_is_used(seed, method, dates, cloudy):
    rng = np.random.default_rng(seed)
    s2 = rng.integers(1, 5000, (dates, 2, 40, 36))
    mask = (rng.random((dates, 5, 4)) < cloudy).repeat(8, 1).repeat(9, 2).astype("uint8")
    mask[:, 0], s2[:, :, 0] = 255, 0
    radar = rng.normal(-12, 3, (dates, 2, 40, 36)) * np.where(rng.random((dates, 1, 1, 1)) < 0.3, np.nan, 1)
    one, other = (
        fill_gaps(site_of(np.where(mask[:, None] == 1, cloud, s2), mask, radar), method=method)
        for cloud in (6000, 9000)
    )
    np.testing.assert_array_equal(one.s2.where(mask[:, None] == 0, 0), s2 * (mask[:, None] == 0))
    assert ((one.s2 > 0) == (mask[:, None] != 255)).all() and ((one.filled == 0) == (mask == 0)).all()
    if (one.filled != 2).all():
        xr.testing.assert_identical(one, other)


def test_composites_by_hand():
    site = site_of(np.reshape([100, 200, 900, 700, 400], (5, 1, 1, 1)), np.reshape([0, 0, 1, 0, 0], (5, 1, 1)))
    found = {name: fill_gaps(site, "2023-05-22", name).s2.item() for name in ("interpolation", "mosaic", "median")}
    assert found == {"interpolation": 450, "mosaic": 350, "median": 300}
    assert fill_gaps(site, "2023-05-22", "median", period_days=25).s2.item() == 450
    steps = fill_gaps(site, every="20d", start="2023-05", method="interpolation")
    assert steps.s2.values.ravel().tolist() == [100, 450, 400] and steps.days_to_clear.values.ravel().tolist() == [
        0,
        10,
        0,
    ]


@pytest.mark.parametrize("name", ["interpolation", "mosaic"])
def test_the_baselines_in_torch_are_the_same_methods(dataset, name):
    data = Sen12Dataset(dataset, "all", scaling="pix2pix", patch=128)
    batch = default_collate([data[number] for number in (0, 7, -1)])
    is_seen = (batch["mask"] == 0).any(1, keepdim=True)
    ours, theirs = baselines.by_method(name, data.scaling, batch), baselines.BASELINES[name](batch)
    torch.testing.assert_close(ours * is_seen, theirs * is_seen, atol=1e-5, rtol=0)


def test_every_method_is_a_baseline(dataset):
    options = {"split": "all", "where": {"name": "loire"}, "patch": 64, "stride": 192, "metrics": "rmse"}
    found = evaluate(dataset, list(METHODS), **options).frame.groupby("method")["rmse/all"].mean()
    assert len(found) == 7 and (found < 0.15).all()
    series = evaluate(dataset, ["auto", "interpolation"], task="sequence", **options).frame
    auto, line = series.groupby("method")["rmse/thin"].mean()
    assert auto < line


def test_a_model_gets_the_inputs_that_it_was_trained_on(dataset):
    options = {"inputs": 2, "patch": 256, "scaling": "cyclegan", "bands": "B08,B04"}
    sample = Sen12Dataset(dataset, "all", where={"name": "loire"}, max_snow_change=1, **options)[1]
    seen = []

    class Model(torch.nn.Dropout):
        def forward(self, batch):
            seen.append(batch | {"training": self.training})
            return batch["s2"][:, 0]

    site = loaded(dataset, "loire").copy(deep=True)
    day = np.datetime64(int(sample["target_time"]), "s")
    site.mask.loc[day] = 1
    model = Model()
    filled = fill_gaps(site, day, model, **options)
    for key in ("s2", "s1", "mask", "days", "time", "s1_time", "target_s1", "s1_percentiles"):
        torch.testing.assert_close(seen[0][key][0], sample[key], atol=1e-5, rtol=0)
    assert model.training and not seen[0]["training"]
    first = site.s2.sel(time=np.datetime64(int(sample["time"][0]), "s"), band=["B08", "B04"])
    np.testing.assert_array_equal(filled.s2[0], first.clip(1, 10_000))


@pytest.mark.parametrize("options", [{"task": "sar2optical"}, {"task": "sequence", "length": 3}])
def test_windows_fade_into_each_other(options):
    ramp = np.broadcast_to(np.linspace(-25, 0, 200), (3, 2, 50, 200))
    site = site_of(np.ones((3, 2, 50, 200)), np.ones((3, 50, 200)), ramp)

    def level_of_window(batch):
        images = batch["s1"].mean((-2, -1), keepdim=True).expand_as(batch["s1"])
        return images if "present" in batch else images[:, 0]

    image = fill_gaps(site, "2023-05-10", level_of_window, patch=64, **options).s2.values.astype(int)
    # Side by side, such windows would step by 3,200.
    assert abs(np.diff(image)).max() < 150 and np.ptp(image) > 6000


def test_what_cannot_be_filled_is_refused(small_dataset):
    site = sen12builder.open(small_dataset).site("a")
    for arguments, message in (
        ({"date": "2024-06-01"}, "2024-06-01 lies outside the data, which runs from 2023-05-02 to 2023-06-21"),
        ({"date": "2023-06"}, "more than a day"),
        ({"every": "monthly"}, "not a step"),
        ({"method": "medain"}, "Did you mean 'median'"),
        ({"patch": 64}, "a model of your own"),
        ({"dates": ["2023-06-05"]}, "Did you mean 'date'"),
        ({"exclude": "2023-06-05"}, "drop_sel"),
        ({"method": lambda batch: batch["s2"][:, 0], "nbar": True}, "as they are stored"),
        ({"method": lambda batch: batch["s2"][:, 0], "months": [5]}, "`months` chooses training samples"),
        ({"method": lambda batch: batch["s2"], "date": "2023-06-05"}, "gives the shape"),
        ({"method": lambda batch: batch["s2"][:, 0] * 1e4, "date": "2023-06-05"}, "Give the `scaling`"),
        ({"method": lambda batch: batch["s2"][:, 0] * torch.nan, "date": "2023-06-05"}, "NaN"),
    ):
        with pytest.raises(InputError, match=message):
            fill_gaps(site, **arguments)


def test_what_where_has_cut_away_is_no_data(fields):
    site, _ = fields
    for cut in (site.assign(s2=site.s2.where(site.x > 100)), site[["s2", "mask"]].where(site.x > 100)):
        filled = fill_gaps(cut, "2023-05-22")
        assert ((filled.s2 > 0) == (site.x > 100)).all() and ((filled.filled == 65535) == (site.x <= 100)).all()
