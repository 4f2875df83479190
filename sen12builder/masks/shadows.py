"""Where clouds can cast their shadows."""

import math

import numpy as np

from sen12builder.bands import Array
from sen12builder.imaging.filters import box_mean

LONGEST_SHADOW_METRES, HIGHEST_CLOUD_METRES = 3000, 8000
# A cloud's outline and the satellite's slant view are both uncertain by about this much.
SLACK_METRES = 200


def within_reach(cloud: Array, sun: tuple[float, float] | None, metres: float) -> Array:
    """Away from the sun, at any height of cloud; in all directions where the `sun`'s angles are unknown."""
    if not cloud.any():
        return cloud
    if sun is None:
        return box_mean(cloud, round(LONGEST_SHADOW_METRES / metres)) > 0
    azimuth, zenith = map(math.radians, sun)
    length = min(HIGHEST_CLOUD_METRES * math.tan(zenith), LONGEST_SHADOW_METRES) / metres
    slack = max(round(SLACK_METRES / metres), 1)
    reach, swept = box_mean(cloud, slack) > 0, 0.0
    height, width = cloud.shape
    while swept < length:
        shift = min(swept + slack, length - swept)
        down, east = round(shift * math.cos(azimuth)), -round(shift * math.sin(azimuth))
        padded = np.pad(reach, ((abs(down),) * 2, (abs(east),) * 2))
        reach |= padded[abs(down) - down :, abs(east) - east :][:height, :width]
        swept += shift
    return reach
