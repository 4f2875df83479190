"""Three older ways to draw hidden ground from radar. Without a pass near the day, each gives `interpolation`."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sen12builder.bands import Array
from sen12builder.methods.composites import interpolation
from sen12builder.methods.regression import spread
from sen12builder.methods.series import Series

LEAST_CLEAR_SHARE = 0.05
MAX_DONORS = 10_000
FURTHER_PASSES = 2
PATCH_PX = 6
PATCH_STEP_PX = 2
ATOMS = 96
ATOMS_IN_A_CODE = 4
LEARNING_ROUNDS = 5
WAVELET_LEVELS = 2
_B3_SPLINE = np.array([1, 4, 6, 4, 1], np.float32) / 16
_TINY = 1e-6


class _Lesson(NamedTuple):
    """The `date` to learn from with its `own_pass`, and the `wanted_pass` to apply that to."""

    date: int
    own_pass: int
    wanted_pass: int


def closest_fit(series: Series, day: float) -> Array:
    """Each pixel copies the spectrum of the clear pixel that the radar finds most like it, after Eckardt et al."""
    from scipy.spatial import KDTree

    lesson = _lesson(series, day)
    if lesson is None:
        return interpolation(series, day)
    # More passes stand in for the paper's several frequencies.
    by_nearness = np.argsort(abs(series.radar_days - day)).tolist()
    further = [number for number in by_nearness if number not in (lesson.own_pass, lesson.wanted_pass)]
    shared = [series.smoothed_radar(number, 2) for number in further[:FURTHER_PASSES]]

    def features(number: int) -> Array:
        images = np.vstack([series.smoothed_radar(number, 1), series.smoothed_radar(number, 3), *shared])
        return images.reshape(len(images), -1).T

    donors = spread(np.flatnonzero(series.clear[lesson.date]), MAX_DONORS)
    _, nearest = KDTree(features(lesson.own_pass)[donors]).query(features(lesson.wanted_pass), eps=1)
    optical = series.optical(lesson.date)
    return np.asarray(optical.reshape(len(optical), -1)[:, donors[nearest]].reshape(optical.shape))


def sparse(series: Series, day: float) -> Array:
    """Each patch of radar is written as a sum of a few atoms, and the same sum of their optical twins is taken."""
    lesson = _lesson(series, day)
    if lesson is None or min(series.masks.shape[1:]) < PATCH_PX:
        return interpolation(series, day)
    optical = series.optical(lesson.date)
    radar = series.smoothed_radar(lesson.own_pass, 1)
    centre = radar.mean((1, 2), keepdims=True)
    is_whole = sliding_window_view(series.clear[lesson.date], (PATCH_PX, PATCH_PX)).all((2, 3))
    corners = spread(np.argwhere(is_whole), MAX_DONORS)
    if len(corners) < 2 * ATOMS:
        return interpolation(series, day)

    radar_patches = _patches(radar - centre, *corners.T)
    optical_patches = _patches(optical, *corners.T)
    mean_patch = optical_patches.mean(0)
    atoms = _unit_rows(spread(radar_patches, ATOMS))
    for _ in range(LEARNING_ROUNDS):
        atoms = _unit_rows(_dictionary(_codes(radar_patches, atoms), radar_patches))
    twins = _dictionary(_codes(radar_patches, atoms), optical_patches - mean_patch)

    wanted = series.smoothed_radar(lesson.wanted_pass, 1) - centre
    total, counts = np.zeros_like(optical), np.zeros_like(optical[0])
    tops, lefts = (np.union1d(np.arange(0, side - PATCH_PX, PATCH_STEP_PX), side - PATCH_PX) for side in counts.shape)
    for top in tops:
        made = _codes(_patches(wanted, top, lefts), atoms) @ twins + mean_patch
        for offset, columns in enumerate(made.reshape(len(lefts), -1, PATCH_PX, PATCH_PX).transpose(3, 1, 2, 0)):
            total[:, top : top + PATCH_PX, lefts + offset] += columns
            counts[top : top + PATCH_PX, lefts + offset] += 1
    return np.asarray((total / counts).clip(0))


def ihs_wavelet(series: Series, day: float) -> Array:
    """Hue, saturation and coarse intensity are those of `interpolation`. Fine detail is the radar's where stronger."""
    from scipy.ndimage import convolve1d

    colours = interpolation(series, day)
    number = series.pass_near(day)
    if number is None:
        return colours
    intensity = colours.mean(0)
    radar = series.smoothed_radar(number, 1).mean(0)
    matched = (radar - radar.mean()) * intensity[series.has_data].std() / (radar.std() + _TINY)
    coarse = np.stack([intensity, matched])
    fused = np.zeros_like(intensity)
    for level in range(WAVELET_LEVELS):
        # The transform "a trous": the same filter, with ever wider holes.
        taps = np.zeros(4 * 2**level + 1, np.float32)
        taps[:: 2**level] = _B3_SPLINE
        coarser = convolve1d(convolve1d(coarse, taps, 1), taps, 2)
        optical_detail, radar_detail = coarse - coarser
        fused += np.where(abs(radar_detail) > abs(optical_detail), radar_detail, optical_detail)
        coarse = coarser
    return np.asarray(colours * (fused + coarse[0]).clip(0) / (intensity + _TINY))


def _lesson(series: Series, day: float) -> _Lesson | None:
    """The nearest date that has radar and shows enough ground."""
    wanted_pass = series.pass_near(day)
    enough = max(LEAST_CLEAR_SHARE * np.count_nonzero(series.has_data), 1)
    for date in series.by_nearness(day):
        own_pass = series.pass_near(series.days[date])
        if wanted_pass is not None and own_pass is not None and series.clear_counts[date] >= enough:
            return _Lesson(date, own_pass, wanted_pass)
    return None


def _patches(image: Array, tops: Array, lefts: Array) -> Array:
    """(patch, value)."""
    windows = sliding_window_view(image, (PATCH_PX, PATCH_PX), (1, 2))[:, tops, lefts]
    return np.moveaxis(windows, 0, 1).reshape(len(lefts), -1)


def _unit_rows(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + _TINY))


def _codes(patches: Array, atoms: Array) -> Array:
    """(patch, atom) weights, by matching pursuit."""
    codes = np.zeros((len(patches), len(atoms)), np.float32)
    matches = patches @ atoms.T
    overlaps = atoms @ atoms.T
    every = np.arange(len(patches))
    for _ in range(ATOMS_IN_A_CODE):
        best = abs(matches).argmax(1)
        weights = matches[every, best]
        codes[every, best] += weights
        matches -= weights[:, None] * overlaps[best]
    return codes


def _dictionary(codes: Array, patches: Array) -> Array:
    """The atoms that give these patches best from these codes."""
    gram = codes.T @ codes
    damping = (0.01 * gram.diagonal().mean() + _TINY) * np.eye(len(gram), dtype=np.float32)
    return np.asarray(np.linalg.solve(gram + damping, codes.T @ patches))
