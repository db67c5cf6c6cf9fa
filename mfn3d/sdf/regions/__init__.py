"""Out-of-core fitting and meshing: the in-memory algorithms, applied to one region of a scan at a time."""
