"""Where clouds can cast their shadows."""

import math

from sen12builder.bands import Array
from sen12builder.imaging.filters import box_mean, shifted

LONGEST_SHADOW_METRES = 3000
HIGHEST_CLOUD_METRES = 8000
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
    reach = box_mean(cloud, slack) > 0
    swept = 0.0
    while swept < length:
        # Each step moves all that is swept so far, so the reach doubles.
        step = min(swept + slack, length - swept)
        down = round(step * math.cos(azimuth))
        east = -round(step * math.sin(azimuth))
        reach |= shifted(reach, down, east, fill=False)
        swept += step
    return reach
