"""Connecting to Dask, and the one loop that maps over sites."""
