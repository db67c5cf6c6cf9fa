"""Triangle meshes from scalar fields: extraction, clipping, decimation and texturing."""
