"""Frames from STAC catalogs: search, pairing, reading, and estimates of their bytes."""
