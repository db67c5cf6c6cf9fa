"""Spatial ordering, indexes and queries over points and triangles."""
