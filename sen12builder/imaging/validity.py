"""What counts as data, for both sensors. Mosaics, coverage, the choice of dates, masks and statistics go by this.

scipy is imported late, because most frames have no gap to judge.
"""

from collections.abc import Sequence

import numpy as np

from sen12builder.bands import BAND_METRES, L1C_BANDS, PIXEL_METRES, Array, Scl

# Sen2Cor clips at this number. With the offset taken off it is 1000 less, and anything above it is a code or junk.
CLIPPED = 32767
LEAST_CLIPPED = CLIPPED - 1000
# A 10 m band overflows to 0 in a glare, which the coarser bands show as at least this bright.
GLARE = 20_000
# A band that Sen2Cor took below zero has a neighbour darker than this: over water or shadow, and over other ground.
DIM = 700
DARK = 250
# And unless all bands darken there, it fades towards its zeros. A band that ends is cut off in full light.
FADED = 100
DARKENING = 0.5
# The bands of one swath end within this distance of each other.
SWATH_EDGE_PX = 30

LEAST_POWER = 1e-5
"""-50 dB. Taking the noise away leaves some pixels at or below zero, which are very dark and not absent."""
# Noise never takes this much away, so a lower power is a code for no data.
MOST_NEGATIVE_POWER = -0.1
# -40 dB: ten times fainter than the calmest water.
FAINT_POWER = 1e-4
# Ground that is this bright in VV has some VH.
LAND_POWER = 0.01
# Speckle does not stay faint for this long, and filled or noisy borders do.
BORDER_RUN_PX = 16
MAX_ENCLOSED_ZEROS = 1024

_SCL_HIDES = np.isin(np.arange(256), [Scl.NO_DATA, Scl.DEFECTIVE, Scl.SHADOW, Scl.CLOUD_LIKELY, Scl.CLOUD, Scl.CIRRUS])
_SCL_IS_DARK = np.isin(np.arange(256), [Scl.DARK, Scl.SHADOW, Scl.WATER])


def settle_optical(pixels: Array, bands: Sequence[str], scl: Array | None, *, is_l2a: bool) -> Array:
    """Mend uint16 (band, y, x) reflectance x 10000 in place, and return where it is data in every band.

    Junk becomes 0. In L2A, a 0 over ground that was seen becomes the darkest or the brightest value.
    The `scl` of an L1C image is its twin's, which may cover less.
    """
    valid: Array = pixels.min(0) > 0
    junk = _junk(pixels, scl, is_l2a=is_l2a)
    if is_l2a and not valid.all():
        absent = pixels.max(0) == 0
        if scl is not None:
            absent |= scl == Scl.NO_DATA
        gaps = ~(valid | absent | junk)
        if gaps.any():
            valid[gaps] = _fill_seen_gaps(pixels, bands, scl, gaps, absent)
    if junk.any():
        pixels *= ~junk
        valid &= ~junk
    return valid


def saturated(pixels: Sequence[Array] | Array) -> Array | None:
    """Where any band of settled pixels is clipped, or None if none is. Such a pixel is data, but never clear."""
    clipped = [band >= LEAST_CLIPPED for band in pixels if band.max() >= LEAST_CLIPPED]
    return np.logical_or.reduce(clipped) if clipped else None


def unclipped(pixels: Array, valid: Array) -> Array:
    """The `valid` pixels that are true measurements in every band."""
    clipped = saturated(pixels)
    return valid if clipped is None else np.asarray(valid & ~clipped)


def hidden_by_scl(scl: Array) -> Array:
    """Where SCL sees cloud, shadow, a defect or no data."""
    return _SCL_HIDES.take(scl)


def hidden_share(scl: Array, measured: Array | None = None) -> float:
    """The share of a date that SCL calls hidden, or that is not among the `measured` pixels."""
    hidden = hidden_by_scl(scl)
    if measured is not None:
        hidden |= ~measured
    return float(np.count_nonzero(hidden) / scl.size)


def settle_radar(power: Array, *, may_have_border_noise: bool) -> Array:
    """From float32 (2, y, x) linear power of VV and VH with NaN for no data, to the same with 0. It overwrites it.

    Borders that are filled with zeros or faint noise become no data. All other dark pixels are floored.
    """
    if power.min() >= FAINT_POWER:
        return power
    absent = ~(power >= MOST_NEGATIVE_POWER)
    vv, vh = power
    lacks_either = absent[0] | absent[1]
    zeros = (vv == 0) | ((vh == 0) & (vv > LAND_POWER))
    faint = zeros | (~lacks_either & (vv < FAINT_POWER) & (vh < FAINT_POWER))
    if faint.any():
        absent |= _border(faint, zeros, lacks_either, may_have_border_noise=may_have_border_noise)
    np.maximum(power, LEAST_POWER, out=power)
    power[absent] = 0
    return power


