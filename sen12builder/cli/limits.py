"""The limits on samples, as the options that `evaluate` and `export` share."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import Option

Command = Callable[..., None]


def _limit(kind: Any, text: str, default: str | None = None, metavar: str | None = None, *names: str) -> Any:
    panel = "Limits on samples"
    option = Option(*names, help=text, show_default=default or False, metavar=metavar, rich_help_panel=panel)
    return Annotated[kind | None, option]


LIMITS = {
    "start": _limit(str, "The first day, month or year.", metavar="YYYY-MM-DD"),
    "end": _limit(str, "The last day, month or year.", metavar="YYYY-MM-DD"),
    "months": _limit(list[str], "Only these months, such as 6,7,8.", metavar="LIST"),
    "platforms": _limit(list[str], "Only these satellites, such as S2A,S1A.", metavar="LIST"),
    "exclude": _limit(list[str], "Leave out a site, a day or SITE/DAY. May be repeated.", metavar="WHAT"),
    "max_snow": _limit(float, "The most snow on any date.", metavar="SHARE"),
    "max_snow_change": _limit(
        float, "The most by which an input's snow differs from its target's; 1 for any.", "0.1", "SHARE"
    ),
    "max_change": _limit(float, "The most by which their ground differs.", metavar="REFLECTANCE"),
    "stride": _limit(int, "From one patch to the next.", "the patch", "PX"),
    "input_cloud": _limit(tuple[float, float], "An input's least and most cloud.", metavar="LEAST MOST"),
    "max_target_cloud": _limit(float, "The most cloud, shadow and doubt in a target.", "0.01", "SHARE"),
    "max_no_data": _limit(float, "The most no-data in an input or in radar.", "0.1", "SHARE"),
    "max_days": _limit(float, "From a target to an input.", "90", "DAYS"),
    "max_radar_days": _limit(float, "From a date to its radar.", "as built", "DAYS"),
    "past_only": _limit(bool, "Inputs come before their target.", None, None, "--past-only"),
    "same_orbit": _limit(str, "prefer, require or ignore the target's radar orbit.", "prefer", "WORD"),
    "max_shift": _limit(float, "The most that a frame is shifted.", metavar="PX"),
    "max_sensor_shift": _limit(float, "The most that a site's radar is shifted.", metavar="PX"),
}


def taking_limits(command: Command) -> Command:
    """Show Typer the `LIMITS` in place of a command's `**limits`."""
    signature = inspect.signature(command)
    *own, _ = signature.parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in LIMITS.items()]
    vars(command)["__signature__"] = signature.replace(parameters=[*own, *added])
    command.__annotations__ |= LIMITS
    return command


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that were left out, so that Python's own defaults hold."""
    return {name: value for name, value in options.items() if value not in (None, ())}
