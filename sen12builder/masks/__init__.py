"""Thick-cloud, thin-cloud and shadow masks: a detector for each date, then a pass over the series."""

from sen12builder.masks.cube import compute_clear_sky, compute_masks
from sen12builder.masks.detector import Detector

__all__ = ["Detector", "compute_clear_sky", "compute_masks"]
