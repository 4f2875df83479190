"""A site's small arrays: what is known of each frame, and the labels of the layers' channels."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sen12builder.bands import DAY_S
from sen12builder.imaging.registration import Shift, SiteShifts
from sen12builder.store.frames import NO_PARTNER, Acquisition
from sen12builder.store.hierarchy import Variable
from sen12builder.store.layers import LAYERS, Axis


class Field(NamedTuple):
    """A field of `Acquisition`, and the type that it is stored in."""

    name: str
    dtype: type


ACQUISITION_VARIABLES: dict[Axis, dict[str, Field]] = {
    "time": {
        "sun_azimuth": Field("sun_azimuth", np.float32),
        "sun_zenith": Field("sun_zenith", np.float32),
        "platform": Field("platform", str),
        "orbit": Field("orbit", np.int16),
        "s2_items": Field("items", str),
    },
    "s1_time": {
        "s1_platform": Field("platform", str),
        "s1_orbit": Field("orbit", np.int16),
        "s1_orbit_state": Field("orbit_state", str),
        "s1_items": Field("items", str),
    },
}
_POSIX_SECONDS = {"units": "seconds since 1970-01-01 00:00:00", "calendar": "proleptic_gregorian"}


def time_axis(axis: Axis, acquisitions: Sequence[Acquisition]) -> dict[str, Variable]:
    """The coordinate of an axis, in UTC."""
    seconds = np.array([acquisition.time for acquisition in acquisitions], np.int64)
    return {axis: Variable((axis,), seconds, _POSIX_SECONDS)}


def channel_labels(layers: Iterable[str], bands: Sequence[str]) -> dict[str, Variable]:
    """The coordinate of each dimension of channels that these layers have."""
    present = set(layers)
    return {
        layer.channels: Variable((layer.channels,), np.array(layer.channel_names(bands)))
        for layer in LAYERS.values()
        if layer.name in present and layer.channels
    }


def pairing(
    optical: Sequence[Acquisition], radar: Sequence[Acquisition], partners: Sequence[int]
) -> dict[str, Variable]:
    """Each date's radar partner, and the days to it."""
    gaps = [
        np.nan if partner == NO_PARTNER else (radar[partner].time - date.time) / DAY_S
        for date, partner in zip(optical, partners, strict=True)
    ]
    return {
        "s1_index": Variable(("time",), np.array(partners, np.int32)),
        "s1_gap_days": Variable(("time",), np.array(gaps, np.float32)),
    }


def acquisition_fields(axis: Axis, acquisitions: Sequence[Acquisition]) -> dict[str, Variable]:
    """The `ACQUISITION_VARIABLES` along an axis. An angle that is unknown becomes NaN."""
    return {
        name: Variable((axis,), np.array([getattr(one, field.name) for one in acquisitions], field.dtype))
        for name, field in ACQUISITION_VARIABLES[axis].items()
    }


def measured_shifts(shifts: SiteShifts) -> dict[str, Variable]:
    """Each frame's shift, and that between the sensors."""
    return {
        "shift_part": Variable(("shift_part",), np.array(Shift._fields)),
        "s2_shift": Variable(("time", "shift_part"), np.array(shifts.optical, np.float32)),
        "s1_shift": Variable(("s1_time", "shift_part"), np.array(shifts.radar, np.float32)),
        "sensor_shift": Variable(("shift_part",), np.array(shifts.between, np.float32)),
    }
