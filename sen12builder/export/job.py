"""What an export writes and where, and how it knows what is there already."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from sen12builder.errors import InputError
from sen12builder.samples.sampler import Pick
from sen12builder.sites.site import is_safe_id
from sen12builder.storage.location import Location, contents, in_threads
from sen12builder.storage.scratch import sweep
from sen12builder.store.manifest import read_manifest

MARKER = "export.json"
RECEIPTS = ".done"
PLACE = ("epsg", "x", "y", "size")
WHOLE_PERIOD = (0, math.inf)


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
        return cls(" ".join(str(row[key]) for key in PLACE), digest)


@dataclass(frozen=True)
class ExportTask:
    """A site, with its triplets' frames; or with None, for its whole series."""

    id: str
    picks: Sequence[Pick] | None = None


@dataclass(frozen=True)
class ExportJob:
    """What all the sites of an export share. `period` is in POSIX seconds, without its end."""

    dataset: Location
    out: Location
    bands: Sequence[str]
    period: tuple[float, float] = WHOLE_PERIOD
    patch: int | None = None

    def claim(self) -> None:
        """Begin or continue this export. A folder with anything else is refused."""
        recipe = read_manifest(self.dataset).recipe.model_dump(mode="json", exclude={"masker"})
        period = [str(seconds) for seconds in self.period]
        marker = json.dumps({"recipe": recipe, "triplet_px": self.patch, "period": period}).encode()
        names = contents(self.out)
        if names and MARKER not in names:
            raise InputError(f"{self.out} holds something else. Give a new or empty `out`.")
        if not self.out.write(MARKER, marker, replace=False) and self.out.read(MARKER) != marker:
            raise InputError(
                f"{self.out} holds an export of another dataset, or with another layout or dates. Change `out`."
            )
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
