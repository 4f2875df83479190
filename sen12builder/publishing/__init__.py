"""What a dataset needs to be shared: its card, its Croissant metadata, and archives for a hub."""
