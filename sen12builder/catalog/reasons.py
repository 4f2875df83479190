"""Why a scene or a frame is left out of a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Reason(StrEnum):
    """The values are stored in datasets, and shown to users."""

    NO_FOOTPRINT = "no footprint"
    MALFORMED_ITEM = "malformed item"
    UNSUPPORTED_ADDRESS = "unsupported address"
    MISSING_BAND = "missing band"
    MISSING_ANNOTATION = "missing annotation"
    OFFSET_UNKNOWN = "offset unknown"
    NOT_IW_MODE = "not IW mode"
    NO_VV_VH = "no VV+VH"
    NO_L1C_TWIN = "no L1C twin"
    NO_L2A_TWIN = "no L2A twin"
    LOW_COVERAGE = "low coverage"
    FILE_LOST = "file lost"

    @property
    def sensor(self) -> str | None:
        """`optical` or `radar`, if only that sensor's scenes are left out for this reason."""
        if self in (Reason.MISSING_BAND, Reason.OFFSET_UNKNOWN, Reason.NO_L1C_TWIN, Reason.NO_L2A_TWIN):
            return "optical"
        if self in (Reason.MISSING_ANNOTATION, Reason.NOT_IW_MODE, Reason.NO_VV_VH):
            return "radar"
        return None

    @property
    def may_be_the_profile(self) -> bool:
        """Whether a wrong profile would give this reason for every item."""
        return self in (
            Reason.MALFORMED_ITEM,
            Reason.UNSUPPORTED_ADDRESS,
            Reason.MISSING_BAND,
            Reason.MISSING_ANNOTATION,
        )


@dataclass(frozen=True, order=True)
class LeftOut:
    """An item or a frame that is not in the dataset."""

    id: str
    reason: Reason
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.id}: {self.reason} {self.detail}".rstrip()

    def to_json(self) -> dict[str, str]:
        """Plain values, as a dataset holds them."""
        return {"id": self.id, "reason": self.reason.value, "detail": self.detail}

    @classmethod
    def from_json(cls, values: Mapping[str, str]) -> Self:
        """The inverse of `to_json`."""
        return cls(values["id"], Reason(values["reason"]), values["detail"])


class UnusableError(Exception):
    """Raised for an item or a frame that has to be left out."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def left_out(self, item_id: str) -> LeftOut:
        """The entry for the item that it was raised for."""
        return LeftOut(item_id, self.reason, self.detail)
