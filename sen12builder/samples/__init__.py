"""Which frames make a sample, and how they are read and scaled. Free of torch, Dask and STAC."""
