"""Point cloud processing: cleaning, noise, oriented normals and the up axis."""
