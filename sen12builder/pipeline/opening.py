"""`open`: a dataset as users get it."""

import os

from sen12builder.store import dataset


class Dataset(dataset.Dataset):
    """It also shows itself in a notebook."""

    def _repr_html_(self) -> str:
        from sen12builder.report.first_page import glance

        return glance(self)


def open(address: str | os.PathLike[str]) -> Dataset:
    """Open the dataset in a folder or at an object-store URL."""
    return Dataset(address)
