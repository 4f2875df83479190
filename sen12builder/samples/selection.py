"""What a sample should be."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import Field, ValidationInfo, field_validator, model_validator

from sen12builder.samples.exclusions import ExcludeLike, as_entries
from sen12builder.support.days import first_day, last_day
from sen12builder.support.settings import Settings, Share, listed

Task = Literal["sar2optical", "monotemporal", "multitemporal", "unpaired", "sequence"]
SameOrbit = Literal["prefer", "require", "ignore"]
CLOUDY_FROM = 0.1
DEFAULT_INPUTS = 3
_PLATFORM = re.compile(r"(?:S|SENTINEL[- ]?)?([12][A-Z])")
_AROUND_A_TARGET = ("max_days", "past_only", "same_orbit", "max_snow_change", "max_change")
_WITHOUT_EFFECT = {
    "sequence": _AROUND_A_TARGET,
    "sar2optical": (*_AROUND_A_TARGET, "input_cloud"),
    "unpaired": (*_AROUND_A_TARGET, "input_cloud"),
}


class Selection(Settings):
    """The task and its limits. `docs/training.md` explains each."""

    task: Task = "multitemporal"
    inputs: int | None = Field(None, ge=1, le=1000)
    reference: bool = False
    length: int | None = Field(None, ge=2, le=10_000)
    patch: int | None = Field(None, ge=1)
    stride: int | None = Field(None, ge=1)
    random_crops: bool = False
    input_cloud: tuple[Share, Share] | None = None
    max_target_cloud: float = Field(0.01, gt=0, le=1)
    max_no_data: Share = 0.1
    max_days: float = Field(90, ge=0, le=40_000)
    max_radar_days: float | None = Field(None, ge=0)
    past_only: bool = False
    same_orbit: SameOrbit = "prefer"
    max_shift: float | None = Field(None, ge=0)
    max_sensor_shift: float | None = Field(None, ge=0)
    max_snow: Share | None = None
    max_snow_change: Share | None = 0.1
    max_change: Share | None = None
    start: date | None = None
    end: date | None = None
    months: tuple[Annotated[int, Field(ge=1, le=12)], ...] | None = Field(None, min_length=1)
    platforms: tuple[str, ...] | None = Field(None, min_length=1)
    exclude: tuple[str, ...] = ()
    overlay_clouds: bool = False
    seed: int = Field(0, ge=0)

    @field_validator("start", "end", mode="before")
    @classmethod
    def _day(cls, value: Any, info: ValidationInfo) -> date | None:
        if value is None:
            return None
        return last_day(value) if info.field_name == "end" else first_day(value)

    @field_validator("months", mode="before")
    @classmethod
    def _months(cls, value: Any) -> list[str] | None:
        return None if value is None else listed(value if isinstance(value, Iterable) else [value])

    @field_validator("platforms", mode="before")
    @classmethod
    def _platforms(cls, value: Any) -> list[str] | None:
        return None if value is None else [_platform(name) for name in listed(value)]

    @field_validator("exclude", mode="before")
    @classmethod
    def _exclusions(cls, value: Any) -> list[str]:
        return as_entries(value)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.input_cloud and self.input_cloud[0] > self.input_cloud[1]:
            raise ValueError("`input_cloud` is (least, most), such as (0.2, 0.8).")
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"`start` ({self.start}) is after `end` ({self.end}). Give the earlier first.")
        if self.reference and (self.task != "multitemporal" or self.overlay_clouds or self.input_cloud):
            raise ValueError("`reference=True` is a multitemporal sample with one clear input, and so has no clouds.")
        if self.overlay_clouds and not self.input_count and self.task != "sequence":
            raise ValueError(f"The task {self.task} has no optical input to lay clouds over.")
        if self.length and self.task != "sequence":
            raise ValueError("`length` is for `task='sequence'`. For other tasks, give `inputs`.")
        if self.inputs not in (None, self.input_count):
            raise ValueError(
                f"`inputs={self.inputs}` is for `task='multitemporal'` without a reference. Leave it out; "
                "a sequence takes `length`."
            )
        for name in _WITHOUT_EFFECT.get(self.task, ()):
            if name in self.changed:
                raise ValueError(f"`{name}` has no effect on the task {self.task}. Leave it out.")
        return self

    @property
    def changed(self) -> set[str]:
        """The settings that differ from their defaults."""
        return {name for name, field in type(self).model_fields.items() if getattr(self, name) != field.default}

    @property
    def input_count(self) -> int:
        """The optical dates beside the target."""
        if self.task == "monotemporal" or self.reference:
            return 1
        if self.task == "multitemporal":
            return self.inputs or DEFAULT_INPUTS
        return 0

    @property
    def cloud_range(self) -> tuple[float, float]:
        """The least and most cloud and shadow of an input, or of a date that lends its clouds."""
        if self.input_cloud:
            return self.input_cloud
        must_be_cloudy = self.task == "monotemporal" or self.overlay_clouds
        least = CLOUDY_FROM if must_be_cloudy else 0.0
        return least, 1


def _platform(name: str) -> str:
    found = _PLATFORM.fullmatch(name.strip().upper())
    if not found:
        raise ValueError(f"{name!r} is no satellite. Give names such as S2A, S2B and S1A.")
    return f"S{found[1]}"


class LimitKeywords(TypedDict, total=False):
    """The limits among the fields of `Selection`, as keywords that an editor completes and a type checker checks."""

    start: str | int | date | None
    end: str | int | date | None
    months: int | str | Iterable[int] | None
    platforms: str | Iterable[str] | None
    exclude: ExcludeLike
    max_snow: float | None
    max_snow_change: float | None
    max_change: float | None
    stride: int | None
    input_cloud: tuple[float, float] | None
    max_target_cloud: float
    max_no_data: float
    max_days: float
    max_radar_days: float | None
    past_only: bool
    same_orbit: SameOrbit
    max_shift: float | None
    max_sensor_shift: float | None


class SelectionKeywords(LimitKeywords, total=False):
    """All its fields."""

    task: Task
    inputs: int | None
    reference: bool
    length: int | None
    patch: int | None
    random_crops: bool
    overlay_clouds: bool
    seed: int
