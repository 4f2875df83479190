"""HTML that shows a dataset, and opens from disk with no network."""

from sen12builder.report.pages import report

__all__ = ["report"]
