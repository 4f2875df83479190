"""What an export writes and where, and how it knows what is there already."""

import json
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from sen12builder.errors import InputError
from sen12builder.recipe import Recipe
from sen12builder.samples.picks import Pick
from sen12builder.sites.site import PLACE_KEYS, is_safe_id
from sen12builder.storage.location import Location, contents, in_threads
from sen12builder.storage.scratch import sweep
from sen12builder.store.layers import Axis
from sen12builder.store.manifest import read_manifest

MARKER = "export.json"
RECEIPTS = ".done"
WHOLE_PERIOD = (-math.inf, math.inf)


class File(NamedTuple):
    """A file of an export, which is made only when it is written."""

    key: str
    make: Callable[[], bytes]


class Receipt(NamedTuple):
    """Where an exported site lies, and which build of it the files show; no `digest` while they are being written."""

    place: str
    digest: str

    @classmethod
    def of(cls, row: Mapping[str, Any], digest: str) -> Self:
        """For the site in a row of the index."""
        return cls(" ".join(str(row[key]) for key in PLACE_KEYS), digest)


@dataclass(frozen=True)
class ExportTask:
    """A site's series, or its `frames` by their times; or the triplets that were picked from it at this `digest`."""

    id: str
    picks: Sequence[Pick] | None = None
    digest: str = ""
    frames: Mapping[Axis, Collection[int]] | None = None


@dataclass(frozen=True)
class ExportJob:
    """What all the sites of an export share. `period` is in POSIX seconds, without its end."""

    dataset: Location
    out: Location
    bands: Sequence[str]
    period: tuple[float, float] = WHOLE_PERIOD
    patch: int | None = None
    limits: Mapping[str, Any] = field(default_factory=dict)

    def claim(self) -> None:
        """Begin or continue this export, also after its dataset has grown. A folder with anything else is refused."""
        recipe = read_manifest(self.dataset).recipe.model_dump(mode="json", exclude={"masker"})
        marker: dict[str, Any] = {
            "recipe": recipe,
            "triplet_px": self.patch,
            "period": [str(seconds) for seconds in self.period],
        }
        marker |= {"limits": self.limits} if self.limits else {}
        data = json.dumps(marker).encode()
        names = contents(self.out)
        if names and MARKER not in names:
            raise InputError(f"{self.out} holds something else. Give a new or empty `out`.")
        if not self.out.write(MARKER, data, replace=False) and (earlier := self.out.read(MARKER)) != data:
            if not _continues(marker, earlier):
                raise InputError(
                    f"{self.out} holds an export of another dataset, or with another layout or limits. Change `out`."
                )
            self.out.write(MARKER, data)
        sweep(self.out)

    def receipts(self) -> dict[str, Receipt]:
        """The receipt of each site whose export has begun."""

        def read(site: str) -> Receipt:
            place, _, digest = self.out.read(f"{RECEIPTS}/{site}").decode().partition("\n")
            return Receipt(place, digest)

        sites = [name for name in self.out.names(RECEIPTS) if is_safe_id(name)]
        return dict(zip(sites, in_threads(self.out, read, sites), strict=True))

    def save_receipt(self, site: str, receipt: Receipt) -> None:
        """Note how far a site is."""
        self.out.write(f"{RECEIPTS}/{site}", "\n".join(receipt).encode())

    def remove_receipt(self, site: str) -> None:
        """For a site whose files are gone."""
        self.out.remove(f"{RECEIPTS}/{site}")


def _continues(marker: Mapping[str, Any], earlier_data: bytes) -> bool:
    """Whether an export asks for the same as an earlier one, as far as the dataset went then."""
    try:
        earlier = json.loads(earlier_data)
        recipe_then = Recipe.checked(earlier["recipe"])
        Recipe.checked(marker["recipe"]).continuing(recipe_then, "")
        first, stop = (time.timestamp() for time in recipe_then.period)
        days, days_then = (np.clip(np.array(one["period"], float), first, stop) for one in (marker, earlier))
        is_same_kind = all(marker.get(key) == earlier.get(key) for key in ("triplet_px", "limits"))
        return bool(is_same_kind and np.array_equal(days, days_then))
    except (KeyError, TypeError, ValueError):
        return False
