"""Settles who chooses a dataset's samples: our limits, a published protocol, or a saved list."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sen12builder.errors import InputError
from sen12builder.samples.frames import Frames
from sen12builder.samples.from_lists import ListedSampler, listed_selection
from sen12builder.samples.picks import Picker
from sen12builder.samples.protocols import PatchSampler, PublishedProtocol, named_protocol
from sen12builder.samples.sampler import Sampler
from sen12builder.samples.selection import DEFAULT_INPUTS, Selection
from sen12builder.store.dataset import Dataset
from sen12builder.store.sample_lists import SampleList, read_list, stored_lists


@dataclass(frozen=True)
class Choice:
    """A list `is_published` if it came with the benchmark, of which the dataset may hold only a part."""

    selection: Selection
    protocol: PublishedProtocol | None = None
    listed: SampleList | None = None
    is_published: bool = False

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        split: str,
        settings: Mapping[str, Any],
        protocol_name: str | None,
        samples: str | os.PathLike[str] | None,
    ) -> Self:
        """From the arguments of `Sen12Dataset`."""
        protocol = named_protocol(protocol_name, dataset) if protocol_name else None
        if samples is None and protocol and protocol.benchmark == "allclear":
            samples = _only_list(dataset, split, Selection.checked(protocol.selection(settings)))
        if not (dataset.recipe.is_dated or protocol or samples or "task" in settings):
            raise InputError(
                f"{dataset.location} holds pairs without dates, and the default task needs a series. "
                f"Give `task='monotemporal'`, or `protocol={dataset.recipe.benchmark!r}`."
            )
        if samples is None:
            return cls(Selection.checked(protocol.selection(settings) if protocol else settings), protocol)
        listed = read_list(dataset.location, samples)
        if listed.protocol and not (protocol and protocol.name == listed.protocol):
            raise InputError(f"These samples were chosen by a protocol. Also give `protocol={listed.protocol!r}`.")
        selection = Selection.checked(listed_selection(listed, settings))
        return cls(selection, protocol, listed, is_published=samples in stored_lists(dataset.location))

    def picker(self, dataset: Dataset, blocks: Sequence[Frames], *, varies: bool) -> Picker:
        """For the frames of the chosen sites."""
        if self.listed:
            return ListedSampler(dataset, blocks, self.selection, self.listed, self.is_published)
        if self.protocol:
            return PatchSampler(blocks, self.selection, varies=varies)
        return Sampler(blocks, self.selection, varies=varies)


def _only_list(dataset: Dataset, split: str, selection: Selection) -> str:
    """AllClear's lists are named after their split and their number of inputs."""
    names = stored_lists(dataset.location)
    if not names:
        raise InputError(
            f"{dataset.location} has none of AllClear's lists of samples. Put its folder `metadata` beside `data`, "
            "and import again."
        )
    inputs = selection.inputs or DEFAULT_INPUTS
    fitting = [name for name in names if name.startswith(f"{split}_tx{inputs}_")]
    if len(fitting) != 1:
        raise InputError(
            f"AllClear has {len(fitting)} lists for the split {split!r} with {inputs} inputs. "
            f"Leave out `inputs`, and give `samples` one of: {', '.join(fitting or names)}."
        )
    return fitting[0]
