"""Writes a site: frames and static layers go in one at a time, and a whole Zarr group appears at once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import Array
from sen12builder.imaging.registration import SiteShifts
from sen12builder.recipe import Recipe
from sen12builder.sites.site import Site, centres
from sen12builder.storage.location import Location
from sen12builder.storage.scratch import workspace
from sen12builder.store import variables
from sen12builder.store.cells import count_cells, mask_cells
from sen12builder.store.frames import NO_PARTNER, EncodedFrame, EncodedImage, FrameFacts, Timeline
from sen12builder.store.hierarchy import Variable, group_files
from sen12builder.store.keys import SOURCES, site_folder
from sen12builder.store.layers import DERIVED_LAYERS, LAYERS, Axis
from sen12builder.store.record import Record
from sen12builder.store.shards import Shard, ShardWriter, encode
from sen12builder.support import antimeridian
from sen12builder.support.version import __version__

# About 10 cm.
DEGREE_DECIMALS = 6


class MaskWriter:
    """Writes `mask` and `clear_sky` in time order, and gathers their `columns` of the frame index."""

    def __init__(self, folder: Path, size: int) -> None:
        self._writers = {layer.name: ShardWriter(folder, layer, (size, size)) for layer in DERIVED_LAYERS}
        self.columns: dict[str, list[list[int]]] = defaultdict(list)

    def add(self, mask: Array, clear_sky: Array) -> None:
        """Write the next date."""
        self._writers["mask"].add(encode(mask))
        self._writers["clear_sky"].add(encode(clear_sky))
        for name, counts in mask_cells(mask, clear_sky).items():
            self.columns[f"cells_{name}"].append(counts)

    def finish(self) -> dict[str, Shard]:
        """End both shards."""
        return {name: writer.finish() for name, writer in self._writers.items()}

    @property
    def fingerprints(self) -> dict[str, int]:
        """Those of both shards' content."""
        return {name: writer.fingerprint for name, writer in self._writers.items()}


