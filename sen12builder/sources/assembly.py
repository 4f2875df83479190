"""A site being written: frames go in one at a time, and a whole Zarr group comes out."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import CONTEXT_BANDS, L2A_BANDS, POLARISATIONS, Array, Scl
from sen12builder.catalog.scene import LeftOut, Overpass
from sen12builder.imaging import registration
from sen12builder.masks.context import SiteMasks, stored_context
from sen12builder.masks.masker import Date, Observation
from sen12builder.pipeline.job import Job
from sen12builder.read.frames import Frame
from sen12builder.sites.site import Site, centres
from sen12builder.sources.stac.pairing import Plan
from sen12builder.store.cells import count_cells
from sen12builder.store.hierarchy import Variable, group_files, times
from sen12builder.store.record import Record
from sen12builder.store.shards import ShardWriter, encode
from sen12builder.store.statistics import optical_moments, radar_statistics
from sen12builder.support import antimeridian
from sen12builder.support.spool import Spool
from sen12builder.support.version import __version__

_HIDING = np.isin(np.arange(256), (Scl.NO_DATA, Scl.SHADOW, Scl.CLOUD_LIKELY, Scl.CLOUD, Scl.CIRRUS))
_RED_AND_NIR = L2A_BANDS.index("B04"), L2A_BANDS.index("B08")


@dataclass(frozen=True)
class _Encoded:
    shape: tuple[int, ...]
    dtype: str
    chunks: list[tuple[bytes, bytes]]


@dataclass(frozen=True)
class Step:
    """A frame that is ready to be added. Once it is, `slot` says where, and only its facts are kept."""

    items: str
    moments: Array
    layers: Mapping[str, _Encoded]
    edges: Array | None = None
    slot: int = -1


@dataclass(frozen=True)
class OpticalStep(Step):
    """`scl_cloud` is the share that SCL calls hidden."""

    observation: Observation | None = None
    scl_cloud: float | None = None


@dataclass(frozen=True)
class RadarStep(Step):
    """`percentiles` are the 2nd and 98th of VV, then of VH."""

    percentiles: Sequence[int] = ()
    absent_cells: Sequence[int] = ()


def hidden_share(scl: Array) -> float:
    """The share of pixels that SCL calls cloud, shadow or no data."""
    return float(np.count_nonzero(_HIDING.take(scl)) / scl.size)


class Draft:
    """`prepare_*` may run on many threads at once, and `add_*` on one for each sensor."""

    def __init__(self, job: Job, site: Site, folder: Path, spools: ExitStack) -> None:
        self.site, self._job, self._folder = site, job, folder
        self._observations = spools.enter_context(Spool[Observation]())
        self._optical_edges, self._radar_edges = (spools.enter_context(Spool[Any]()) for _ in range(2))
        self.optical: dict[Overpass, OpticalStep] = {}
        self.radar: dict[Overpass, RadarStep] = {}
        self._masks = SiteMasks(job.masker, site.grid.width, folder)
        self._writers: dict[str, ShardWriter] = {}

    def prepare_optical(self, frame: Frame, date: Date, context: Array | None) -> OpticalStep:
        """Compress a frame and run the detector on it."""
        layers = {"s2": frame.pixels, "scl": np.zeros(frame.valid.shape, np.uint8) if date.scl is None else date.scl}
        if context is not None:
            layers["context"] = stored_context(context)
        # By SCL and not by the masks, so that masking again changes no shift.
        usable = registration.middle(frame.valid)
        if date.scl is not None:
            usable = usable & ~_HIDING.take(registration.middle(date.scl))
        return OpticalStep(
            _items(frame),
            optical_moments(frame.pixels, frame.valid),
            _encoded(layers),
            edges=registration.optical_edges([frame.pixels[n] for n in _RED_AND_NIR], usable),
            observation=self._masks.observe(date, layers.get("context")),
            scl_cloud=None if date.scl is None else hidden_share(date.scl),
        )

    def prepare_radar(self, frame: Frame) -> RadarStep:
        """Compress a frame. A third layer holds terrain flags."""
        backscatter, flags = frame.pixels[:2], frame.pixels[2:]
        moments, percentiles = radar_statistics(backscatter, frame.valid)
        layers = {"s1": backscatter} | ({"s1_terrain": flags[0].astype(np.uint8)} if len(flags) else {})
        return RadarStep(
            _items(frame),
            moments,
            _encoded(layers),
            edges=registration.radar_edges(backscatter, frame.valid),
            percentiles=percentiles,
            absent_cells=count_cells(~frame.valid),
        )

    def add_optical(self, overpass: Overpass, step: OpticalStep) -> None:
        """Write a prepared frame."""
        assert step.observation is not None
        self._observations.append(step.observation)
        self._optical_edges.append(step.edges)
        self.optical[overpass] = replace(step, slot=self._write(step), layers={}, edges=None, observation=None)

    def add_radar(self, overpass: Overpass, step: RadarStep) -> None:
        """Write a prepared frame."""
        self._radar_edges.append(step.edges)
        self.radar[overpass] = replace(step, slot=self._write(step), layers={}, edges=None)

    def finish(self, plan: Plan, left_out: Sequence[LeftOut], files: Mapping[str, bytes]) -> Record:
        """Mask the planned frames, and write everything else that the site consists of."""
        optical, radar = [self.optical[o] for o in plan.optical], [self.radar[r] for r in plan.radar]
        for spool, steps in ((self._observations, optical), (self._optical_edges, optical), (self._radar_edges, radar)):
            spool.keep([step.slot for step in steps])
        shifts = registration.measure_site(self._optical_edges, self._radar_edges)
        self._masks.write(self._observations)
        shards = {
            name: writer.finish([step.slot for step in (radar if name.startswith("s1") else optical)])
            for name, writer in sorted(self._writers.items())
        } | {name: writer.finish() for name, writer in self._masks.writers.items()}
        recipe, site = self._job.recipe, self.site
        attributes = {
            "site": site.id,
            "name": site.name,
            "split": site.split,
            "product": recipe.product,
            "backscatter": recipe.backscatter,
            "radar": recipe.radar,
            "mask_version": self._job.masker.version,
            "software": f"sen12builder {__version__}",
        }
        variables = self._variables(plan) | _shift_variables(shifts)
        ((lon, lat),) = centres([site]).round(6).tolist()
        row = site.to_json() | {
            "lon": lon,
            "lat": lat,
            "geometry": _outline(site),
            "mask_version": self._job.masker.version,
            "s2_moments": np.sum([step.moments for step in optical], 0).tolist(),
            "s1_moments": np.sum([step.moments for step in radar], 0).tolist(),
            "sensor_shift": list(shifts.between) if shifts.between.confidence else None,
        }
        record = Record(
            row,
            self._columns(plan, shifts) | self._masks.columns,
            [asdict(entry) for entry in left_out],
            shards,
            {name: writer.fingerprint for name, writer in sorted((self._writers | self._masks.writers).items())},
        )
        return record.saved(
            self._folder, {**files, **group_files(site.grid, [*shards.values()], variables, attributes)}
        )

    def _write(self, step: Step) -> int:
        for name, layer in step.layers.items():
            if name not in self._writers:
                self._writers[name] = ShardWriter(self._folder, name, layer.shape, layer.dtype)
            slot = self._writers[name].add(layer.chunks)
        return slot

    def _variables(self, plan: Plan) -> dict[str, Variable]:
        optical, radar = [o.first for o in plan.optical], [r.first for r in plan.radar]
        partners = [plan.partners.get(overpass) for overpass in plan.optical]
        gaps = [p and (p.time - o.time).total_seconds() / 86_400 for o, p in zip(optical, partners, strict=True)]
        labels = {"band": self._job.recipe.bands, "pol": POLARISATIONS}
        if "context" in self._writers:
            labels["context_band"] = CONTEXT_BANDS
        by_dimension = {
            "time": {
                "s1_index": np.array(_partner_numbers(plan), np.int32),
                "s1_gap_days": np.array(gaps, np.float32),
                "sun_azimuth": np.array([scene.sun_azimuth for scene in optical], np.float32),
                "sun_zenith": np.array([scene.sun_zenith for scene in optical], np.float32),
                "platform": np.array([scene.platform for scene in optical]),
                "orbit": np.array([scene.relative_orbit for scene in optical], np.int16),
                "s2_items": np.array([self.optical[overpass].items for overpass in plan.optical]),
            },
            "s1_time": {
                "s1_platform": np.array([scene.platform for scene in radar]),
                "s1_orbit": np.array([scene.relative_orbit for scene in radar], np.int16),
                "s1_orbit_state": np.array([scene.orbit_state for scene in radar]),
                "s1_items": np.array([self.radar[overpass].items for overpass in plan.radar]),
            },
        }
        return {
            "time": times("time", [scene.time.timestamp() for scene in optical]),
            "s1_time": times("s1_time", [scene.time.timestamp() for scene in radar]),
            **{name: Variable((name,), np.array(values)) for name, values in labels.items()},
            **{
                name: Variable((axis,), values)
                for axis, named in by_dimension.items()
                for name, values in named.items()
            },
        }

    def _columns(self, plan: Plan, shifts: registration.SiteShifts) -> dict[str, list[Any]]:
        partners = [plan.partners.get(overpass) for overpass in plan.optical]
        all_absent = count_cells(np.ones(self.site.grid.shape, bool))
        return {
            "time": [int(overpass.time.timestamp()) * 1000 for overpass in plan.optical],
            "scl_cloud": [self.optical[overpass].scl_cloud for overpass in plan.optical],
            "s1_index": _partner_numbers(plan),
            "s1_time": [int(radar.time.timestamp()) * 1000 if radar else None for radar in partners],
            "s1_orbit": [radar.first.relative_orbit if radar else -1 for radar in partners],
            "s1_percentiles": [self.radar[radar].percentiles if radar else [0] * 4 for radar in partners],
            "cells_no_radar": [self.radar[radar].absent_cells if radar else all_absent for radar in partners],
            "shift": [shift.length for shift in shifts.optical],
            "s1_shift": [shifts.radar[n].length if n >= 0 else None for n in _partner_numbers(plan)],
        }


def _shift_variables(shifts: registration.SiteShifts) -> dict[str, Variable]:
    measured = {
        "s2_shift": (("time",), shifts.optical),
        "s1_shift": (("s1_time",), shifts.radar),
        "sensor_shift": ((), shifts.between),
    }
    parts = {"shift_part": Variable(("shift_part",), np.array(registration.Shift._fields))}
    return parts | {
        name: Variable((*axes, "shift_part"), np.array(values, np.float32)) for name, (axes, values) in measured.items()
    }


def _partner_numbers(plan: Plan) -> list[int]:
    numbers: dict[Overpass | None, int] = {radar: number for number, radar in enumerate(plan.radar)}
    return [numbers.get(plan.partners.get(overpass), -1) for overpass in plan.optical]


def _encoded(layers: Mapping[str, Array]) -> dict[str, _Encoded]:
    return {name: _Encoded(layer.shape, layer.dtype.name, encode(layer)) for name, layer in layers.items()}


def _items(frame: Frame) -> str:
    return " ".join(scene.id for scene in frame.sources)


def _outline(site: Site) -> str:
    """As hexadecimal WKB in degrees, cut in two at 180."""
    ring = site.grid.outline(points_per_side=1).round(6)
    return str(shapely.union_all(antimeridian.cut_shape(shapely.Polygon(ring))).wkb_hex)
