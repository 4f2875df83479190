"""Every setting that decides the data, as one frozen, validated value."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from sen12builder.bands import CONTEXT_BANDS, PRODUCT_BANDS
from sen12builder.errors import InputError
from sen12builder.support.days import count_of_days, first_day, last_day
from sen12builder.support.settings import Settings, Share, listed
from sen12builder.support.wording import call, unknown

MIN_SIZE = 32
MAX_SIZE = 4096
FIRST_DAY = date(2015, 6, 23)  # Sentinel-2A's launch.
# A day outside these is a slip of the finger.
EARLIEST_DAY = date(2000, 1, 1)
LATEST_DAY = date(2100, 12, 31)
UNDATED_PERIOD = (FIRST_DAY, date(2020, 12, 31))
"""All that is known of when SEN12MS-CR was taken: after the launch, and before it was published."""


def _last_full_year() -> int:
    return datetime.now(UTC).year - 1


class Recipe(Settings):
    """What a dataset was asked to be. It holds no address, rate limit or credential.

    Windows count from `anchor`, or else from `start`.
    `sources` maps each collection that is read to the rule that harmonises its pixels, or names the
    `benchmark` that was imported.
    """

    start: date = Field(default_factory=lambda: date(_last_full_year(), 1, 1))
    end: date = Field(default_factory=lambda: date(_last_full_year(), 12, 31))
    anchor: date | None = None
    size: int = 512
    every: str = "12d"
    product: Literal["l2a", "l1c"] = "l2a"
    bands: tuple[str, ...] = Field((), validate_default=True)
    radar: Literal["rtc", "grd"] = "rtc"
    backscatter: Literal["gamma0", "sigma0"] = "gamma0"
    masker: str = "ukis"
    max_gap_days: float = Field(3, ge=0, le=30)
    min_coverage: Share = 0.9
    max_clear_cloud: Share = 0.01
    seed: int = Field(0, ge=0, lt=2**63)
    split_shares: tuple[Share, Share, Share] = (0.8, 0.1, 0.1)
    split_distance_km: float = Field(2, ge=0, le=50)
    sources: dict[str, str] = Field(default_factory=dict)

    @field_validator("start", "end", "anchor", mode="before")
    @classmethod
    def _day(cls, value: Any, info: ValidationInfo) -> date | None:
        if value is None and info.field_name == "anchor":
            return None
        return last_day(value) if info.field_name == "end" else first_day(value)

    @field_validator("product", "radar", "backscatter", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> str:
        return str(value).strip().lower()

    @field_validator("bands", mode="before")
    @classmethod
    def _in_products_order(cls, value: Any, info: ValidationInfo) -> tuple[str, ...]:
        product = info.data.get("product", "l2a")
        wanted = [re.sub(r"^B?(\d)$", r"B0\1", name.upper()) for name in listed(value)]
        if wanted in ([], ["ALL"]):
            return PRODUCT_BANDS[product]
        if strays := [name for name in wanted if name not in PRODUCT_BANDS[product]]:
            raise ValueError(unknown(f"{product.upper()} band", strays[0], PRODUCT_BANDS[product]))
        return tuple(band for band in PRODUCT_BANDS[product] if band in wanted)

    @field_validator("split_shares", mode="before")
    @classmethod
    def _three_shares(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) != 3:
            raise ValueError("Give three shares, for train, val and test, such as 0.8, 0.2, 0.")
        return value

    @field_validator("size")
    @classmethod
    def _even_size(cls, size: int) -> int:
        return checked_size(size)

    @field_validator("every", mode="before")
    @classmethod
    def _window(cls, value: Any) -> str:
        if days := count_of_days(value):
            return f"{days}d"
        if str(value).strip().lower() != "all":
            raise ValueError(f"{value!r} is not a window. Give a number of days, such as 12d, or 'all'.")
        return "all"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.start > self.end:
            raise ValueError(f"start ({self.start}) is after end ({self.end}). Give both, the earlier first.")
        if self.end < FIRST_DAY:
            raise ValueError(f"end ({self.end}) is before Sentinel-2 flew. Choose dates from {FIRST_DAY}.")
        if self.start < EARLIEST_DAY or self.end > LATEST_DAY:
            raise ValueError(f"{self.start} to {self.end} is out of range. Choose dates from {FIRST_DAY}.")
        if abs(sum(self.split_shares) - 1) > 1e-6:
            raise ValueError("split_shares must add up to 1, such as 0.8, 0.1, 0.1 for train, val and test.")
        if self.radar == "rtc" and self.backscatter == "sigma0":
            raise ValueError("RTC products are gamma0. For sigma0, also give `radar='grd'`.")
        return self

    def with_bands(self, more: Collection[str]) -> Self:
        """With those of these bands that its product has, beside its own."""
        bands = tuple(band for band in PRODUCT_BANDS[self.product] if band in (*self.bands, *more))
        return self.model_copy(update={"bands": bands})

    @property
    def benchmark(self) -> str | None:
        """The published dataset that was imported, if one was."""
        return self.sources.get("benchmark")

    @property
    def is_dated(self) -> bool:
        """Whether its frames have dates."""
        return self.sources.get("dates") != "unknown"

    @property
    def has_context_bands(self) -> bool:
        """Whether a small site's surroundings are read and stored, as a masker's network needs them."""
        return set(CONTEXT_BANDS) <= set(self.bands) and not self.benchmark

    @property
    def window_days(self) -> int | None:
        """The length of a window that gives one time step, or None if every overpass is kept."""
        return None if self.every == "all" else int(self.every[:-1])

    @property
    def period(self) -> tuple[datetime, datetime]:
        """From the first day's start up to, but without, the day after the last."""
        return midnight(self.start), midnight(self.end + timedelta(days=1))

    def window_of(self, time: datetime) -> int:
        """The number of the window that holds a time. Where every overpass is kept, each day is one."""
        return (time.date() - (self.anchor or self.start)).days // (self.window_days or 1)

    def continuing(self, stored: "Recipe", dataset: str) -> Self:
        """This recipe for a dataset that has the `stored` one. Only the period may differ, and only grow."""
        if self.start > stored.start or self.end < stored.end:
            raise InputError(
                f"{dataset} runs from {stored.start} to {stored.end}, and never shrinks. To extend it, give an "
                "earlier `start` or a later `end` and leave the other out. For other dates, build into another `out`."
            )
        anchor = stored.anchor or stored.start
        if self.anchor not in (None, anchor):
            raise InputError(f"The windows of {dataset} count from {anchor}. Leave `anchor` out.")
        period = {"start": stored.start, "end": stored.end, "anchor": stored.anchor}
        self.model_copy(update=period).require_same_as(stored, dataset)
        return self.model_copy(update={"anchor": stored.anchor if self.start == stored.start else anchor})

    def require_same_as(self, stored: "Recipe", dataset: str) -> None:
        """Refuse to continue a dataset under other settings."""
        ours = self.model_dump(mode="json")
        theirs = stored.model_dump(mode="json")
        changed = [key for key in ours if ours[key] != theirs[key]]
        if "product" in changed and "bands" in changed:
            changed.remove("bands")
        if not changed:
            return
        changes = "; ".join(f"{key} is {theirs[key]} there but {ours[key]} here" for key in changed)
        advice = "Use the dataset's settings, or build into another `out`."
        if changed == ["masker"]:
            advice = f"To change its masks, run: {call('remask', dataset, masker=self.masker)}"
        raise InputError(f"{dataset} was built with another recipe: {changes}. {advice}")


def midnight(day: date) -> datetime:
    """When a day begins, in UTC."""
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def require_all_bands(bands: Collection[str], asker: str) -> None:
    """Refuse a dataset of fewer bands. Only B10 may be missing, as it is from all L2A."""
    if missing := [band for band in PRODUCT_BANDS["l2a"] if band not in bands]:
        raise InputError(
            f"{asker} has all bands, and the dataset lacks {', '.join(missing)}. Build one without `bands`."
        )


def checked_size(size: int) -> int:
    """Return a site's side in pixels, if it is one."""
    if size % 2 or not MIN_SIZE <= size <= MAX_SIZE:
        raise InputError(f"{size} px is not a site size. Give an even number from {MIN_SIZE} to {MAX_SIZE}.")
    return size
