import pytest

import sen12builder
from helpers import assert_same_sites, build, run
from sen12builder.bands import L2A_BANDS
from sen12builder.errors import InputError
from sen12builder.masks import compute_masks, masker
from sen12builder.pipeline.mask import remask
from simulated import Bright, Place, as_cube


def test_a_small_site_is_masked_amid_its_real_surroundings(provider, tmp_path):
    place = Place("a", 2, 45, dates=3, margin=96).add_to(provider.archive)
    build(provider, tmp_path, [place], masker="ukis")
    site = sen12builder.open(tmp_path / "out").site("a")
    row, column = (
        round(inset / 10) - 96 for inset in (place.area.top - place.grid.top, place.grid.left - place.area.left)
    )
    around = as_cube([[date.bands[band] for band in L2A_BANDS] for date in place.series])[
        ..., row : row + 256, column : column + 256
    ]
    assert site.context.shape == (3, 6, 128, 128)
    assert (site["mask"].values == compute_masks(around).values[:, 96:-96, 96:-96]).mean() > 0.97


def test_masking_again_equals_a_fresh_build_and_downloads_nothing(stocked, tmp_path, anywhere):
    build(stocked, tmp_path, stocked.places[:2], masker="ukis")
    build(stocked, tmp_path, stocked.places[:2], anywhere)
    stocked.reset()
    assert "2 sites masked again" in run("mask", anywhere, "--masker", "ukis")
    assert not stocked.log and "0 damaged" in run("verify", anywhere)
    assert_same_sites(anywhere, tmp_path / "out")
    assert "already has" in remask(anywhere)


def test_an_upgrade_in_mid_build_asks_for_new_masks_first(stocked, tmp_path, monkeypatch):
    build(stocked, tmp_path, stocked.places[:1], masker=Bright())
    monkeypatch.setattr(masker, "RULES_VERSION", 99)
    with pytest.raises(InputError, match="remask"):
        build(stocked, tmp_path, stocked.places[:2], masker=Bright())
    remask(tmp_path / "out", Bright())
    assert build(stocked, tmp_path, stocked.places[:2], masker=Bright()).built == 1
    assert set(sen12builder.open(tmp_path / "out").sites.mask_version) == {"bright 1, rules 99"}
