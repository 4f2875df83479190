"""Folders and buckets behind one protocol. Nothing here knows what a dataset is."""
