"""What every command that changes a dataset does last."""

from typing import Any

from sen12builder.publishing.metadata import write_metadata
from sen12builder.storage.location import Location
from sen12builder.store import changes
from sen12builder.store.dataset import Dataset
from sen12builder.store.index import refresh
from sen12builder.store.unbuilt import read_plans, save_plan


def tidy(location: Location) -> tuple[Dataset, dict[str, Any]]:
    """Finish and clear what stopped runs left, and bring the indexes and the card up to date.

    Returns the dataset as it now is, and its figures.
    """
    changes.finish_all(location)
    changes.sweep_staged(location)
    refresh(location)
    dataset = Dataset(str(location), warn=False)
    figures = write_metadata(dataset)
    for name, sites in read_plans(location).items():
        if not any(site.id in figures["not_begun"] for site in sites):
            save_plan(location, name, [])
    return dataset, figures


def remark_on_copies(location: Location, what: str) -> str:
    """A sentence to append, if the dataset's report or GeoTIFFs still show `what` has been replaced."""
    stale = [name for name in ("report", "geotiff") if location.names(name)]
    return f" {what} remain in {' and '.join(stale)} until you write that again, or delete it." if stale else ""
