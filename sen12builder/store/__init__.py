"""The dataset's format: its layers, the site writer and reader, the indexes and verification.

`docs/format.md` describes it. Nothing here knows where pixels come from.
"""
