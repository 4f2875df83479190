"""Region files, global sampling, the lattice of sites, and splits."""
