"""Cloud-free images: of one site in xarray, or of whole areas as GeoTIFFs."""

from sen12builder.fill.arrays import fill_gaps
from sen12builder.fill.command import fill

__all__ = ["fill", "fill_gaps"]
