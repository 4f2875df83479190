"""Cloud-free images: of one site in xarray, or of whole areas as GeoTIFFs."""
