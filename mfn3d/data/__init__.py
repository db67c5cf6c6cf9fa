"""The data types that packages exchange: scans, meshes, cameras and captures."""
