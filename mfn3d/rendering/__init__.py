"""Shaded images of surfaces, and camera paths. Nothing here needs a display or a graphics driver."""
