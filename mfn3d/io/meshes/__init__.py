"""Mesh readers and writers."""
