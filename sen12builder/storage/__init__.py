"""Folders and buckets behind one protocol, `Location`."""
