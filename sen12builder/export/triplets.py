"""The layout `triplets`: radar, cloudy and clear patches with split lists, as the single-date models read them."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sen12builder.bands import L1C_BANDS, Array
from sen12builder.export.cog import decibel_cog, layer_cog
from sen12builder.export.job import ExportJob, File
from sen12builder.recipe import require_all_bands
from sen12builder.samples.frames import load_frames
from sen12builder.samples.names import STAMP_PATTERN, sample_name
from sen12builder.samples.picks import Pick
from sen12builder.samples.sampler import Sampler
from sen12builder.samples.selection import Selection
from sen12builder.sites.site import SPLITS
from sen12builder.storage.location import Location, in_threads
from sen12builder.store.dataset import Dataset
from sen12builder.store.layers import LAYERS, Layer
from sen12builder.store.reader import SiteReader

LISTED_FOLDERS = ("s1", "s2_cloudfree", "s2_cloudy")
LAYERS_FOLDER = "layers"
_FILE_NAME = re.compile(rf"(?P<site>.+)_\d+_\d+_{STAMP_PATTERN}\.tif")
# GLF-CR reads the first, and DSen2-CR the second.
LIST_SEPARATORS = {"data.csv": ",", "datasetfilelist.csv": "\t"}


def pick_triplets(dataset: Dataset, chosen: Array, selection: Selection) -> tuple[dict[str, list[Pick]], int]:
    """The fixed monotemporal samples of each `chosen` site, and their side."""
    require_all_bands(dataset.recipe.bands, "A triplet")
    sampler = Sampler(list(load_frames(dataset, chosen, selection)), selection, varies=False)
    picks = defaultdict(list)
    for pick in map(sampler.pick, range(len(sampler))):
        picks[dataset.site_ids[pick.inputs[0].site]].append(pick)
    return picks, sampler.patch


def triplet_files(job: ExportJob, stored: SiteReader, picks: Sequence[Pick]) -> Iterator[File]:
    """Files of one name for each pick: the three images, the cloudy date's mask, and any static layers."""
    for pick in picks:
        (cloudy,) = pick.inputs
        clear = pick.target
        assert clear is not None
        frames = {
            "s1": ("s1", cloudy.s1_index),
            "s2_cloudfree": ("s2", clear.frame),
            "s2_cloudy": ("s2", cloudy.frame),
            "mask": ("mask", cloudy.frame),
        }
        for folder, (layer, frame) in frames.items():
            make = functools.partial(_patch_cog, job, stored, layer, frame, clear.row, clear.column)
            yield File(f"{folder}/{_file_name(stored.site.id, pick)}", make)
        for static in stored.static_layers:
            make = functools.partial(_static_patch_cog, job, stored, static, clear.row, clear.column)
            yield File(f"{LAYERS_FOLDER}/{static.name}/{_file_name(stored.site.id, pick)}", make)


def write_split_lists(dataset: Dataset, out: Location, picks: Mapping[str, Sequence[Pick]]) -> None:
    """Both models number the splits from 1, and have no place for `none`."""
    split_of = dict(zip(dataset.site_ids, dataset.index.sites["split"].to_pylist(), strict=True))
    rows = [
        (str(SPLITS.index(split_of[site]) + 1), *LISTED_FOLDERS, _file_name(site, pick))
        for site, own in picks.items()
        if split_of[site] in SPLITS
        for pick in own
    ]
    for name, separator in LIST_SEPARATORS.items():
        out.write(name, "".join(f"{separator.join(row)}\n" for row in rows).encode())


def remove_stale_triplets(out: Location, picks: Mapping[str, Sequence[Pick]]) -> None:
    """Remove the triplets of these sites that are not among their `picks`. A user's own files stay."""
    if not picks:
        return
    wanted = {_file_name(site, pick) for site, own in picks.items() for pick in own}
    of_layers = [f"{LAYERS_FOLDER}/{name}" for name in out.names(LAYERS_FOLDER)]
    for folder in (*LISTED_FOLDERS, "mask", *of_layers):
        named = (_FILE_NAME.fullmatch(name) for name in out.names(folder) if name not in wanted)
        in_threads(out, out.remove, [f"{folder}/{found[0]}" for found in named if found and found["site"] in picks])


def _patch_cog(job: ExportJob, stored: SiteReader, layer: str, frame: int, row: int, column: int) -> bytes:
    assert job.patch is not None
    window = row, column, job.patch, job.patch
    pixels = stored.layer(layer).window(frame, *window)
    grid = stored.site.grid.window(*window)
    if layer == "s1":
        return decibel_cog(pixels, grid)
    # These models take 13 bands, and L2A has no B10.
    if layer == "s2" and "B10" not in job.bands:
        pixels = np.insert(pixels, L1C_BANDS.index("B10"), 0, axis=0)
    return layer_cog(LAYERS[layer], pixels, L1C_BANDS, grid)


def _static_patch_cog(job: ExportJob, stored: SiteReader, layer: Layer, row: int, column: int) -> bytes:
    assert job.patch is not None
    window = row, column, job.patch, job.patch
    return layer_cog(layer, stored.layer(layer.name).window(0, *window), (), stored.site.grid.window(*window))


def _file_name(site: str, pick: Pick) -> str:
    target = pick.target
    assert target is not None
    return f"{sample_name(site, (target.row, target.column), target.time)}.tif"
