"""Profiles, search and credentials: STAC items in, scenes out. No provider is named anywhere else."""
