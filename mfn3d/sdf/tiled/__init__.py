"""The `tiled` recipe: a shared basis network, with coefficients on a sparse lattice."""
