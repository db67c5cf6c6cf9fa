"""The `tiled` recipe: a multiplicative network whose first factor is interpolated from a sparse grid."""
