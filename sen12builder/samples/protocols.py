"""How the repositories of published benchmarks choose their samples. `docs/benchmarks.md` names each quirk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.samples.frames import Frames, by_site
from sen12builder.samples.picks import Pick, step_at
from sen12builder.samples.sampler import checked_patch
from sen12builder.samples.selection import Selection
from sen12builder.store.dataset import Dataset
from sen12builder.store.frames import NO_PARTNER
from sen12builder.support.settings import as_choice
from sen12builder.support.wording import call, counted, unknown

DATES_IN_A_SERIES = 30
CLEAR_BELOW = 1e-3


@dataclass(frozen=True)
class PublishedProtocol:
    """It works on an import of `benchmark`. `settings` are its defaults, and it takes only the `limits` besides.

    `absent_radar` is the stored value that fills a date without radar, if that is not no-data.
    """

    name: str
    benchmark: str
    scaling: str
    settings: Mapping[str, Any]
    limits: tuple[str, ...] = ()
    absent_radar: int | None = None

    def selection(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Its own settings with those that were given, if it knows them."""
        asked = Selection.checked({**self.settings, **given})
        own = Selection.checked(self.settings)
        for name in given:
            if name not in ("seed", *self.limits) and getattr(asked, name) != getattr(own, name):
                raise InputError(f"The protocol {self.name} chooses samples by its own rules. Leave out `{name}`.")
        return {**self.settings, **given}


_CROPS = ("patch", "random_crops")
_ONE_DATE = {"task": "monotemporal"}
_PROTOCOLS = (
    PublishedProtocol("sen12ms-cr-ts", "sen12ms-cr-ts", "uncrtaints", {}, ("inputs", "input_cloud", *_CROPS)),
    PublishedProtocol("sen12ms-cr", "sen12ms-cr", "glfcr", _ONE_DATE | {"patch": 128, "random_crops": True}, _CROPS),
    PublishedProtocol("sen12ms-cr-uncrtaints", "sen12ms-cr", "uncrtaints", _ONE_DATE, _CROPS),
    # 0 dB is scaled to the ones that its loader fills in.
    PublishedProtocol("allclear", "allclear", "allclear", {}, ("inputs",), absent_radar=0),
)
PROTOCOLS = {protocol.name: protocol for protocol in _PROTOCOLS}


def named_protocol(name: str, dataset: Dataset) -> PublishedProtocol:
    """The protocol of this name, if the dataset is the one that it is about."""
    protocol = PROTOCOLS.get(as_choice(name))
    if protocol is None:
        raise InputError(unknown("protocol", name, PROTOCOLS))
    if dataset.recipe.benchmark != protocol.benchmark:
        importing = call("import_dataset", protocol.benchmark, "COPY")
        raise InputError(
            f"The protocol {protocol.name} needs the files and masks of {protocol.benchmark}, and {dataset.location} "
            f"is another dataset. Leave out `protocol`, or make one with: {importing}"
        )
    return protocol


class PatchSampler:
    """One sample for each patch of SEN12MS-CR-TS or SEN12MS-CR."""

    def __init__(self, blocks: Sequence[Frames], selection: Selection, *, varies: bool) -> None:
        self.selection = selection
        self.patch = checked_patch(selection.patch, blocks)
        self.steps = selection.input_count
        self._varies = varies
        self._is_series = selection.task == "multitemporal"
        patches = list(by_site(blocks))
        self._patches = [patch for patch in patches if self._is_usable(*patch)]
        if not self._patches:
            raise InputError(
                f"No patch has the {self.steps + 1} optical images with radar that a sample needs. "
                "Download and import the rest, or give fewer `inputs`."
            )
        incomplete = sum(not self._is_whole(*patch) for patch in patches)
        self.remark = f"The copy lacks files of {counted(incomplete, 'site')}." if incomplete else ""

    def __len__(self) -> int:
        return len(self._patches)

    def sites(self) -> Array:
        """Each sample's row of the site index."""
        return np.array([frames.site[part.start] for frames, part in self._patches])

    def pick(self, number: int, epoch: int = 0) -> Pick:
        """The frames of a sample. A smaller `patch` is the middle, or lies anywhere under `random_crops`."""
        frames, part = self._patches[number]
        rng = np.random.default_rng([self.selection.seed, epoch, number])
        room = frames.size - self.patch
        is_drawn = self._varies and self.selection.random_crops
        corner = rng.integers(0, room, 2, endpoint=True) if is_drawn else np.full(2, room // 2)
        inputs, target = [0], 1
        if self._is_series:
            assert frames.published_cover is not None
            cover = frames.published_cover[part]
            inputs, target = self._drawn_dates(cover, rng) if self._varies else self._fixed_dates(cover)
        *input_steps, target_step = (step_at(frames, part.start + date, corner) for date in (*inputs, target))
        return Pick(input_steps, target_step)

    def _is_usable(self, frames: Frames, part: slice) -> bool:
        paired = frames.s1_index[part] != NO_PARTNER
        return frames.size >= self.patch and len(paired) > self.steps and bool(paired.any())

    def _is_whole(self, frames: Frames, part: slice) -> bool:
        paired = frames.s1_index[part] != NO_PARTNER
        return bool(paired.sum() >= (DATES_IN_A_SERIES if self._is_series else 2))

    def _fixed_dates(self, cover: Array) -> tuple[list[int], int]:
        """The least cloudy date is the target, and may be among the first dates, which are the inputs."""
        # Not `argmin`: among equally clear dates, NumPy's default sort may put a later one first.
        target = int(np.argsort(cover)[0])
        least, most = self.selection.cloud_range
        inputs = np.flatnonzero((least <= cover) & (cover <= most)).tolist()
        if len(inputs) < self.steps:
            inputs = [date for date in range(len(cover)) if date != target]
        return inputs[: self.steps], target

    def _drawn_dates(self, cover: Array, rng: np.random.Generator) -> tuple[list[int], int]:
        """Any clear date is the target, and its neighbours in time are the inputs."""
        clear = np.flatnonzero(cover < CLEAR_BELOW)
        target = int(rng.choice(clear) if len(clear) else cover.argmin())
        starts = range(max(target - self.steps, 0), min(target, len(cover) - self.steps - 1) + 1)
        start = starts[len(starts) // 2]
        return [date for date in range(start, start + self.steps + 1) if date != target], target
