"""Error metrics for images and surfaces."""
