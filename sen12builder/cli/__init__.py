"""The command line: one file a command. It holds no logic, and imports the rest only when a command runs."""

from sen12builder.cli.application import app, main

__all__ = ["app", "main"]
