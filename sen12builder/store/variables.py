"""A site's small arrays: what is known of each frame, and the labels of the layers' channels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sen12builder.bands import DAY_S, Array
from sen12builder.imaging.nadir import ANGLES, angle_nodes
from sen12builder.imaging.registration import Shift, SiteShifts
from sen12builder.store.frames import NO_PARTNER, Acquisition
from sen12builder.store.hierarchy import Variable
from sen12builder.store.layers import AXES, Axis, Layer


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
VIEW_ANGLES = "view_angles"
OUR_NAMES = (
    *AXES,
    *("x", "y", "spatial_ref", "band", "pol", "context_x", "context_y", "angle", "angle_x", "angle_y"),
    *("s1_index", "s1_gap_days", "shift_part", "s2_shift", "s1_shift", "sensor_shift"),
    *(name for by_name in ACQUISITION_VARIABLES.values() for name in by_name),
)
"""Those of every small array and dimension."""
NOT_A_TIME = np.iinfo(np.int64).min
"""xarray reads this as NaT."""
_POSIX_SECONDS = {"units": "seconds since 1970-01-01 00:00:00", "calendar": "proleptic_gregorian"}


def time_axis(axis: Axis, acquisitions: Sequence[Acquisition]) -> dict[str, Variable]:
    """The coordinate of an axis, in UTC."""
    seconds = np.array([acquisition.time for acquisition in acquisitions], np.int64)
    seconds[seconds < 0] = NOT_A_TIME
    return {axis: Variable((axis,), seconds, _POSIX_SECONDS)}


def channel_labels(layers: Iterable[Layer], bands: Sequence[str]) -> dict[str, Variable]:
    """The coordinate of each dimension of channels that these layers have."""
    return {
        layer.channels: Variable((layer.channels,), np.array(layer.channel_names(bands)))
        for layer in layers
        if layer.channels
    }


def pairing(
    optical: Sequence[Acquisition], radar: Sequence[Acquisition], partners: Sequence[int]
) -> dict[str, Variable]:
    """Each date's radar partner, and the days to it."""
    gaps = [
        np.nan if partner == NO_PARTNER or date.time < 0 else (radar[partner].time - date.time) / DAY_S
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
        "s1_shift": Variable(
            ("s1_time", "shift_part"), np.array(shifts.radar, np.float32).reshape(-1, len(Shift._fields))
        ),
        "sensor_shift": Variable(("shift_part",), np.array(shifts.between, np.float32)),
    }


def view_angles(by_time: Mapping[int, Array], dates: Sequence[Acquisition], size: int) -> dict[str, Variable]:
    """The angles at nodes from edge to edge of a site, with NaN for a date that has none yet."""
    nodes = angle_nodes(size)
    unknown = np.full((len(ANGLES), nodes, nodes), np.nan, np.float32)
    values = np.stack([by_time.get(date.time, unknown) for date in dates])
    return {
        "angle": Variable(("angle",), np.array(ANGLES)),
        VIEW_ANGLES: Variable(("time", "angle", "angle_y", "angle_x"), values, {"units": "degree"}),
    }