class SiteWriter:
    """Prepares a site in a local folder. One thread at a time may add along each axis.

    Add the frames in any order, then the `masks` of those that are kept, and then `finish` and `publish`.
    The same calls give the same bytes.
    """

    def __init__(self, location: Location, site: Site, recipe: Recipe, folder: Path) -> None:
        self.site = site
        self.recipe = recipe
        self.masks = MaskWriter(folder, site.grid.width)
        self._location = location
        self._folder = folder
        self._writers: dict[str, ShardWriter] = {}
        self._facts: dict[Axis, list[FrameFacts]] = {"time": [], "s1_time": []}

    def add(self, frame: EncodedFrame) -> int:
        """Write a frame, and return its slot along its axis."""
        for name, image in frame.images.items():
            self._write(name, image)
        self._facts[frame.axis].append(frame.facts)
        return len(self._facts[frame.axis]) - 1

    def add_static(self, name: str, image: Array) -> None:
        """Write a layer that has no time axis."""
        layer = LAYERS[name]
        if layer.axis or layer.derived or image.shape != layer.frame_shape(self.recipe.bands, self.site.grid.width):
            raise ValueError(f"{name} is no static layer of the shape {image.shape}.")
        self._write(name, EncodedImage.of(name, image))

    def finish(
        self,
        timeline: Timeline,
        shifts: SiteShifts,
        mask_version: str,
        *,
        left_out: Sequence[Mapping[str, str]] = (),
        sources: bytes | None = None,
    ) -> Record:
        """Write all else that the site consists of. `sources` is a Zarr group that says where its frames are from."""
        optical = [self._facts["time"][slot] for slot in timeline.optical]
        radar = [self._facts["s1_time"][slot] for slot in timeline.radar]
        shards = self._finish_shards(timeline)
        fingerprints = {name: writer.fingerprint for name, writer in self._writers.items()} | self.masks.fingerprints
        record = Record(
            site=self._row(optical, radar, shifts, mask_version),
            frames=self._columns(optical, radar, timeline.partners, shifts) | self.masks.columns,
            left_out=[dict(entry) for entry in left_out],
            shards=shards,
            pixels=dict(sorted(fingerprints.items())),
        )
        small_arrays = self._variables(optical, radar, timeline.partners) | variables.measured_shifts(shifts)
        files = {} if sources is None else {SOURCES: sources}
        files |= group_files(self.site.grid, list(shards.values()), small_arrays, self._attributes(mask_version))
        return record.saved(self._folder, files)

    def publish(self, record: Record) -> None:
        """Make the finished site appear in its dataset, unless another writer was first."""
        self._location.publish(self._folder, site_folder(self.site.id), record.digest)

    def _write(self, name: str, image: EncodedImage) -> None:
        if name not in self._writers:
            self._writers[name] = ShardWriter(self._folder, LAYERS[name], image.shape)
        self._writers[name].add(image.chunks)

    def _finish_shards(self, timeline: Timeline) -> dict[str, Shard]:
        shards = {}
        for name, writer in sorted(self._writers.items()):
            axis = LAYERS[name].axis
            shards[name] = writer.finish(timeline.slots(axis) if axis else None)
        return shards | self.masks.finish()

    def _attributes(self, mask_version: str) -> dict[str, str]:
        return {
            "site": self.site.id,
            "name": self.site.name,
            "split": self.site.split,
            "product": self.recipe.product,
            "backscatter": self.recipe.backscatter,
            "radar": self.recipe.radar,
            "mask_version": mask_version,
            "software": f"sen12builder {__version__}",
        }

    def _variables(
        self, optical: Sequence[FrameFacts], radar: Sequence[FrameFacts], partners: Sequence[int]
    ) -> dict[str, Variable]:
        dates = [facts.acquisition for facts in optical]
        passes = [facts.acquisition for facts in radar]
        return {
            **variables.time_axis("time", dates),
            **variables.time_axis("s1_time", passes),
            **variables.channel_labels(self._writers, self.recipe.bands),
            **variables.pairing(dates, passes, partners),
            **variables.acquisition_fields("time", dates),
            **variables.acquisition_fields("s1_time", passes),
        }

    def _row(
        self, optical: Sequence[FrameFacts], radar: Sequence[FrameFacts], shifts: SiteShifts, mask_version: str
    ) -> dict[str, Any]:
        """The site's row in the site index."""
        lon, lat = centres([self.site])[0].round(DEGREE_DECIMALS).tolist()
        outline = shapely.Polygon(self.site.grid.outline(points_per_side=1).round(DEGREE_DECIMALS))
        return self.site.to_json() | {
            "lon": lon,
            "lat": lat,
            "geometry": shapely.union_all(antimeridian.cut_shape(outline)).wkb_hex,
            "mask_version": mask_version,
            "s2_moments": np.sum([facts.moments for facts in optical], 0).tolist(),
            "s1_moments": np.sum([facts.moments for facts in radar], 0).tolist(),
            "sensor_shift": list(shifts.between) if shifts.between.confidence else None,
        }

    def _columns(
        self, optical: Sequence[FrameFacts], radar: Sequence[FrameFacts], partners: Sequence[int], shifts: SiteShifts
    ) -> dict[str, list[Any]]:
        """The site's columns in the frame index, but for the masks'. Its times are in milliseconds."""

        def of_partners(values: Sequence[Any], unpaired: Any) -> list[Any]:
            return [unpaired if partner == NO_PARTNER else values[partner] for partner in partners]

        all_absent = count_cells(np.ones(self.site.grid.shape, bool))
        return {
            "time": [facts.acquisition.time * 1000 for facts in optical],
            "scl_cloud": [facts.scl_cloud for facts in optical],
            "s1_index": list(partners),
            "s1_time": of_partners([facts.acquisition.time * 1000 for facts in radar], None),
            "s1_orbit": of_partners([facts.acquisition.orbit for facts in radar], -1),
            "s1_percentiles": of_partners([facts.percentiles for facts in radar], [0, 0, 0, 0]),
            "cells_no_radar": of_partners([facts.absent_cells for facts in radar], all_absent),
            "shift": [shift.length for shift in shifts.optical],
            "s1_shift": of_partners([shift.length for shift in shifts.radar], None),
        }


@contextmanager
def writing(location: Location, site: Site, recipe: Recipe) -> Iterator[SiteWriter]:
    """A writer for one site of a dataset. What it has not published when the block ends leaves no trace."""
    with workspace(location) as folder:
        yield SiteWriter(location, site, recipe, folder / "site")
