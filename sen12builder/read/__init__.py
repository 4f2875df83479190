"""Scenes in, harmonised pixels on a site's grid out."""
