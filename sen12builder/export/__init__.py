"""Cloud-Optimized GeoTIFFs: whole series with a STAC catalog, or triplets for single-date models."""

from sen12builder.export.command import export

__all__ = ["export"]
