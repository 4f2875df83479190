"""Raw Sentinel-1 GRD to calibrated, terrain-corrected backscatter, for a site's window only."""
