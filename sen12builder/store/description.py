"""All that a site says of its frames: its small arrays, and its entries in the two indexes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from sen12builder.bands import POLARISATIONS
from sen12builder.imaging.registration import SiteShifts
from sen12builder.recipe import Recipe
from sen12builder.sites.site import Site, centres
from sen12builder.store import variables
from sen12builder.store.cells import cell_areas
from sen12builder.store.frames import NO_PARTNER, FrameFacts
from sen12builder.store.hierarchy import Variable
from sen12builder.store.layers import Layer
from sen12builder.store.state import SiteState
from sen12builder.support import antimeridian
from sen12builder.support.version import __version__

# About 10 cm.
DEGREE_DECIMALS = 6
_NO_RADAR_MOMENTS = [0.0] * (1 + 2 * len(POLARISATIONS))


@dataclass(frozen=True)
class Description:
    """A site with the facts of its frames, in time order. `partners` are positions in `radar`."""

    site: Site
    recipe: Recipe
    optical: Sequence[FrameFacts]
    radar: Sequence[FrameFacts]
    partners: Sequence[int]
    shifts: SiteShifts
    mask_version: str
    state: SiteState

    def attributes(self) -> dict[str, str]:
        """Those of the site's group."""
        return {
            "site": self.site.id,
            "name": self.site.name,
            "split": self.site.split,
            "product": self.recipe.product,
            "backscatter": self.recipe.backscatter,
            "radar": self.recipe.radar,
            "mask_version": self.mask_version,
            "software": f"sen12builder {__version__}",
        }

    def variables(self, layers: Iterable[Layer]) -> dict[str, Variable]:
        """The small arrays of a site that has these layers."""
        dates = [facts.acquisition for facts in self.optical]
        passes = [facts.acquisition for facts in self.radar]
        return {
            **variables.time_axis("time", dates),
            **variables.time_axis("s1_time", passes),
            **variables.channel_labels(layers, self.recipe.bands),
            **variables.pairing(dates, passes, self.partners),
            **variables.acquisition_fields("time", dates),
            **variables.acquisition_fields("s1_time", passes),
            **variables.measured_shifts(self.shifts),
        }

    def row(self, stored: dict[str, Any]) -> dict[str, Any]:
        """The site's row in the site index. The `stored` row has the moments of the frames that were there."""
        lon, lat = centres([self.site])[0].round(DEGREE_DECIMALS).tolist()
        outline = shapely.Polygon(self.site.grid.outline(points_per_side=1).round(DEGREE_DECIMALS))
        return self.site.to_json() | {
            "lon": lon,
            "lat": lat,
            "geometry": shapely.union_all(antimeridian.cut_shape(outline)).wkb_hex,
            "mask_version": self.mask_version,
            "s2_moments": _summed_moments(self.optical, stored.get("s2_moments")),
            "s1_moments": _summed_moments(self.radar, stored.get("s1_moments", _NO_RADAR_MOMENTS)),
            "sensor_shift": list(self.shifts.between) if self.shifts.between.confidence else None,
            "searched": self.state.searched.to_json(),
            "frames_lost": self.state.frames_lost,
        }

    def columns(self) -> dict[str, list[Any]]:
        """The site's columns in the frame index, but for the masks'. Its times are in milliseconds."""

        def of_partners(values: Sequence[Any], unpaired: Any) -> list[Any]:
            return [unpaired if partner == NO_PARTNER else values[partner] for partner in self.partners]

        all_absent = cell_areas(self.site.grid.width).tolist()
        columns: dict[str, list[Any]] = {
            "time": [facts.acquisition.time * 1000 for facts in self.optical],
            "scl_cloud": [facts.scl_cloud for facts in self.optical],
            "platform": [facts.acquisition.platform for facts in self.optical],
            "s1_platform": of_partners([facts.acquisition.platform for facts in self.radar], None),
            "s1_index": list(self.partners),
            "s1_time": of_partners([facts.acquisition.time * 1000 for facts in self.radar], None),
            "s1_orbit": of_partners([facts.acquisition.orbit for facts in self.radar], -1),
            "s1_percentiles": of_partners([facts.percentiles for facts in self.radar], [0, 0, 0, 0]),
            "cells_no_radar": of_partners([facts.absent_cells for facts in self.radar], all_absent),
            "shift": [shift.length for shift in self.shifts.optical],
            "s1_shift": of_partners([shift.length for shift in self.shifts.radar], None),
        }
        if self.recipe.benchmark:
            columns["published_cover"] = [facts.published_cover for facts in self.optical]
        return columns


def _summed_moments(frames: Sequence[FrameFacts], stored: list[float] | None) -> list[float]:
    parts: list[Any] = [stored] if stored else []
    parts += [facts.moments for facts in frames if facts.moments is not None]
    return list(np.sum(parts, 0).tolist())