def _junk(pixels: Array, scl: Array | None, *, is_l2a: bool) -> Array:
    """Pixels whose numbers are no measurement."""
    junk: Array = pixels.max(0) > CLIPPED
    if scl is not None:
        junk |= scl == int(Scl.DEFECTIVE)
        if is_l2a:
            junk |= scl == int(Scl.NO_DATA)
    return junk


def _fill_seen_gaps(pixels: Array, bands: Sequence[str], scl: Array | None, gaps: Array, absent: Array) -> Array:
    """Of the `gaps`, which are 0 in only some bands, fill those that were seen. Returns which those are."""
    from scipy import ndimage

    spectra = pixels[:, gaps]
    zeros = spectra == 0
    is_coarse = np.array([BAND_METRES.get(band) != PIXEL_METRES for band in bands])
    in_glare = (spectra.max(0) >= GLARE) & ~zeros[is_coarse].any(0)
    neighbours = _darkest_neighbours(spectra, bands)
    looks_dark = np.zeros_like(in_glare) if scl is None else _SCL_IS_DARK.take(scl[gaps]) & (neighbours < DIM)
    if (undecided := (neighbours < DARK) & ~looks_dark).any():
        looks_dark |= undecided & _fades_or_darkens(pixels, gaps)
    # A patch is judged as a whole, because a coarse pixel on its shore also holds bright ground.
    patches, _ = ndimage.label(gaps)
    patch = patches[gaps]
    seen: Array = in_glare | (2 * np.bincount(patch, looks_dark | in_glare) > np.bincount(patch))[patch]
    if absent.any():
        seen &= ~ndimage.maximum_filter(_outside(absent), 2 * SWATH_EDGE_PX + 1)[gaps]
    pixels[:, gaps] = np.where(zeros & seen, np.where(in_glare, LEAST_CLIPPED, 1), spectra)
    return seen


def _darkest_neighbours(spectra: Array, bands: Sequence[str]) -> Array:
    """For each (band, pixel) spectrum, how dark it is beside its zeros: at the worst zero, on its darker side."""
    by_wavelength = spectra[[bands.index(band) for band in L1C_BANDS if band in bands]]
    below = _carried_over_zeros(by_wavelength)
    above = _carried_over_zeros(by_wavelength[::-1])[::-1]
    return np.asarray(np.where(by_wavelength == 0, np.minimum(below, above), 0).max(0))


def _fades_or_darkens(pixels: Array, gaps: Array) -> Array:
    """For each gap, whether the nearest whole spectrum is faint where it has zeros, or far brighter where not."""
    from scipy import ndimage

    rows, columns = ndimage.distance_transform_edt(pixels.min(0) == 0, return_distances=False, return_indices=True)
    nearest = pixels[:, rows[gaps], columns[gaps]]
    spectra = pixels[:, gaps]
    zeros = spectra == 0
    fades = (nearest * zeros).max(0) < FADED
    darkens = spectra.sum(0) < DARKENING * (nearest * ~zeros).sum(0)
    return np.asarray(fades | darkens)


def _carried_over_zeros(spectra: Array) -> Array:
    """Each zero takes the value of the band before it. Without one, it is as bright as can be."""
    carried = spectra.copy()
    before = np.full(spectra.shape[1], CLIPPED, spectra.dtype)
    for band in carried:
        np.copyto(band, before, where=band == 0)
        before = band
    return carried


def _border(faint: Array, zeros: Array, absent: Array, *, may_have_border_noise: bool) -> Array:
    """The solid patches of `faint` pixels that lie along a scene's edge, or may."""
    from scipy import ndimage

    dark = faint | absent
    patches, count = ndimage.label(dark)

    def pixels_of(flags: Array) -> Array:
        return np.bincount(patches[flags], minlength=count + 1)

    runs = [ndimage.minimum_filter1d(dark, BORDER_RUN_PX, axis, mode="constant") for axis in (0, 1)]
    is_solid = pixels_of(runs[0] | runs[1]) > 0
    is_filled = 2 * pixels_of(zeros) > pixels_of(faint)
    meets_no_data = pixels_of(_outside(absent)) > 0
    # Where a patch leaves the image, only the product's age tells border noise from shadow.
    is_along_edge = _reaches_the_rim(patches) & (is_filled | meets_no_data | may_have_border_noise)
    is_wide_hole = is_filled & (pixels_of(zeros) > MAX_ENCLOSED_ZEROS)
    return np.asarray(faint & (is_solid & (is_along_edge | is_wide_hole))[patches])


def _outside(absent: Array) -> Array:
    """The absent pixels that lie beyond a scene's edge, and not in a hole."""
    from scipy import ndimage

    patches, _ = ndimage.label(absent)
    return np.asarray(_reaches_the_rim(patches)[patches])


def _reaches_the_rim(patches: Array) -> Array:
    """For each number in an image of numbered patches, whether its patch leaves the image. 0 is no patch."""
    reaches = np.zeros(patches.max() + 1, bool)
    for side in (patches[0], patches[-1], patches[:, 0], patches[:, -1]):
        reaches[side] = True
    reaches[0] = False
    return reaches
