"""Point cloud readers, one module for each format. Each is imported on first use."""
