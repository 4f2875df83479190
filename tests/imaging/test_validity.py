import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sen12builder.bands import L1C_BANDS, L2A_BANDS
from sen12builder.imaging.validity import LEAST_POWER, saturated, settle_optical, settle_radar
from sen12builder.masks import compute_masks
from simulated import as_cube

FIELD = np.array([300, 400, 700, 500, 1100, 2400, 2900, 3100, 3200, 3200, 1800, 900], "uint16")
TEN_METRES = [L2A_BANDS.index(band) for band in ("B02", "B03", "B04", "B08")]
LEFT, MIDDLE = np.s_[:, :12], np.s_[20:40, 20:40]


def field(side=96):
    return np.tile(FIELD[:, None, None], (1, side, side)), np.full((side, side), 4, "uint8")


def flagged(where, side=96):
    flags = np.zeros((side, side), bool)
    flags[where] = True
    return flags


@pytest.mark.parametrize(("scl_class", "number"), [(0, 64500), (0, 900), (1, 900), (4, 65535), (4, 64535)])
def test_junk_is_no_data_in_every_band(scl_class, number):
    pixels, scl = field()
    scl[MIDDLE], pixels[3][MIDDLE] = scl_class, number
    assert np.array_equal(settle_optical(pixels, L2A_BANDS, scl, is_l2a=True), ~flagged(MIDDLE))
    assert not pixels[:, *MIDDLE].any()


@pytest.mark.parametrize("where", [LEFT, MIDDLE])
@pytest.mark.parametrize(("scl_class", "others"), [(6, 600), (3, 300), (4, 150), (None, 150)])
def test_a_zero_over_dark_ground_is_the_darkest_value(where, scl_class, others):
    pixels, scl = field()
    pixels[:, *where], scl[where] = others, scl_class or 4
    pixels[7:9, *where] = 0
    assert settle_optical(pixels, L2A_BANDS, scl if scl_class else None, is_l2a=True).all()
    assert (pixels[7:9, *where] == 1).all() and (pixels[6][where] == others).all()


def test_a_coarse_zero_on_a_shore_goes_with_its_lake():
    pixels, scl = field()
    pixels[:, *MIDDLE], scl[MIDDLE] = 150, 6
    pixels[9, 18:42, 18:42] = 0
    assert settle_optical(pixels, L2A_BANDS, scl, is_l2a=True).all()


def test_a_zero_in_a_glare_is_the_brightest_value():
    pixels, scl = field()
    pixels[:, *LEFT] = 31767
    pixels[TEN_METRES, *LEFT] = 0
    assert settle_optical(pixels, L2A_BANDS, scl, is_l2a=True).all()
    assert (pixels[:, *LEFT] == 31767).all() and np.array_equal(saturated(pixels), flagged(LEFT))


@pytest.mark.parametrize("band", range(12))
@pytest.mark.parametrize(("swath_edge", "ground"), [(0, FIELD), (4, FIELD), (4, np.full(12, 150))])
def test_a_band_that_ends_stays_no_data(band, swath_edge, ground):
    pixels, scl = field()
    pixels[:] = ground[:, None, None]
    pixels[band][LEFT] = pixels[..., :swath_edge] = 0
    assert np.array_equal(settle_optical(pixels, L2A_BANDS, scl, is_l2a=True), ~flagged(LEFT))
    assert not pixels[band][LEFT].any()


