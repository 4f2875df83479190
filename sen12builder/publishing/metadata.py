"""The files that describe a dataset to others: its card and its Croissant metadata."""

from typing import Any

from sen12builder.publishing.card import write_card
from sen12builder.publishing.croissant import write_croissant
from sen12builder.storage.location import Location
from sen12builder.store.dataset import Dataset
from sen12builder.store.summary import summarise


def write_metadata(dataset: Dataset, packed: Location | None = None) -> dict[str, Any]:
    """Write them beside the indexes of the dataset, or of its `packed` copy. Returns the dataset's figures."""
    figures = summarise(dataset)
    write_card(dataset, figures, packed)
    write_croissant(dataset, packed)
    return figures
