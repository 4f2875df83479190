"""Puts the tiles of a map without time, such as heights or land cover, together on one grid."""

from collections.abc import Iterable

import numpy as np

from sen12builder.bands import Array
from sen12builder.grid import LONLAT, Grid
from sen12builder.imaging.resampling import NODE_SPACING_PX, node_coordinates
from sen12builder.read.regrid import Piece, place

# The map of land is coarse along coasts, so this much of a site may seem to be land where there is none.
LAND_TOLERANCE = 0.05


def blended(pieces: Iterable[Piece], grid: Grid) -> tuple[Array, Array]:
    """float32 values that are interpolated across the tiles' edges, and the weight of what is known at each."""
    weighted = np.zeros(grid.shape, np.float32)
    weights = np.zeros(grid.shape, np.float32)
    for piece in pieces:
        known = np.isfinite(piece.pixels) & (piece.pixels != piece.no_data)
        weighted += _faded(np.where(known, piece.pixels, 0), piece.grid, grid)
        weights += _faded(known, piece.grid, grid)
    return weighted / weights.clip(1e-6), weights


def nearest(pieces: Iterable[Piece], grid: Grid) -> Array:
    """float64 values of the first piece that has one at each pixel, or NaN."""
    values = np.full(grid.shape, np.nan)
    placed = np.empty(grid.shape)
    for piece in pieces:
        known = np.where(piece.pixels == piece.no_data, np.nan, piece.pixels.astype(float))
        place(known, piece.grid, grid, placed, "nearest", np.nan)
        np.copyto(values, placed, where=np.isnan(values))
    return values


def is_on_land(flags: Array, grid: Grid) -> bool:
    """Whether more of the flagged pixels lie on land than a coast explains."""
    if not flags.any():
        return False
    from sen12builder.sites.strata import load_strata

    at_nodes = flags[::NODE_SPACING_PX, ::NODE_SPACING_PX]
    nodes = np.dstack(node_coordinates(grid, LONLAT))[: at_nodes.shape[0], : at_nodes.shape[1]]
    on_land = load_strata().at(nodes[at_nodes]) >= 0
    return bool(on_land.sum() > LAND_TOLERANCE * at_nodes.size)


def _faded(values: Array, source: Grid, target: Grid) -> Array:
    """A tile on `target`. It fades out over its last pixel as the next fades in, so that no step shows."""
    placed = np.empty(target.shape, np.float32)
    place(np.pad(values.astype(np.float32), 1), source.padded(1), target, placed, "bilinear", np.nan)
    return np.nan_to_num(placed, copy=False)
