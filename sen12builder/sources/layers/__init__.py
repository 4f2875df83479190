"""Where the layers beside the series come from: a catalog, a raster, or shapes."""
