"""Runs sites on Dask: progress, failures and resuming."""
