"""Samples that a list names, whatever the masks now say of their dates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sen12builder.bands import Array
from sen12builder.errors import InputError
from sen12builder.samples.frames import Frames, by_site
from sen12builder.samples.names import stamp
from sen12builder.samples.picks import Pick, Picker, Step, step_at
from sen12builder.samples.sampler import checked_patch
from sen12builder.samples.selection import Selection
from sen12builder.store.dataset import Dataset
from sen12builder.store.frames import NO_PARTNER
from sen12builder.store.reader import SiteReader
from sen12builder.store.sample_lists import ListedSample, SampleList
from sen12builder.support.wording import counted

SHAPE = ("task", "inputs", "reference", "length", "patch", "overlay_clouds")
"""The settings that say what a sample consists of. All others only choose among samples."""


def listed_selection(listed: SampleList, given: Mapping[str, Any]) -> dict[str, Any]:
    """The list's own settings, unless others were given."""
    settings = {name: value for name, value in listed.shape.items() if name in SHAPE}
    own = Selection.checked(settings, "The list of samples")
    asked = Selection.checked(settings | {name: value for name, value in given.items() if value is not None})
    for name in given.keys() - {"seed", "random_crops"}:
        if getattr(asked, name) != getattr(own, name):
            raise InputError(f"The list of `samples` already says what they are. Leave out `{name}`.")
    return settings


def list_of(picker: Picker, dataset: Dataset, epoch: int) -> SampleList:
    """The samples of a picker as they are in an epoch."""
    selection = picker.selection
    if selection.task == "unpaired":
        raise InputError("The task unpaired draws its radar anew, so it has no samples to keep. Choose another task.")
    samples = []
    for number in range(len(picker)):
        pick = picker.pick(number, epoch)
        first = pick.inputs[0]
        sample: ListedSample = {
            "site": dataset.site_ids[first.site],
            "window": (first.row, first.column),
            "inputs": [step.time for step in pick.inputs],
            "radar": [step.s1_time for step in pick.inputs],
        }
        if selection.overlay_clouds:
            sample["clouds_from"] = [step.clouds_time for step in pick.inputs]
        if pick.target:
            sample["target"] = pick.target.time
            sample["target_radar"] = pick.target.s1_time
        samples.append(sample)
    shape = selection.model_dump(include=set(SHAPE), exclude_defaults=True) | {"task": selection.task}
    shape["patch"] = picker.patch
    if selection.task == "sequence":
        shape["length"] = picker.steps
    return SampleList(shape=shape, samples=samples)


class ListedSampler:
    """Those samples of a list whose sites are among the `blocks`.

    One that the dataset lacks is refused, unless the list `may_be_partial`, as for part of a benchmark.
    """

    def __init__(
        self, dataset: Dataset, blocks: Sequence[Frames], selection: Selection, listed: SampleList, may_be_partial: bool
    ) -> None:
        self.selection = selection
        self.patch = checked_patch(selection.patch, blocks)
        self.steps = selection.length or selection.input_count or 1
        self._location = dataset.location
        self._sites = {dataset.site_ids[frames.site[part.start]]: (frames, part) for frames, part in by_site(blocks)}
        passed_over = set(dataset.site_ids) - self._sites.keys()
        wanted = [sample for sample in listed.samples if sample["site"] not in passed_over]
        faults = [self._fault(sample) for sample in wanted]
        self._samples = [sample for sample, fault in zip(wanted, faults, strict=True) if not fault]
        first_fault = next(filter(None, faults), "")
        lacking = f"{dataset.location} lacks {len(wanted) - len(self._samples):,} of {counted(len(wanted), 'sample')}"
        if first_fault and not (may_be_partial and self._samples):
            raise InputError(f"{lacking} in the list: {first_fault}. Give the dataset that the list was made from.")
        if not self._samples:
            raise InputError("The list has no sample in this split. Give the `split` that it was saved from, or 'all'.")
        self.remark = f"{lacking} in the list." if first_fault else ""

    def __len__(self) -> int:
        return len(self._samples)

    def sites(self) -> Array:
        """Each sample's row of the site index."""
        places = (self._sites[sample["site"]] for sample in self._samples)
        return np.array([frames.site[part.start] for frames, part in places])

    def pick(self, number: int, epoch: int = 0) -> Pick:
        """The frames of a sample, which are the same in every epoch."""
        sample = self._samples[number]
        lenders = sample.get("clouds_from", [0] * len(sample["inputs"]))
        inputs = [self._step(sample, *times) for times in zip(sample["inputs"], sample["radar"], lenders, strict=True)]
        target = self._step(sample, sample["target"], sample.get("target_radar")) if "target" in sample else None
        return Pick(inputs, target)

    def _fault(self, sample: ListedSample) -> str:
        """Why it cannot be served, if it cannot."""
        site = sample["site"]
        if site not in self._sites:
            return f"it has no site {site}"
        frames, part = self._sites[site]
        count = len(sample["inputs"])
        is_sequence = self.selection.task == "sequence"
        fits_task = 0 < count <= self.steps if is_sequence else count == self.steps and "target" in sample
        if not fits_task or any(
            len(own) != count for own in (sample["radar"], sample.get("clouds_from", range(count)))
        ):
            return f"one of {site} does not have the dates of its task"
        if not all(0 <= start <= frames.size - self.patch for start in sample["window"]):
            return f"{site} has no window at {sample['window']}"
        times = [*sample["inputs"], *filter(None, [sample.get("target"), *sample.get("clouds_from", ())])]
        if missing := _missing(times, frames.time[part].tolist()):
            return f"{site} has no date {missing}"
        passes = [*filter(None, [*sample["radar"], sample.get("target_radar")])]
        is_unusual = _missing(passes, frames.s1_time[part].tolist())
        if is_unusual and (missing := _missing(passes, SiteReader.open(self._location, site).times("s1_time"))):
            return f"{site} has no radar of {missing}"
        return ""

    def _step(self, sample: ListedSample, time: int, radar_time: int | None, lender_time: int = 0) -> Step:
        """Without a `radar_time`, it has the partner that the dataset gives it."""
        frames, part = self._sites[sample["site"]]
        times = frames.time[part].tolist()
        lender = times.index(lender_time) if lender_time else None
        step = step_at(frames, part.start + times.index(time), np.array(sample["window"]), clouds_from=lender)
        if radar_time in (None, step.s1_time):
            return step
        if not radar_time:
            return replace(step, s1_index=NO_PARTNER, s1_time=0)
        # The index knows only the passes that are some date's partner.
        stored = SiteReader.open(self._location, sample["site"])
        number = stored.times("s1_time").index(radar_time)
        percentiles = tuple(stored.radar(number).facts().percentiles)
        return replace(step, s1_index=number, s1_time=radar_time, percentiles=percentiles)


def _missing(times: Iterable[int], held: Sequence[int]) -> str:
    absent = set(times).difference(held)
    return stamp(min(absent)) if absent else ""
