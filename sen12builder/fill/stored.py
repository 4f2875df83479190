"""The series of a window, from all the stored sites that reach into it."""

from collections.abc import Sequence

import numpy as np

from sen12builder.bands import DAY_S, DB_SCALE, RADAR_NO_DATA, REFLECTANCE_SCALE, Array
from sen12builder.errors import InputError
from sen12builder.fill.mosaicking import placed
from sen12builder.grid import Grid
from sen12builder.methods.series import Series
from sen12builder.samples.exclusions import Exclusions, spans_of, within_any
from sen12builder.store.frames import NO_PARTNER
from sen12builder.store.layers import LAYERS, Axis, Layer
from sen12builder.store.reader import SiteReader

# Neighbours may note other seconds for the same overpass. The next one comes 100 minutes later.
SAME_OVERPASS_S = 1200

Frames = dict[int, int]
"""The number of an overpass's frame in each site that has it, by the site's position."""


def stored_series(
    sites: Sequence[SiteReader], window: Grid, bands: Sequence[int], layers: Sequence[str], excluded: Exclusions
) -> Series:
    """Where sites overlap, the first that has data counts. `bands` are numbers among the stored ones."""
    parts = {position: site.site.grid.part_under(window) for position, site in enumerate(sites)}
    parts = {position: part for position, part in parts.items() if part}

    def image(layer: Layer, frames: Frames, channels: Sequence[int] | None = None) -> Array:
        result = None
        for position, frame in frames.items():
            site, part = sites[position], parts[position]
            assert part is not None
            rows, columns = site.site.grid.slices_of(part)
            pixels = site.layer(layer.name).window(frame, rows.start, columns.start, *part.shape)
            pixels = pixels if channels is None else pixels[channels]
            pixels = pixels if part == window else placed(pixels, part, window, layer.no_data)
            result = pixels if result is None else np.where(layer.has_data(result), result, pixels)
        assert result is not None
        return result

    def optical(date: int) -> Array:
        return np.asarray(np.divide(image(LAYERS["s2"], dates[date], bands), REFLECTANCE_SCALE, dtype=np.float32))

    def radar(number: int) -> Array:
        stored = image(LAYERS["s1"], passes[number])
        return np.where(stored == RADAR_NO_DATA, np.float32(np.nan), stored / np.float32(DB_SCALE))

    date_times, dates = _overpasses(sites, list(parts), "time", excluded)
    if not dates:
        raise InputError(f"No date of {sites[0].site.id} is left. Leave fewer out with `exclude`, or the whole site.")
    pass_times, passes = _overpasses(sites, list(parts), "s1_time", {})
    number_of_pass = {frame: number for number, frames in enumerate(passes) for frame in frames.items()}
    firsts = [next(iter(frames.items())) for frames in dates]
    partners = [
        number_of_pass.get((position, sites[position].partners[frame]), NO_PARTNER) for position, frame in firsts
    ]
    first_passes = [next(iter(frames.items())) for frames in passes]
    return Series(
        days=np.array(date_times) / DAY_S,
        masks=np.stack([image(LAYERS["mask"], frames) for frames in dates]),
        read_optical=optical,
        radar_days=np.array(pass_times) / DAY_S,
        read_radar=radar,
        partners=np.array(partners),
        orbits=np.array([sites[position].acquisitions("s1_time")[frame].orbit for position, frame in first_passes]),
        layers={name: image(sites[0].added[name].added.layer, dict.fromkeys(parts, 0)) for name in layers},
    )


def _overpasses(
    sites: Sequence[SiteReader], positions: Sequence[int], axis: Axis, excluded: Exclusions
) -> tuple[list[int], list[Frames]]:
    """Those of any of the sites, in time order."""
    taken = []
    for position in positions:
        own_times = sites[position].times(axis)
        days = np.array(own_times, "M8[s]").astype("M8[D]")
        is_excluded = within_any(days, spans_of(sites[position].site.id, excluded))
        taken += [(time, position, frame) for frame, time in enumerate(own_times) if not is_excluded[frame]]
    times: list[int] = []
    overpasses: list[Frames] = []
    for time, position, frame in sorted(taken):
        if not times or time - times[-1] > SAME_OVERPASS_S or position in overpasses[-1]:
            times.append(time)
            overpasses.append({})
        overpasses[-1][position] = frame
    return times, [dict(sorted(frames.items())) for frames in overpasses]
