"""The dataset's format: writing, reading, the indexes and verification. `docs/format.md` describes it."""
