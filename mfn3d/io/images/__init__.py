"""Image and video readers and writers."""
