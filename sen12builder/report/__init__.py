"""HTML that shows a dataset, and opens from disk with no network."""

from sen12builder.report.command import report

__all__ = ["report"]
