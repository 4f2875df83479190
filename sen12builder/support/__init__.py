"""What every package leans on: settings, wording, progress, bundled files, credentials and the event loop."""