@pytest.mark.parametrize("where", [LEFT, MIDDLE])
@pytest.mark.parametrize(("ground", "scl_class"), [(FIELD, 4), (FIELD // 2, 4), (FIELD + 600, 6), (FIELD + 12_000, 11)])
def test_a_visible_band_that_is_missing_is_never_made_up(where, ground, scl_class):
    pixels, scl = field()
    pixels[:], scl[:] = ground[:, None, None], scl_class
    pixels[1][where] = 0
    assert np.array_equal(settle_optical(pixels, L2A_BANDS, scl, is_l2a=True), ~flagged(where))


def test_blue_that_fades_to_zero_over_a_forest_is_data():
    pixels, scl = field()
    pixels[:2] = np.clip(np.arange(96) - 20, 0, None)
    pixels[2] = 200
    assert settle_optical(pixels, L2A_BANDS, scl, is_l2a=True).all()


def test_l1c_keeps_what_its_twin_lacks_and_fills_no_zero():
    pixels, scl = np.full((13, 96, 96), 100, "uint16"), np.zeros((96, 96), "uint8")
    scl[LEFT], pixels[0][MIDDLE] = 1, 0
    assert np.array_equal(settle_optical(pixels, L1C_BANDS, scl, is_l2a=False), ~flagged(LEFT) & ~flagged(MIDDLE))


FAULTS = ["unseen", "junk under no data", "defective", "saturation code", "clipped", "overflow", "lake"]


@given(
    st.lists(st.sampled_from(FAULTS), min_size=1, max_size=4), st.integers(0, 2**32), st.sampled_from(["scl", "ukis"])
)
def test_no_pixel_is_clear_that_its_source_did_not_measure(faults, seed, masker):
    rng = np.random.default_rng(seed)
    pixels, scl = field(32)
    unmeasured = np.zeros(scl.shape, bool)
    for fault in faults:
        row, column = rng.integers(0, 30, 2)
        where = np.s_[row : row + rng.integers(1, 12), column : column + rng.integers(1, 12)]
        pixels[:, *where], scl[where], unmeasured[where] = FIELD[:, None, None], 4, fault != "lake"
        band = pixels[rng.integers(12)]
        match fault:
            case "unseen":
                pixels[:, *where] = 0
            case "junk under no data" | "defective":
                scl[where] = int(fault == "defective")
            case "saturation code" | "clipped":
                band[where] = 32767 if fault == "clipped" else 65535
            case "overflow":
                pixels[:, *where] = 20_000
                pixels[TEN_METRES, *where] = 0
            case "lake":
                pixels[:, *where], scl[where], band[where] = 150, 6, 0
    cube = as_cube([pixels])
    mask = compute_masks(cube, masker, scl=cube.isel(band=0).copy(data=[scl])).values[0]
    assert mask[unmeasured].all()
    assert masker != "scl" or not mask[~unmeasured & (scl == 4)].any()
    assert np.array_equal(cube.values[0], pixels)


def speckled(vv, vh, noise=0.0, seed=0):
    """Four looks, with the noise taken away again."""
    looks = np.random.default_rng(seed).gamma(4, 1 / 4, (2, 96, 96))
    return ((np.array([vv, vh])[:, None, None] + noise) * looks - noise).astype("float32")


def absent(power, *, old):
    return (settle_radar(power, may_have_border_noise=old) == 0).any(0)


@pytest.mark.parametrize("width", [1, 30])
@pytest.mark.parametrize(("level", "old"), [(2e-6, True), (5e-5, True), (-1e-3, True), (0, True), (0, False)])
def test_a_border_of_noise_or_zeros_is_no_data(width, level, old):
    power = speckled(0.1, 0.02)
    power[..., :width] = level
    assert np.array_equal(absent(power, old=old), flagged(np.s_[:, :width]))


def test_a_fringe_beside_no_data_is_no_data_in_any_year():
    power = speckled(0.1, 0.02)
    power[..., :20], power[..., :10] = 2e-6, np.nan
    assert np.array_equal(absent(power, old=False), flagged(np.s_[:, :20]))


def test_a_hole_makes_no_border_of_the_shadow_around_it():
    power = speckled(0.1, 0.02)
    power[..., :20], power[:, 50, 9] = 3e-5, np.nan
    assert np.array_equal(absent(power, old=False), flagged((50, 9)))


def test_one_polarisation_that_is_filled_with_zeros_is_no_data():
    power = np.full((2, 96, 96), 0.1, "float32")
    power[1][LEFT] = 0
    assert np.array_equal(absent(power, old=False), flagged(LEFT))


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("clipped", [False, True])
@pytest.mark.parametrize(("vv", "vh"), [(1e-3, 0), (0, 0)], ids=["calm water", "shadow"])
def test_dark_ground_is_floored_and_survives(vv, vh, clipped, old):
    power = speckled(0.1, 0.02)
    power[..., :48] = speckled(vv, vh, noise=3e-3)[..., :48].clip(0 if clipped else None)
    expected = np.maximum(power, np.float32(LEAST_POWER))
    np.testing.assert_array_equal(settle_radar(power, may_have_border_noise=old), expected)


@pytest.mark.parametrize("level", [0, 1e-7, -1e-3])
def test_a_dark_patch_amid_good_pixels_is_floored_and_a_code_is_not(level):
    power = speckled(0.1, 0.02)
    power[:, *MIDDLE] = power[:, 0, 5] = level
    power[:, 70, 70] = -9999
    assert np.array_equal(absent(power, old=True), flagged((70, 70)))
    assert (power[:, *MIDDLE] == np.float32(LEAST_POWER)).all()
